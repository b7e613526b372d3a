//! The `[debug]` and `[monitor]` sections, which differ only in their default port.

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointConfig<const PORT: u16> {
    /// Any address but loopback needs `token`.
    pub listen: String,
    /// What clients send as `Authorization: Bearer`.
    pub token: Option<SecretString>,
}

impl<const PORT: u16> Default for EndpointConfig<PORT> {
    fn default() -> Self {
        Self { listen: format!("127.0.0.1:{PORT}"), token: None }
    }
}
