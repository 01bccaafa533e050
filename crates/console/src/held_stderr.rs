//! Keeping stderr out of a credential. fabric8 gives a plugin one pipe for stdout and stderr, and
//! drops the credential if any other text is beside it.

use std::fs::File;
use std::io::{self, Seek};

use kubecred_protocol::Result;

/// Runs `call`. If stderr is the same pipe as stdout, what this process and its children write to
/// stderr meanwhile is held back, and is written only if the call fails.
pub fn hold_during<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let redirect = || -> io::Result<(File, platform::Stderr)> {
        let held = tempfile::tempfile()?;
        let original = platform::redirect(&held)?;
        Ok((held, original))
    };
    let Some(Ok((mut held, original))) = platform::shares_pipe().then(redirect) else {
        return call();
    };
    let result = call();
    platform::restore(&original);
    if result.is_err() {
        let _ = held.rewind().and_then(|()| io::copy(&mut held, &mut io::stderr()));
    }
    result
}

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};

    use rustix::fs::{FileType, fstat};
    use rustix::stdio::dup2_stderr;

    pub struct Stderr(OwnedFd);

    pub fn shares_pipe() -> bool {
        let (Ok(stdout), Ok(stderr)) = (fstat(io::stdout()), fstat(io::stderr())) else {
            return false;
        };
        FileType::from_raw_mode(stdout.st_mode) == FileType::Fifo
            && (stdout.st_dev, stdout.st_ino) == (stderr.st_dev, stderr.st_ino)
    }

    pub fn redirect(file: &File) -> io::Result<Stderr> {
        let original = io::stderr().as_fd().try_clone_to_owned()?;
        dup2_stderr(file)?;
        Ok(Stderr(original))
    }

    pub fn restore(original: &Stderr) {
        let _ = dup2_stderr(&original.0);
    }
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "std cannot replace a standard handle")]
mod platform {
    use std::fs::File;
    use std::io::{self, IsTerminal};
    use std::os::windows::io::{AsRawHandle, RawHandle};

    use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetStdHandle};

    pub struct Stderr(RawHandle);

    /// Java passes one handle for both streams.
    pub fn shares_pipe() -> bool {
        io::stdout().as_raw_handle() == io::stderr().as_raw_handle() && !io::stderr().is_terminal()
    }

    pub fn redirect(file: &File) -> io::Result<Stderr> {
        let original = Stderr(io::stderr().as_raw_handle());
        // SAFETY: the file stays open until `restore` has put the original handle back.
        if unsafe { SetStdHandle(STD_ERROR_HANDLE, file.as_raw_handle()) } == 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(original)
    }

    pub fn restore(original: &Stderr) {
        // SAFETY: nothing has closed the original handle.
        unsafe { SetStdHandle(STD_ERROR_HANDLE, original.0) };
    }
}
