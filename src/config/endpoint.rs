//! The `[debug]` and `[monitor]` sections, which differ only in their default address.

use secrecy::SecretString;
use serde::Deserialize;

macro_rules! endpoint_section {
    ($name:ident, $listen:literal) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// Any address but loopback needs `token`.
            pub listen: String,
            /// What clients send as `Authorization: Bearer`.
            pub token: Option<SecretString>,
        }

        impl Default for $name {
            fn default() -> Self {
                Self { listen: $listen.to_owned(), token: None }
            }
        }
    };
}

endpoint_section!(DebugConfig, "127.0.0.1:8084");
endpoint_section!(MonitorConfig, "127.0.0.1:8083");
