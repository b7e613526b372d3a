//! Bytes from a log as the UTF-8 that events need.

use std::borrow::Cow;
use std::fmt::Write;

/// As a shell spells a byte.
pub const ESCAPE: &str = "\\x";
/// For whole JSON and XML records, in which a backslash has a meaning.
pub const REPLACEMENT: &str = "\u{fffd}";

/// Writes each byte that is not UTF-8 as `prefix` and two hex digits, so that names which differ
/// only in such bytes stay different.
pub fn spelled_out<'a>(bytes: &'a [u8], prefix: &str) -> Cow<'a, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            write!(text, "{prefix}{byte:02x}").expect("a String takes every write");
        }
    }
    text.into()
}

pub fn cut(text: Cow<'_, str>, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)]).into()
}
