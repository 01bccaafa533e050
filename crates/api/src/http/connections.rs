//! The connections to one host by one route. reqwest pools them, but it does not limit their
//! number, and it cannot drop idle ones without a timer that would wake an idle daemon for ever.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kubecred_protocol::{Result, Timestamp};
use tokio::sync::{Semaphore, SemaphorePermit};

/// More requests than this wait for a connection, unless they can share one by HTTP/2.
const MAX_CONNECTIONS: usize = 12;
/// A connection that is idle for longer may have been dropped by a gateway.
pub const MAX_IDLE: Duration = Duration::from_secs(50);
/// If the wall clock gains this much on the monotonic clock, the machine was suspended.
const MIN_SUSPEND: Duration = Duration::from_secs(1);

pub struct Connections {
    permits: Semaphore,
    pool: Mutex<Option<Pool>>,
}

struct Pool {
    /// Dropping the client closes its connections.
    client: reqwest::Client,
    is_http2: bool,
    /// Whether HTTP/1 requests have overlapped, so that there are several connections.
    has_several: bool,
    /// No connection has been idle since before this time, on the wall and monotonic clocks.
    used_at: (Timestamp, Instant),
}

impl Default for Connections {
    fn default() -> Self {
        Self { permits: Semaphore::new(MAX_CONNECTIONS), pool: Mutex::default() }
    }
}

impl Connections {
    /// Waits until a request may be sent. `None` means that it shares the HTTP/2 connection.
    pub async fn permit(&self) -> Option<SemaphorePermit<'_>> {
        let is_shared = || self.fresh_pool().as_ref().is_some_and(|pool| pool.is_http2);
        if is_shared() {
            return None;
        }
        let permit = self.permits.acquire().await.ok();
        if is_shared() { None } else { permit }
    }

    pub fn client(&self, build: impl Fn() -> Result<reqwest::Client>) -> Result<reqwest::Client> {
        let mut slot = self.fresh_pool();
        let pool = match &mut *slot {
            Some(pool) => pool,
            None => slot.insert(Pool {
                client: build()?,
                is_http2: false,
                has_several: false,
                used_at: (Timestamp::now(), Instant::now()),
            }),
        };
        pool.has_several |= self.permits.available_permits() < MAX_CONNECTIONS - 1;
        Ok(pool.client.clone())
    }

    pub fn record_response(&self, is_http2: bool) {
        if let Some(pool) = &mut *self.fresh_pool() {
            pool.is_http2 = is_http2;
            // A response on one of several connections says nothing about the others.
            if is_http2 || !pool.has_several {
                pool.used_at = (Timestamp::now(), Instant::now());
            }
        }
    }

    /// What broke one connection, such as a change of network, has probably broken the others.
    pub fn close_all(&self) {
        *self.fresh_pool() = None;
    }

    fn fresh_pool(&self) -> MutexGuard<'_, Option<Pool>> {
        let mut slot = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Pool { used_at: (wall, monotonic), .. }) = *slot
            && !is_fresh(Timestamp::now().since(wall), monotonic.elapsed())
        {
            *slot = None;
        }
        slot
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
