//! The grammar of one audit record: `[node=HOST] type=T msg=audit(SECONDS.MILLIS:SERIAL): k=v ...`.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use serde::{Deserialize, Serialize};

use crate::logs::syslog;

/// Goes before the fields that the ENRICHED format adds.
const GROUP_SEPARATOR: u8 = 0x1d;

/// What the records of one event share. The time is when the call was entered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub millis: u64,
    pub serial: u32,
}

pub struct Record<'a> {
    /// Empty if the line names no host.
    pub node: &'a [u8],
    pub kind: &'a [u8],
    pub stamp: Stamp,
    pub body: &'a [u8],
}

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The line is no audit record.
    Foreign,
    NoStamp,
    /// `ausearch -i` has replaced the time with a local date.
    Interpreted,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Fault> {
        let bare = line.starts_with(b"type=") || line.starts_with(b"node=");
        let (mut node, mut rest) = if bare { (&[][..], line) } else { after_header(line)? };
        if let Some(named) = rest.strip_prefix(b"node=") {
            (node, rest) = word(named);
        }
        let (kind, rest) =
            word(rest.trim_ascii_start().strip_prefix(b"type=").ok_or(Fault::NoStamp)?);
        let rest = rest.trim_ascii_start();
        let rest = rest.strip_prefix(b"msg=").unwrap_or(rest);
        let rest = rest.strip_prefix(b"audit(").ok_or(Fault::NoStamp)?;
        let (stamp, body) = stamp(rest).ok_or(match rest {
            [_, _, b'/' | b'.', _, _, b'/' | b'.', ..] | [_, _, _, _, b'-' | b'/', ..] => {
                Fault::Interpreted
            }
            _ => Fault::NoStamp,
        })?;
        Ok(Self { node, kind: named_kind(kind), stamp, body })
    }
}

fn after_header(line: &[u8]) -> Result<(&[u8], &[u8]), Fault> {
    let stamp = memmem::find(line, b"audit(").ok_or(Fault::Foreign)?;
    let kind = memmem::find(&line[..stamp], b"type=").ok_or(Fault::Foreign)?;
    let start = memmem::find(&line[..kind], b"node=").unwrap_or(kind);
    Ok((syslog::host(&line[..start]).unwrap_or_default(), &line[start..]))
}

fn word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| byte <= b' ').unwrap_or(text.len()))
}

fn stamp(text: &[u8]) -> Option<(Stamp, &[u8])> {
    let (seconds, rest) = leading_number(text)?;
    let (millis, rest) = leading_number(rest.strip_prefix(b".")?)?;
    let (serial, rest) = leading_number(rest.strip_prefix(b":")?)?;
    let rest = rest.strip_prefix(b")")?;
    // A boot id is a time in seconds, and has 32 bits.
    let millis = (seconds <= u32::MAX.into() && millis < 1000).then(|| seconds * 1000 + millis)?;
    Some((
        Stamp { millis, serial: serial.try_into().ok()? },
        rest.strip_prefix(b":").unwrap_or(rest),
    ))
}

fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut value, mut length) = (0_u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        value = value.wrapping_mul(10).wrapping_add((digit - b'0').into());
        length += 1;
    }
    let (digits, rest) = text.split_at(length);
    match length {
        1..=19 => Some((value, rest)),
        // Only these can overflow.
        _ => Some((str::from_utf8(digits).ok()?.parse().ok()?, rest)),
    }
}

/// Without auditd, the kernel logs types as numbers.
fn named_kind(kind: &[u8]) -> &[u8] {
    match kind {
        b"1105" => b"USER_START",
        b"1106" => b"USER_END",
        b"1112" => b"USER_LOGIN",
        b"1113" => b"USER_LOGOUT",
        b"1300" => b"SYSCALL",
        b"1302" => b"PATH",
        b"1306" => b"SOCKADDR",
        b"1307" => b"CWD",
        b"1309" => b"EXECVE",
        b"1318" => b"OBJ_PID",
        b"1320" => b"EOE",
        b"1327" | b"UNKNOWN[1327]" => b"PROCTITLE",
        b"1337" | b"UNKNOWN[1337]" => b"OPENAT2",
        b"1701" => b"ANOM_ABEND",
        other => other,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Value<'a> {
    /// Without its quotes.
    pub raw: &'a [u8],
    quoted: bool,
}

impl<'a> Value<'a> {
    /// The value at the start of `text`, and what follows. `None` if its quote is never closed.
    #[inline]
    pub fn split(text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        if let Some(inner) = text.strip_prefix(b"\"") {
            let end = memchr(b'"', inner)?;
            return Some((Self { raw: &inner[..end], quoted: true }, &inner[end + 1..]));
        }
        // Most values are too short for memchr to pay.
        let (raw, rest) = word(text);
        Some((Self { raw, quoted: false }, rest))
    }

    /// Text is quoted, or else bare hex. Empty if the kernel had none.
    pub fn text(self) -> Cow<'a, [u8]> {
        match self.raw {
            _ if self.quoted => self.raw.into(),
            b"(null)" | b"?" => Cow::default(),
            raw => hex::decode(raw).map_or(raw.into(), Cow::Owned),
        }
    }

    pub fn decimal<T: TryFrom<u64>>(self) -> Option<T> {
        leading_number(self.raw)?.0.try_into().ok()
    }

    pub fn in_radix(self, radix: u32) -> Option<u64> {
        let digits = self.raw.strip_prefix(b"0x").unwrap_or(self.raw);
        let add = |sum: u64, digit: &u8| {
            sum.checked_mul(radix.into())?.checked_add(char::from(*digit).to_digit(radix)?.into())
        };
        digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
    }
}

/// The `key=value` pairs of a record's body, those inside `msg='...'` too.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn get(body: &'a [u8], key: &str) -> Option<Value<'a>> {
        Self(body).find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| value)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (mut start, mut at) = (0, 0);
        loop {
            match *self.0.get(at)? {
                b' ' | b'\'' | GROUP_SEPARATOR => start = at + 1,
                b'=' if self.0.get(at + 1) != Some(&b'\'') => break,
                _ => {}
            }
            at += 1;
        }
        let key = &self.0[start..at];
        let (value, rest) = Value::split(&self.0[at + 1..])?;
        self.0 = rest;
        Some((key, value))
    }
}
