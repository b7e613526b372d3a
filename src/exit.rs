//! How a command's result becomes its exit status: 0 done, 1 failed, 2 wrong call or config.

use std::io::{self, Write};
use std::process::ExitCode;

/// A wrong call or config, anywhere in an error's chain.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

pub fn report(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    // With stderr gone too, the status is all that is left to say it with.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    let misuse = error.chain().any(|cause| cause.is::<Misuse>());
    ExitCode::from(if misuse { 2 } else { 1 })
}
