//! Reading a line from the Windows console, with a timeout and optionally without echo.

#![expect(unsafe_code, reason = "std reaches the console only through stdin and stdout")]

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::null;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use kubecred_os::check;
use kubecred_os::signals::{Handler, before_termination};
use kubecred_protocol::Secret;
use windows_sys::Win32::System::Console::{
    CONSOLE_MODE, ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, GetConsoleMode, GetConsoleWindow,
    ReadConsoleW, SetConsoleMode, WriteConsoleW,
};
use windows_sys::Win32::System::IO::CancelIoEx;
use zeroize::Zeroizing;

const LINE_LIMIT: u32 = 8192;
/// Ctrl-Z.
const END_OF_INPUT: char = '\x1a';

pub struct Console {
    input: Arc<File>,
    output: File,
}

impl Console {
    /// `None` if a prompt would not be seen or could not be answered: with no console, with the
    /// windowless one that a desktop program gives its children, or while a full-screen program
    /// such as k9s reads single keys.
    pub fn open() -> Option<Self> {
        let open = |name| File::options().read(true).write(true).open(name).ok();
        let (input, output) = (open("CONIN$")?, open("CONOUT$")?);
        // SAFETY: the call takes nothing, and its result is only compared.
        let has_window = !unsafe { GetConsoleWindow() }.is_null();
        let is_line_mode = mode(&input).ok()? & ENABLE_LINE_INPUT != 0;
        (has_window && is_line_mode).then(|| Self { input: Arc::new(input), output })
    }

    pub fn write(&self, text: &str) {
        let units: Vec<u16> = text.replace('\n', "\r\n").encode_utf16().collect();
        let (handle, mut written) = (self.output.as_raw_handle(), 0);
        let length = units.len().try_into().unwrap_or(u32::MAX);
        // SAFETY: the handle is open, and there are at least `length` units.
        unsafe { WriteConsoleW(handle, units.as_ptr(), length, &raw mut written, null()) };
    }

    /// `None` at end of input. The console stays in line mode, so that other callers on it can
    /// still prompt, and therefore wait for this login instead of failing.
    pub fn read_line(
        &self,
        prompt: &str,
        echo: bool,
        timeout: Duration,
    ) -> io::Result<Option<Secret>> {
        let _guard = (!echo).then(|| EchoGuard::disable_echo(&self.input)).transpose()?;
        self.write(prompt);
        // A wait on the console would end at the first key, not the first line.
        let (input, (sender, receiver)) = (self.input.clone(), mpsc::channel());
        std::thread::spawn(move || sender.send(read(&input)));
        let line = receiver.recv_timeout(timeout).unwrap_or_else(|_| {
            // SAFETY: the handle is open. The reading thread owns the buffer of what is cancelled.
            unsafe { CancelIoEx(self.input.as_raw_handle(), null()) };
            Err(io::ErrorKind::TimedOut.into())
        });
        if !echo || !line.as_ref().is_ok_and(|line| line.ends_with('\n')) {
            self.write("\n");
        }
        let line = line?;
        let has_ended = line.is_empty() || line.starts_with(END_OF_INPUT);
        Ok((!has_ended).then(|| line.trim_end_matches(['\r', '\n']).into()))
    }
}

/// As UTF-16, so that a password is the same under any code page.
fn read(input: &File) -> io::Result<Zeroizing<String>> {
    let (mut units, mut length) = (Zeroizing::new(vec![0_u16; LINE_LIMIT as usize]), 0);
    let (handle, buffer) = (input.as_raw_handle(), units.as_mut_ptr().cast());
    // SAFETY: the handle is open, and the buffer has room for `LINE_LIMIT` units.
    check(unsafe { ReadConsoleW(handle, buffer, LINE_LIMIT, &raw mut length, null()) })?;
    String::from_utf16(&units[..length as usize]).map(Zeroizing::new).map_err(io::Error::other)
}

/// Echo is off while this lives, and comes back even if Ctrl-C ends the process.
struct EchoGuard {
    input: Arc<File>,
    original: CONSOLE_MODE,
    _on_termination: Handler,
}

impl EchoGuard {
    fn disable_echo(input: &Arc<File>) -> io::Result<Self> {
        let original = mode(input)?;
        let shared = input.clone();
        let on_termination = before_termination(move || restore(&shared, original))?;
        set_mode(input, original & !ENABLE_ECHO_INPUT)?;
        Ok(Self { input: input.clone(), original, _on_termination: on_termination })
    }
}

impl Drop for EchoGuard {
    fn drop(&mut self) {
        restore(&self.input, self.original);
    }
}

/// If the console has left line mode, the shell has taken it back, and its mode must stay.
fn restore(input: &File, original: CONSOLE_MODE) {
    if mode(input).is_ok_and(|mode| mode & ENABLE_LINE_INPUT != 0) {
        let _ = set_mode(input, original);
    }
}

fn mode(input: &File) -> io::Result<CONSOLE_MODE> {
    let mut mode = 0;
    // SAFETY: the handle is open, and the pointer is to a live integer.
    check(unsafe { GetConsoleMode(input.as_raw_handle(), &raw mut mode) }).map(|()| mode)
}

fn set_mode(input: &File, mode: CONSOLE_MODE) -> io::Result<()> {
    // SAFETY: the handle is open.
    check(unsafe { SetConsoleMode(input.as_raw_handle(), mode) })
}
