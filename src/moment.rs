//! A point in time, as a user types it.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// A date or a time, in UTC unless it has an offset, or else an age such as `2h` or `2h ago`.
pub fn parse(text: &str) -> Option<Timestamp> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || {
        let age = humantime::parse_duration(text.trim_end_matches("ago")).ok()?;
        Timestamp::now().checked_sub(age).ok()
    };
    text.parse().ok().or_else(in_utc).or_else(ago)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        for text in
            ["2026-03-01", "2026-03-01 00:00", "2026-03-01T01:00+01:00", "2026-03-01T00:00:00.000Z"]
        {
            assert_eq!(parse(text).unwrap().to_string(), "2026-03-01T00:00:00Z");
        }
        for text in ["10m", "10 minutes ago"] {
            let time = parse(text).unwrap();
            assert_eq!(Timestamp::now().duration_since(time).as_mins(), 10);
        }
        for text in ["01/03/2026", "ago", "500000000000y"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
