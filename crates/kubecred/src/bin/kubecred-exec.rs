//! The plugin that a kubeconfig names.

fn main() -> std::process::ExitCode {
    kubecred_plugin::run(std::env::args_os()).into()
}
