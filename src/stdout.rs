//! Where commands print their results.

use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

/// Buffered standard output. When its reader has gone, as `head` does, the process ends quietly.
/// A broken pipe anywhere else stays an error.
pub fn stdout() -> BufWriter<impl Write> {
    BufWriter::with_capacity(64 * 1024, QuietWhenClosed(io::stdout().lock()))
}

struct QuietWhenClosed(StdoutLock<'static>);

impl Write for QuietWhenClosed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(exit_if_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(exit_if_closed)
    }
}

fn exit_if_closed(error: &io::Error) {
    if error.kind() == ErrorKind::BrokenPipe {
        std::process::exit(0);
    }
}
