use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use kubecred_protocol::{Places, sys};
use rustix::process::{Resource, Rlimit};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Event;

pub type Stream = UnixStream;

pub struct Listener {
    socket: UnixListener,
    places: Places,
    inode: u64,
}

impl Listener {
    /// Only the store's owner may call this, so any socket already there is stale.
    pub fn bind(places: &Places) -> io::Result<Self> {
        let path = places.socket();
        sys::private_folder(&places.run())?;
        let _ = fs::remove_file(&path);
        let socket = sys::with_short_path(&path, |path| UnixListener::bind(path))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { socket, places: places.clone(), inode: fs::metadata(&path)?.ino() })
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

    /// Listens anew if the socket's file was deleted.
    pub fn mend(&mut self) {
        if !fs::metadata(self.places.socket()).is_ok_and(|file| file.ino() == self.inode) {
            match Self::bind(&self.places) {
                Ok(listener) => *self = listener,
                Err(error) => tracing::error!("cannot make the socket again: {error}"),
            }
        }
    }

    /// `is_ours` is false if the socket's name may be another daemon's by now.
    pub fn close(self, is_ours: bool) {
        if is_ours {
            let _ = fs::remove_file(self.places.socket());
        }
    }
}

pub struct Signals {
    nudge: Signal,
    endings: Vec<Signal>,
}

impl Signals {
    /// A job's daemon leaves the ending signals to whoever runs the job.
    pub fn new(ends_on_signal: bool) -> io::Result<Self> {
        let endings = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
        let endings = endings.into_iter().filter(|_| ends_on_signal).map(signal);
        let nudge = signal(SignalKind::from_raw(rustix::process::Signal::CONT.as_raw()))?;
        Ok(Self { nudge, endings: endings.collect::<io::Result<_>>()? })
    }

    pub async fn next(&mut self) -> Event {
        std::future::poll_fn(|context| {
            if self.endings.iter_mut().any(|ending| ending.poll_recv(context).is_ready()) {
                return Event::Terminate.into();
            }
            self.nudge.poll_recv(context).map(|_| Event::Nudge)
        })
        .await
    }
}

/// macOS starts processes with room for 256 descriptors.
pub fn allow_many_connections() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_000);
    let current = limit.current.map(|current| current.max(wanted));
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

pub fn is_file_at(file: &File, path: &Path) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    file.metadata().is_ok_and(|open| fs::metadata(path).map(identity).ok() == Some(identity(open)))
}
