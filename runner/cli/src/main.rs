//! The `proofmark` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    proofmark::helper_main().unwrap_or_else(proofmark::command_line)
}
