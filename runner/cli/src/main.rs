//! The `proofmark` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PURGE_DELAY_MS: std::ffi::c_long = 5;

fn main() -> std::process::ExitCode {
    // What one stage of a run has freed would otherwise stay resident for a second, beside the next's.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    proofmark::helper_main().unwrap_or_else(proofmark::command_line)
}
