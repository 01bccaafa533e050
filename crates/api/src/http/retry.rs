//! Trying again while a caller waits. The lifecycle's backoff schedules what is retried later.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Result};

/// Long enough for a short ingress outage, and short enough not to delay a job if a server is down.
const BRIEF_DELAYS: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(1)];

/// Calls `attempt`, and again after each of `delays` while it fails in a way that `should_retry`.
pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    delays: &[Duration],
    should_retry: impl Fn(&E) -> bool,
    mut attempt: impl FnMut() -> F,
) -> Result<T, E> {
    for &delay in delays {
        match attempt().await {
            Err(error) if should_retry(&error) => {}
            result => return result,
        }
        tokio::time::sleep(delay).await;
    }
    attempt().await
}

/// [`retry`] for work that blocks its thread.
pub fn retry_blocking<T, E>(
    delays: &[Duration],
    should_retry: impl Fn(&E) -> bool,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    for &delay in delays {
        match attempt() {
            Err(error) if should_retry(&error) => std::thread::sleep(delay),
            result => return result,
        }
    }
    attempt()
}

/// Retries briefly after a transient error, but never against a `Retry-After`.
pub async fn retry_transient<T, F: Future<Output = Result<T>>>(
    attempt: impl FnMut() -> F,
) -> Result<T> {
    retry(&BRIEF_DELAYS, |error: &Error| error.kind == ErrorKind::Transient, attempt).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn attempts_end_at_a_success_an_error_that_lasts_or_the_last_delay() {
        for (outcomes, last) in [
            ([Err("again"), Ok(()), Ok(()), Ok(())], 1),
            ([Err("again"), Err("lasts"), Ok(()), Ok(())], 1),
            ([Err("again"), Err("again"), Err("again"), Ok(())], 2),
        ] {
            let mut left = outcomes.into_iter();
            let attempt = || std::future::ready(left.next().unwrap());
            let result = retry(&[Duration::ZERO; 2], |error| *error == "again", attempt).await;
            assert_eq!((result, left.len()), (outcomes[last], 3 - last));

            let mut left = outcomes.into_iter();
            let attempt = || left.next().unwrap();
            let result = retry_blocking(&[Duration::ZERO; 2], |error| *error == "again", attempt);
            assert_eq!((result, left.len()), (outcomes[last], 3 - last));
        }
    }
}
