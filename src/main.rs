use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed memory goes back to the system after four times this. With the default of 1,000, what
/// growing tables leave behind adds a tenth to a node's peak.
const PURGE_DELAY_MS: std::ffi::c_long = 15;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    provstream::commands::main()
}
