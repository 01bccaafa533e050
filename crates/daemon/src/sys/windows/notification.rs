//! Desktop notifications on Windows, as a balloon on a tray icon. A toast would need a registered
//! application, and Windows shows a balloon as a toast anyway.

use std::error::Error;
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::UI::Shell::{
    NIF_ICON, NIF_INFO, NIF_TIP, NIIF_INFO, NIM_ADD, NIM_DELETE, NOTIFYICONDATAW, Shell_NotifyIconW,
};
use windows_sys::Win32::UI::WindowsAndMessaging::{
    CreateWindowExW, DestroyWindow, HWND_MESSAGE, IDI_INFORMATION, LoadIconW,
};
use windows_sys::w;

/// The balloon disappears when its icon is removed.
const SHOWN_FOR: Duration = Duration::from_secs(30);

/// Returns when the notification is gone.
#[expect(unsafe_code, reason = "std has no notifications")]
pub fn notify(title: &str, body: &str) -> Result<(), Box<dyn Error>> {
    let mut icon = NOTIFYICONDATAW {
        cbSize: size_of::<NOTIFYICONDATAW>().try_into()?,
        uFlags: NIF_ICON | NIF_TIP | NIF_INFO,
        dwInfoFlags: NIIF_INFO,
        szTip: field("kubecred"),
        szInfoTitle: field(title),
        szInfo: field(body),
        ..NOTIFYICONDATAW::default()
    };
    // SAFETY: every string ends in a zero, the null arguments are optional, and the window that
    // owns the icon is made and destroyed on this thread.
    let shown = unsafe {
        let (class, none) = (w!("STATIC"), null_mut());
        icon.hWnd =
            CreateWindowExW(0, class, null(), 0, 0, 0, 0, 0, HWND_MESSAGE, none, none, none);
        icon.hIcon = LoadIconW(none, IDI_INFORMATION);
        let shown = Shell_NotifyIconW(NIM_ADD, &raw const icon) != 0;
        if shown {
            std::thread::sleep(SHOWN_FOR);
            Shell_NotifyIconW(NIM_DELETE, &raw const icon);
        }
        DestroyWindow(icon.hWnd);
        shown
    };
    if shown { Ok(()) } else { Err("there is no taskbar".into()) }
}

/// As much of `text` as fits before a closing zero.
fn field<const LENGTH: usize>(text: &str) -> [u16; LENGTH] {
    let mut units = text.encode_utf16().take(LENGTH - 1);
    std::array::from_fn(|_| units.next().unwrap_or(0))
}
