//! Text from hosts, made safe to print.

use std::borrow::Cow;

/// Spells out control characters, and those that reorder a line, so that a terminal shows them
/// instead of obeying them.
pub fn inert(text: &str) -> Cow<'_, str> {
    spell_out(text, |c| c.escape_default().to_string())
}

/// The same for one line of JSON, whose meaning stays: JSON itself escapes only some of them.
pub fn inert_json(line: &str) -> Cow<'_, str> {
    spell_out(line, |c| format!("\\u{:04x}", u32::from(c)))
}

fn spell_out(text: &str, spell: fn(char) -> String) -> Cow<'_, str> {
    let active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // No early exit, so that the loop is vectorised.
    let plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if plain || !text.contains(active) {
        return text.into();
    }
    text.chars()
        .map(|c| if active(c) { spell(c) } else { c.to_string() })
        .collect::<String>()
        .into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_stay_text() {
        assert_eq!(super::inert("é\x1b[2J\n\u{9b}\u{202e}"), "é\\u{1b}[2J\\n\\u{9b}\\u{202e}");
        assert_eq!(super::inert_json("\"é\x7f\u{9b}\u{202e}\""), r#""é\u007f\u009b\u202e""#);
    }
}
