//! Short ways to build the generated messages.

use crate::property_data::Value;
use crate::{IdentifierBehavior, IdentityOp, IdentityScope, PropertyData, ProvenanceObject};

impl ProvenanceObject {
    pub fn new(object_type: &str, op: IdentityOp, scope: IdentityScope) -> Self {
        Self {
            object_type: object_type.to_owned(),
            identity_op: op.into(),
            identity_scope: scope.into(),
            ..Self::default()
        }
    }

    /// Adds a property that describes the object but does not identify it.
    pub fn with(self, name: &str, value: impl Into<Value>) -> Self {
        self.identified_by(name, value, IdentifierBehavior::Nonidentifier, 0)
    }

    pub fn identified_by(
        mut self,
        name: &str,
        value: impl Into<Value>,
        behavior: IdentifierBehavior,
        priority: u32,
    ) -> Self {
        let data = PropertyData {
            value: Some(value.into()),
            identifier_behavior: behavior.into(),
            identifier_priority: priority,
        };
        self.properties.insert(name.to_owned(), data);
        self
    }
}

impl PropertyData {
    pub fn plain(value: impl Into<Value>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    &str => StringValue, String => StringValue, i64 => IntValue, u64 => UintValue,
    u32 => UintValue, u16 => UintValue, bool => BoolValue, f64 => DoubleValue, Vec<u8> => BytesValue
);
