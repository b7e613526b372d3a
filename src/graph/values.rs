//! Properties as JSON that PostgreSQL takes.

use std::borrow::Cow;

use provstream_proto::{PropertyView, ValueView};
use serde_json::Value;

use crate::json;

/// Counts the values that could not be kept exactly as they came.
#[derive(Debug, Default)]
pub struct Changes(u64);

impl Changes {
    pub fn count(&self) -> u64 {
        self.0
    }

    pub(super) fn note(&mut self) {
        self.0 += 1;
    }

    /// PostgreSQL has no NUL in `text` or `jsonb`.
    pub(super) fn text<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if !text.contains('\0') {
            return text.into();
        }
        self.note();
        text.replace('\0', "\\x00").into()
    }

    pub(super) fn entry(&mut self, property: &PropertyView) -> (String, Value) {
        (self.text(property.name.as_str()).into_owned(), self.value(property.value))
    }

    pub(super) fn value(&mut self, value: ValueView) -> Value {
        match value {
            ValueView::String(text) => self.text(text.as_str()).into(),
            ValueView::Double(number) if !number.is_finite() => {
                self.note();
                json::value(value)
            }
            _ => json::value(value),
        }
    }
}
