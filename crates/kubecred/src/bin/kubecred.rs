//! The command that people type, and the daemon.

fn main() -> std::process::ExitCode {
    kubecred::main()
}
