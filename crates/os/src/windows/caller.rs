//! What only a caller does with processes: starting them, and describing its parent and terminal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};
use std::ptr::{null_mut, without_provenance_mut};

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation, TRUE};
use windows_sys::Win32::System::Console::{
    ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, GetConsoleMode, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetCurrentProcess, PROCESS_BASIC_INFORMATION,
};
use windows_sys::core::BOOL;

/// Handles are multiples of four, allocated from the lowest value. Inherited ones keep the values
/// that they had in the parent, so this covers a parent with 4,096 of them open.
const LAST_HANDLE: usize = 4 * 4096;

pub fn parent_process() -> Option<u32> {
    let mut facts = PROCESS_BASIC_INFORMATION::default();
    let size = size_of_val(&facts).try_into().ok()?;
    // SAFETY: `facts` is what this class of information fills, and `size` is its size.
    let status = unsafe {
        let (process, facts) = (GetCurrentProcess(), (&raw mut facts).cast());
        NtQueryInformationProcess(process, ProcessBasicInformation, facts, size, null_mut())
    };
    let parent = facts.InheritedFromUniqueProcessId.try_into().ok();
    parent.filter(|parent| status == 0 && *parent != 0)
}

/// Identifies the parent process among those that are running.
pub fn parent_identity() -> String {
    parent_process().unwrap_or_default().to_string()
}

/// Whether stderr is a console that neither a full-screen program nor a password prompt is using.
pub fn is_terminal_free() -> bool {
    let (free, mut mode) = (ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT, 0);
    let Ok(input) = File::options().read(true).write(true).open("CONIN$") else { return false };
    // SAFETY: the handle is open, and the pointer is to a live integer.
    let is_console = unsafe { GetConsoleMode(input.as_raw_handle(), &raw mut mode) } != 0;
    is_console && mode & free == free && io::stderr().is_terminal()
}

/// Makes a command start with no window and none of this process's handles. Clients wait for the
/// end of the plugin's output, so a child that kept a pipe would stall them.
pub fn detach(command: &mut Command) -> &mut Command {
    // std passes on every inheritable handle. It makes its own copies of those that a command is
    // meant to have, so nothing is lost when none of this process's can be inherited.
    let standard =
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    for handle in (4..=LAST_HANDLE).step_by(4).map(without_provenance_mut).chain(standard) {
        // SAFETY: this changes one flag, and fails without effect on what is not a handle.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // With no console at all, each console program that it started would open a window.
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP)
}

/// [`kill_process_group`] finds a command's children by their parent, so there is nothing to
/// prepare.
pub fn start_process_group(_: &mut Command) {}

/// Kills a child of this process, and its children.
pub fn kill_process_group(leader: u32) {
    let _ =
        detach(Command::new("taskkill").args(["/T", "/F", "/PID", &leader.to_string()])).status();
}

/// Runs `command` and exits as it did. It returns only if the command cannot be started.
pub fn exec(command: &mut Command) -> io::Error {
    extern "system" fn leave_it_to_the_child(_event: u32) -> BOOL {
        TRUE
    }
    // SAFETY: the handler does nothing. Unlike a null one, it is not inherited.
    unsafe { SetConsoleCtrlHandler(Some(leave_it_to_the_child), TRUE) };
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// Does nothing: on Windows no shell suspends a process, and a named pipe cannot be deleted.
pub fn resume_process(_process: u32) {}
