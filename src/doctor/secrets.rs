//! Secrets that the config holds in the clear.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{Finding, failure, good, warning};
use crate::config::SecretConfig;

pub(super) fn check(secret: &SecretConfig) -> Vec<Finding> {
    if secret.plain.is_empty() {
        return vec![good("none is in the clear")];
    }
    let judge = |(key, origin): &(String, String)| {
        let cure = "put the output of `provstream secret protect` in its place";
        let is_public =
            fs::metadata(origin).is_ok_and(|file| file.permissions().mode() & 0o004 != 0);
        match is_public {
            true => failure(format!(
                "{key} is plain text in {origin}, which is open to every user; chmod 600 it, \
                 and {cure}"
            )),
            false => warning(format!("{key} is plain text in {origin}; {cure}")),
        }
    };
    secret.plain.iter().map(judge).collect()
}
