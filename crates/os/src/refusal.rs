//! The reasons for which kubecred refuses a file that the system would let it use.

use std::{fmt, io};

/// Travels inside an [`io::Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    OtherOwner,
    /// Root would create the file in a user's home, or in a folder of the user who ran sudo.
    OtherUsersHome,
    /// The file system does not keep other users out, as a Windows drive under WSL does not.
    NotPrivate,
}

impl Refusal {
    pub fn of(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherOwner => "it belongs to another user",
            Self::OtherUsersHome => "that would leave a file of root's in another user's folder",
            Self::NotPrivate => "its file system ignores permissions, so other users could read it",
        })
    }
}

impl std::error::Error for Refusal {}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal)
    }
}
