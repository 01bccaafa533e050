//! The daemon's socket and signals on Unix.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use kubecred_protocol::{Paths, sys};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::SignalEvent;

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
        sys::create_private_folder(&paths.run())?;
        let _ = fs::remove_file(&path);
        let socket = sys::with_short_path(&path, |path| UnixListener::bind(path))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { socket, paths: paths.clone(), inode: fs::metadata(&path)?.ino() })
    }

    /// The next connection from this user.
    pub async fn accept(&mut self) -> Stream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => match stream.peer_cred().map(|peer| peer.uid()) {
                    Ok(user) if user == sys::user_id() => return stream,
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

pub struct Signals {
    resume: Signal,
    terminations: Vec<Signal>,
}

impl Signals {
    /// Without `ends_on_signal`, termination signals are left to `kubecred run`, which relays them.
    pub fn new(ends_on_signal: bool) -> io::Result<Self> {
        let terminations = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
        let terminations = terminations.into_iter().filter(|_| ends_on_signal).map(signal);
        let resume = signal(SignalKind::from_raw(rustix::process::Signal::CONT.as_raw()))?;
        Ok(Self { resume, terminations: terminations.collect::<io::Result<_>>()? })
    }

    pub async fn next(&mut self) -> SignalEvent {
        std::future::poll_fn(|context| {
            if self
                .terminations
                .iter_mut()
                .any(|termination| termination.poll_recv(context).is_ready())
            {
                return SignalEvent::Terminate.into();
            }
            self.resume.poll_recv(context).map(|_| SignalEvent::Resume)
        })
        .await
    }
}
