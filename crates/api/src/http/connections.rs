//! The connections to one host by one route: how many there are, and which can be used again.
//!
//! reqwest neither limits its connections nor drops one that has died silently. So each connection
//! has a reqwest client of its own, and dropping that client closes it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kubecred_protocol::Timestamp;
use tokio::sync::{Semaphore, SemaphorePermit};

/// More requests than this wait for a connection, unless they can share one by HTTP/2.
const MAX_CONNECTIONS: usize = 12;
/// A connection that is idle for longer may have been dropped by a gateway.
pub const MAX_IDLE: Duration = Duration::from_secs(50);
/// If the wall clock gains this much on the monotonic clock, the machine was suspended.
const MIN_SUSPEND: Duration = Duration::from_secs(1);

pub struct Connections {
    permits: Semaphore,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    http2: Option<PooledConnection>,
    idle_http1: Vec<PooledConnection>,
}

/// A connection, and the time of its last response on both clocks.
struct PooledConnection {
    client: reqwest::Client,
    replied_at: (Timestamp, Instant),
}

/// A permit to send one request, with a connection to reuse if there is one.
pub struct Slot<'a> {
    /// `None` if the request must make a new connection.
    pub client: Option<reqwest::Client>,
    /// `None` on the shared HTTP/2 connection.
    permit: Option<SemaphorePermit<'a>>,
}

impl Slot<'_> {
    pub fn is_shared(&self) -> bool {
        self.permit.is_none()
    }
}

impl Default for Connections {
    fn default() -> Self {
        Self { permits: Semaphore::new(MAX_CONNECTIONS), open: Mutex::default() }
    }
}

impl Connections {
    pub async fn take(&self) -> Slot<'_> {
        let shared = || {
            let client = self.usable().http2.as_ref()?.client.clone();
            Some(Slot { client: Some(client), permit: None })
        };
        if let Some(slot) = shared() {
            return slot;
        }
        let permit = self.permits.acquire().await.ok();
        shared().unwrap_or_else(|| Slot {
            client: self.usable().idle_http1.pop().map(|kept| kept.client),
            permit,
        })
    }

    /// Returns a connection to the pool after a response.
    pub fn keep(&self, client: reqwest::Client, is_http2: bool) {
        let kept = PooledConnection { client, replied_at: (Timestamp::now(), Instant::now()) };
        let mut open = self.usable();
        if is_http2 {
            open.http2 = Some(kept);
        } else {
            open.idle_http1.push(kept);
        }
    }

    /// What broke one connection, such as a change of network, has probably broken the others.
    pub fn close_all(&self) {
        *self.usable() = Open::default();
    }

    fn usable(&self) -> MutexGuard<'_, Open> {
        let is_usable =
            |PooledConnection { replied_at: (wall, monotonic), .. }: &PooledConnection| {
                is_fresh(Timestamp::now().since(*wall), monotonic.elapsed())
            };
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.http2 = open.http2.take().filter(is_usable);
        open.idle_http1.retain(is_usable);
        open
    }
}

/// Whether a connection can be reused, given its idle time on the wall and monotonic clocks.
fn is_fresh(wall: Duration, monotonic: Duration) -> bool {
    monotonic < MAX_IDLE && wall < monotonic + MIN_SUSPEND
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_connection_is_used_after_a_suspend_or_a_long_pause() {
        let seconds = Duration::from_secs;
        assert!(is_fresh(seconds(30), seconds(30)));
        assert!(!is_fresh(seconds(10), seconds(2)));
        assert!(!is_fresh(seconds(0), seconds(60)));
    }
}
