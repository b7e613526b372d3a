//! The header that a syslog daemon or `journalctl` puts before a message.

/// The host that the header names, which may be empty. `None` if the line has no header.
///
/// In every form the host follows the time of day, which is among the first words.
pub fn host(line: &[u8]) -> Option<&[u8]> {
    let is_time = |word: &[u8]| {
        word.windows(8).any(|part| {
            matches!(part, [_, b'0'..=b'9', b':', b'0'..=b'5', _, b':', b'0'..=b'6', b'0'..=b'9'])
        })
    };
    let mut words = line.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).take(6);
    words.find(|word| is_time(word))?;
    let is_name = |word: &&[u8]| *word != b"-" && !word.ends_with(b":") && !word.contains(&b'=');
    Some(words.next().filter(is_name).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::host;

    #[test]
    fn finds_the_host_in_each_form_of_header() {
        for header in [
            "Jun  4 09:23:53 web-1 audispd: ",
            "<13>Jun 14 09:23:53 web-1 audispd[7]: ",
            "2024-06-14T09:23:53.123456+00:00 web-1 audisp-syslog: ",
            "<13>1 2024-06-14T09:23:53Z web-1 audit - - - ",
        ] {
            assert_eq!(host(header.as_bytes()), Some(&b"web-1"[..]), "{header}");
        }
        assert_eq!(host(b"Jun 14 09:23:53 audispd: "), Some(&b""[..]));
        assert_eq!(host(b"no header"), None);
    }
}
