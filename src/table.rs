//! Results for a terminal: aligned columns, or JSON lines.

use std::io::{self, Write};

use serde::Serialize;
use tabwriter::TabWriter;

use crate::terminal::{inert, inert_json};

/// Whatever a cell holds stays text in that cell.
pub fn write<const N: usize>(
    out: impl Write,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = TabWriter::new(out);
    writeln!(table, "{}", header.join("\t"))?;
    for row in rows {
        writeln!(table, "{}", row.each_ref().map(|cell| inert(cell)).join("\t"))?;
    }
    table.flush()
}

/// A cell for a value that may be missing.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn json_line(mut out: impl Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", inert_json(&serde_json::to_string(value)?))
}
