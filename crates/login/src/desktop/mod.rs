//! Notifications and dialogs on the desktop, which `kubecred desktop` shows for the daemon.
//!
//! Each system's module has one function, `show`. It returns when the person has acted, or once
//! it has removed the notification because that was withdrawn.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod notification;
mod prompter;
#[cfg(windows)]
mod windows;
mod wording;

#[cfg(target_os = "linux")]
pub use linux::show;
#[cfg(target_os = "macos")]
pub use macos::show;
pub use notification::{Buttons, Notification, Outcome};
pub use prompter::DesktopPrompter;
#[cfg(windows)]
pub use windows::show;
pub use wording::{failure_notification, login_notification, question_notification};
