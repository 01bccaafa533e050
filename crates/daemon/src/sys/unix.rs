//! The daemon's socket and the store's key on Unix.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use kubecred_protocol::Paths;
use tokio::net::{UnixListener, UnixStream};
use zeroize::Zeroizing;

pub type Stream = UnixStream;

pub struct Listener {
    socket: UnixListener,
    paths: Paths,
    inode: u64,
}

impl Listener {
    /// Only the holder of the store's lock calls this, so any existing socket is stale.
    pub fn bind(paths: &Paths) -> io::Result<Self> {
        let path = paths.socket();
        kubecred_os::create_private_folder(&paths.run())?;
        let _ = fs::remove_file(&path);
        let socket = kubecred_os::with_short_path(&path, |path| UnixListener::bind(path))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { socket, paths: paths.clone(), inode: fs::metadata(&path)?.ino() })
    }

    /// The next connection from this user.
    pub async fn accept(&mut self) -> Stream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => match stream.peer_cred().map(|peer| peer.uid()) {
                    Ok(user) if user == kubecred_os::user_id() => return stream,
                    Ok(user) => tracing::warn!("refused a connection from user {user}"),
                    Err(_) => {}
                },
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// The id is 0 for a process outside this PID namespace.
    pub fn peer_pid(stream: &Stream) -> Option<u32> {
        stream.peer_cred().ok()?.pid()?.try_into().ok()
    }

    /// Listens again if the socket's file was deleted.
    pub fn rebind_if_deleted(&mut self) {
        if !fs::metadata(self.paths.socket()).is_ok_and(|file| file.ino() == self.inode) {
            match Self::bind(&self.paths) {
                Ok(listener) => *self = listener,
                Err(error) => tracing::error!("cannot make the socket again: {error}"),
            }
        }
    }

    /// Pass `false` to keep the file if another daemon may have bound the path.
    pub fn close(self, remove_socket: bool) {
        if remove_socket {
            let _ = fs::remove_file(self.paths.socket());
        }
    }
}

pub fn read_key(entry: &keyring_core::Entry) -> keyring_core::Result<Zeroizing<String>> {
    entry.get_password().map(Zeroizing::new)
}
