//! The plugin that a kubeconfig names.
//!
//! On Linux it skips Rust's own start-up, which reads `/proc/self/maps` to guard the stack and
//! takes about as long as the whole exchange with the daemon.
#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

// With GCC's unwinder linked in, the loader need not open `libgcc_s`, which would add a seventh to a
// warm call.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the block declares nothing, and only names a library")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
#[expect(unsafe_code, reason = "with no_main, nothing else has this name")]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    // glibc gives std the arguments before `main`, whoever defines that.
    kubecred_plugin::run(std::env::args_os()).into()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(test))))]
fn main() -> std::process::ExitCode {
    kubecred_plugin::run(std::env::args_os()).into()
}
