//! The `loadcell` command.

fn main() -> std::process::ExitCode {
    loadcell::main(std::env::args_os().collect())
}
