//! What is shown on the desktop, in a form that every system can show, and what became of it.

pub struct Notification {
    pub title: String,
    /// Plain text, with no line break.
    pub lines: Vec<String>,
    pub buttons: Buttons,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buttons {
    None,
    AllowOrDeny,
    LogIn,
}

impl Buttons {
    /// The label of the button that leads to [`Outcome::Accepted`].
    pub(super) fn accept_label(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::AllowOrDeny => Some("Allow"),
            Self::LogIn => Some("Log in"),
        }
    }

    /// The label of a dialog's default button, which only closes the dialog.
    pub(super) fn decline_label(self) -> &'static str {
        match self {
            Self::None => "OK",
            Self::AllowOrDeny => "Deny",
            Self::LogIn => "Not now",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The person chose Allow or Log in.
    Accepted,
    /// The person chose another button, or closed the notification.
    Declined,
    /// The notification expired, was withdrawn, or cannot be answered on this desktop.
    Unanswered,
    NoDesktop,
}
