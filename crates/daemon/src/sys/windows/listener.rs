//! The daemon's end of its named pipe.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_os::{UserOnly, check_owner};
use kubecred_protocol::Paths;
use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use windows_sys::Win32::System::Pipes::GetNamedPipeClientProcessId;

pub type Stream = NamedPipeServer;

/// Each client takes an instance of the pipe. One is open at all times, so that the name is never
/// free for another user to take.
pub struct Listener {
    name: PathBuf,
    waiting: Stream,
}

impl Listener {
    /// Only the holder of the store's lock calls this, so any existing pipe of this user is stale.
    pub fn bind(paths: &Paths) -> io::Result<Self> {
        let name = paths.socket();
        let waiting = match instance(&name, true) {
            // A dead daemon's pipe lasts for as long as one of its clients does.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => instance(&name, false),
            first => first,
        }?;
        check_owner(&waiting)?;
        Ok(Self { name, waiting })
    }

    /// The next connection from this user. The pipe's access list turns all others away.
    pub async fn accept(&mut self) -> Stream {
        loop {
            let connected = self.waiting.connect().await;
            let taken =
                instance(&self.name, false).map(|next| std::mem::replace(&mut self.waiting, next));
            match connected.and(taken) {
                Ok(stream) => return stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    #[expect(unsafe_code, reason = "tokio does not tell who opened a pipe")]
    pub fn peer_pid(stream: &Stream) -> Option<u32> {
        let mut pid = 0;
        // SAFETY: the handle is open, and the pointer is to a live integer.
        let succeeded =
            unsafe { GetNamedPipeClientProcessId(stream.as_raw_handle(), &raw mut pid) };
        (succeeded != 0).then_some(pid)
    }

    #[expect(clippy::unused_self, reason = "a pipe cannot be deleted")]
    pub fn rebind_if_deleted(&mut self) {}

    /// The pipe's name disappears when its last handle is closed.
    pub fn close(self, _remove_socket: bool) {
        drop(self.waiting);
    }
}

#[expect(unsafe_code, reason = "tokio takes a security descriptor only by pointer")]
fn instance(name: &Path, is_first: bool) -> io::Result<Stream> {
    let security = UserOnly::new()?;
    let mut attributes = security.attributes();
    let mut options = ServerOptions::new();
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    // SAFETY: the attributes, and the descriptor that they point to, outlive the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}
