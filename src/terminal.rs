//! Text from hosts, made safe to print.

use std::borrow::Cow;

/// Spells out control characters, and those that reorder a line, so that a terminal shows them
/// instead of obeying them.
pub fn inert(text: &str) -> Cow<'_, str> {
    let active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(active) {
        return text.into();
    }
    let spell = |c: char| if active(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_stay_text() {
        assert_eq!(super::inert("é\x1b[2J\n\u{9b}\u{202e}"), "é\\u{1b}[2J\\n\\u{9b}\\u{202e}");
    }
}
