//! Dialogs on Windows, as message boxes. A toast with buttons needs a registered application.

#![expect(unsafe_code, reason = "std has no dialogs")]
#![allow(clippy::missing_const_for_thread_local, reason = "the GNU target reports a const one too")]

use std::cell::Cell;
use std::ptr::null_mut;
use std::thread;

use tokio::sync::oneshot;
use windows_sys::Win32::Foundation::{HWND, LPARAM, LRESULT, WPARAM};
use windows_sys::Win32::System::StationsAndDesktops::{
    GetProcessWindowStation, GetUserObjectInformationW, UOI_FLAGS, USEROBJECTFLAGS,
};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;
use windows_sys::Win32::UI::WindowsAndMessaging::{
    CallNextHookEx, HCBT_ACTIVATE, IDCANCEL, IDOK, MB_DEFBUTTON2, MB_ICONWARNING, MB_OK,
    MB_OKCANCEL, MB_TOPMOST, MessageBoxW, SetDlgItemTextW, SetWindowsHookExW, UnhookWindowsHookEx,
    WH_CBT, WSF_VISIBLE,
};
use windows_sys::w;

use super::notification::{Buttons, Notification, Outcome};

thread_local! {
    /// The buttons of this thread's message box. A hook takes no argument of ours.
    static BUTTONS: Cell<Buttons> = const { Cell::new(Buttons::None) };
}

/// A withdrawn message box closes when the process exits.
pub async fn show(notification: &Notification, withdrawn: impl Future<Output = ()>) -> Outcome {
    if !has_visible_desktop() {
        return Outcome::NoDesktop;
    }
    let text = wide(&format!("{}\n\n{}", notification.title, notification.lines.join("\n")));
    let buttons = notification.buttons;
    let (sender, outcome) = oneshot::channel();
    thread::spawn(move || sender.send(show_message_box(&text, buttons)));
    tokio::select! {
        outcome = outcome => outcome.unwrap_or(Outcome::Unanswered),
        () = withdrawn => Outcome::Unanswered,
    }
}

/// In a service or an SSH session, a message box would wait on a desktop that nobody sees.
fn has_visible_desktop() -> bool {
    let mut flags = USEROBJECTFLAGS::default();
    let size = size_of_val(&flags).try_into().unwrap_or_default();
    // SAFETY: `flags` is what this class of information fills, and `size` is its size.
    let is_read = unsafe {
        let (station, flags) = (GetProcessWindowStation(), (&raw mut flags).cast());
        GetUserObjectInformationW(station, UOI_FLAGS, flags, size, null_mut()) != 0
    };
    is_read && flags.dwFlags & WSF_VISIBLE.cast_unsigned() != 0
}

/// Cancel is the default button, so Enter, Escape and closing the window all decline.
fn show_message_box(text: &[u16], buttons: Buttons) -> Outcome {
    BUTTONS.set(buttons);
    let style = if buttons == Buttons::None { MB_OK } else { MB_OKCANCEL | MB_DEFBUTTON2 };
    let style = style | MB_ICONWARNING | MB_TOPMOST;
    // SAFETY: both strings end in a zero, and the hook is set and removed on this thread.
    let chosen = unsafe {
        let hook = SetWindowsHookExW(WH_CBT, Some(label_buttons), null_mut(), GetCurrentThreadId());
        let chosen = MessageBoxW(null_mut(), text.as_ptr(), w!("kubecred"), style);
        UnhookWindowsHookEx(hook);
        chosen
    };
    match chosen {
        0 => Outcome::NoDesktop,
        IDOK if buttons != Buttons::None => Outcome::Accepted,
        _ => Outcome::Declined,
    }
}

/// Renames OK and Cancel as the message box appears.
extern "system" fn label_buttons(code: i32, window: WPARAM, details: LPARAM) -> LRESULT {
    let buttons = BUTTONS.get();
    if code == HCBT_ACTIVATE.cast_signed()
        && let Some(accept) = buttons.accept_label()
    {
        for (button, label) in [(IDOK, accept), (IDCANCEL, buttons.decline_label())] {
            // SAFETY: for this code the argument is a window, and the label ends in a zero.
            unsafe { SetDlgItemTextW(window as HWND, button, wide(label).as_ptr()) };
        }
    }
    // SAFETY: the arguments are passed on unchanged.
    unsafe { CallNextHookEx(null_mut(), code, window, details) }
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}
