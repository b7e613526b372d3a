//! Cuts a stream of text into records, so that a broken one never takes the next with it.

use std::io::{self, ErrorKind, Read};

use memchr::{memchr_iter, memchr2, memchr3, memmem};
use serde::{Deserialize, Serialize};

pub const MAX_RECORD_BYTES: usize = 1024 * 1024;
const READ_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Syntax {
    Lines,
    /// `<Event>` elements, with or without a root.
    Xml,
    /// Objects, with or without an array around them.
    Json,
}

impl Syntax {
    pub fn of(head: &[u8]) -> Self {
        match head.trim_ascii_start() {
            [b'{', ..] => Self::Json,
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Self::Json,
            [b'<', b'?' | b'!' | b'A'..=b'Z' | b'a'..=b'z', ..] => Self::Xml,
            _ => Self::Lines,
        }
    }
}

/// How far a stream has been taken.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// Of the next byte to read.
    pub offset: u64,
    pub lines: u64,
    /// Set once the first record has shown it.
    syntax: Option<Syntax>,
    /// Inside a record that is too long.
    skipping: bool,
}

pub struct Frame<'a> {
    pub line: u64,
    pub syntax: Syntax,
    /// `None` for a record that is too long.
    pub bytes: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct Frames {
    buffer: Vec<u8>,
    /// The part of the buffer that is read but not yet taken.
    start: usize,
    end: usize,
    position: Position,
}

impl Frames {
    pub fn resume(position: Position) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn has_unfinished_record(&self) -> bool {
        self.start < self.end
    }

    /// Reads once, and says whether there was anything.
    pub fn fill(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < self.end + READ_BYTES {
            self.buffer.resize(self.end + READ_BYTES, 0);
        }
        let read = loop {
            match source.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => break other?,
            }
        };
        self.end += read;
        Ok(read > 0)
    }

    /// With `at_end`, what is left over is a record too.
    pub fn next(&mut self, at_end: bool) -> Option<Frame<'_>> {
        loop {
            let syntax = self.syntax(at_end)?;
            // NULs are what a crash, or truncation under a writer, leaves in a log.
            let between = |byte: &&u8| match byte {
                b'[' | b']' | b',' => syntax == Syntax::Json,
                _ => byte.is_ascii_whitespace() || **byte == 0,
            };
            if !self.position.skipping {
                self.take(self.rest().iter().take_while(between).count());
            }
            let rest = self.rest();
            let found = match syntax {
                _ if rest.is_empty() => return None,
                Syntax::Xml => element_end(rest),
                Syntax::Json if rest[0] == b'{' && !self.position.skipping => object_end(rest),
                _ => memchr2(b'\n', b'\r', rest).map(|at| at + 1),
            };
            let length = found.unwrap_or(rest.len());
            let too_long = length > MAX_RECORD_BYTES;
            if found.is_none() && !too_long && !at_end {
                return None;
            }
            let (start, line) = (self.start, self.position.lines + 1);
            if syntax == Syntax::Lines {
                self.advance(length, (rest[length - 1] == b'\n').into());
            } else {
                self.take(length);
            }
            if !std::mem::replace(&mut self.position.skipping, found.is_none() && !at_end) {
                let bytes =
                    (!too_long).then(|| self.buffer[start..start + length].trim_ascii_end());
                return Some(Frame { line, syntax, bytes });
            }
        }
    }

    fn syntax(&mut self, at_end: bool) -> Option<Syntax> {
        const ENOUGH: usize = 64;
        if self.position.syntax.is_none() {
            let text = self.rest().strip_prefix("\u{feff}".as_bytes()).unwrap_or(self.rest());
            self.take(self.rest().len() - text.trim_ascii_start().len());
            let head = self.rest();
            if head.len() >= ENOUGH || (at_end && !head.is_empty()) {
                self.position.syntax = Some(Syntax::of(head));
            }
        }
        self.position.syntax
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn take(&mut self, length: usize) {
        if length > 0 {
            self.advance(length, memchr_iter(b'\n', &self.rest()[..length]).count());
        }
    }

    fn advance(&mut self, length: usize, lines: usize) {
        self.start += length;
        self.position.offset += length as u64;
        self.position.lines += lines as u64;
    }
}

/// Where the next `<Event>` element starts.
pub fn element_start(text: &[u8]) -> Option<usize> {
    memmem::find_iter(text, b"<Event").find(|&at| starts_element(&text[at..]))
}

fn starts_element(text: &[u8]) -> bool {
    let after_name = text.strip_prefix(b"<Event").and_then(<[u8]>::first);
    after_name.is_some_and(|byte| *byte == b'>' || byte.is_ascii_whitespace())
}

/// The end of an element, or of whatever stands before the next one. One search finds either tag,
/// so that text with only one of them is not read to its end for each.
fn element_end(text: &[u8]) -> Option<usize> {
    memmem::find_iter(text, b"Event").find_map(|at| match text[..at] {
        [.., b'<', b'/'] => text[at..].starts_with(b"Event>").then_some(at + "Event>".len()),
        [_, .., b'<'] => starts_element(&text[at - 1..]).then_some(at - 1),
        _ => None,
    })
}

/// The end of a JSON object, or the line's end where it shows that the object was cut short.
fn object_end(text: &[u8]) -> Option<usize> {
    let indented = matches!(text.get(1), Some(b'\r' | b'\n'));
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        let byte = *text.get(at)?;
        at += 1;
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(at),
            b'}' => depth -= 1,
            b'\n' if !indented && *text.get(at)? == b'{' => return Some(at),
            b'"' => loop {
                at += memchr3(b'"', b'\\', b'\n', text.get(at..)?)? + 1;
                match text[at - 1] {
                    b'"' => break,
                    b'\n' => return Some(at),
                    _ => at += usize::from(*text.get(at)? != b'\n'),
                }
            },
            _ => {}
        }
    }
}
