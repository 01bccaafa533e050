//! Starting a browser with the two pipes of `--remote-debugging-pipe`, and no other open file of
//! this process.

use std::io::{self, PipeReader, PipeWriter};
use std::process::{Child, Command};

/// Returns the browser, the pipe for commands to it, and the pipe for its replies. Call
/// `sys::detach` on `command` first, so that the browser inherits no other open file.
pub fn spawn_with_pipes(command: Command) -> io::Result<(Child, PipeWriter, PipeReader)> {
    let (browser_input, commands) = io::pipe()?;
    let (replies, browser_output) = io::pipe()?;
    Ok((spawn(command, &browser_input, &browser_output)?, commands, replies))
}

/// The browser reads descriptor 3 and writes descriptor 4.
#[cfg(unix)]
#[expect(unsafe_code, reason = "std can pass only the three standard descriptors")]
fn spawn(mut command: Command, input: &PipeReader, output: &PipeWriter) -> io::Result<Child> {
    use std::os::fd::AsRawFd;
    use std::os::unix::process::CommandExt;

    use rustix::io::fcntl_dupfd_cloexec;

    // Either pipe may itself be descriptor 3 or 4, so the child takes them from higher copies.
    let copies = [(fcntl_dupfd_cloexec(input, 5)?, 3), (fcntl_dupfd_cloexec(output, 5)?, 4)];
    // SAFETY: `dup2` is async-signal-safe, and the closure owns the descriptors that it copies.
    unsafe {
        command.pre_exec(move || {
            for (copy, number) in &copies {
                if libc::dup2(copy.as_raw_fd(), *number) == -1 {
                    return Err(io::Error::last_os_error());
                }
            }
            Ok(())
        });
    }
    command.spawn()
}

/// The browser inherits both handles, and a flag tells it their values.
#[cfg(windows)]
#[expect(unsafe_code, reason = "std cannot make a handle inheritable")]
fn spawn(mut command: Command, input: &PipeReader, output: &PipeWriter) -> io::Result<Child> {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    let (input, output) = (input.as_raw_handle(), output.as_raw_handle());
    for handle in [input, output] {
        // SAFETY: the handle is open, and the call changes one of its flags.
        let changed =
            unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) };
        kubecred_os::check(changed)?;
    }
    command.arg(format!("--remote-debugging-io-pipes={},{}", input.addr(), output.addr()));
    // Without these, Edge and an elevated Chrome restart as a new process, which lacks the pipes.
    command.args(["--edge-skip-compat-layer-relaunch", "--do-not-de-elevate"]).spawn()
}
