//! Working on many contexts or clusters at once, so that their round trips overlap.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use kubecred_protocol::Result;

use crate::client::daemon_is_off;

/// One piece of work may run a plugin, which takes about ten file descriptors, and macOS gives a
/// process 256.
pub const MAX_PARALLEL: usize = 16;

/// The results of `call`, which sends requests to the daemon, in the order of the items.
pub fn map_calls<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    call: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    // With no daemon, each call locks the store, so more threads would only wait for each other.
    let max_threads = if matches!(daemon_is_off(), Ok(true)) { 1 } else { MAX_PARALLEL };
    let mut results = Vec::new();
    run(max_threads, items, call, |result| results.push(result));
    results
}

/// Like [`map_calls`], but starts no call after one has failed. Each further call could wait for
/// a timeout, ask the person a question or create a token.
pub fn try_map_calls<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    call: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let has_failed = AtomicBool::new(false);
    let results = map_calls(items, |item| {
        if has_failed.load(Ordering::Relaxed) {
            return None;
        }
        Some(call(item).inspect_err(|_| has_failed.store(true, Ordering::Relaxed)))
    });
    results.into_iter().flatten().collect()
}

/// Gives each result of `work` to `consume`, as soon as those of all earlier items are known.
pub fn for_each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
    consume: impl FnMut(R),
) {
    run(MAX_PARALLEL, items, work, consume);
}

fn run<T: Send, R: Send>(
    max_threads: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
    mut consume: impl FnMut(R),
) {
    let items: Vec<_> = items.into_iter().enumerate().collect();
    let threads = items.len().min(max_threads);
    let queue = Mutex::new(items.into_iter());
    let next_item = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let (sender, results) = mpsc::channel();
    thread::scope(|scope| {
        for _ in 0..threads {
            let (sender, next_item, work) = (sender.clone(), &next_item, &work);
            scope.spawn(move || {
                while let Some((index, item)) = next_item() {
                    let _ = sender.send((index, work(item)));
                }
            });
        }
        drop(sender);
        let (mut waiting, mut consumed) = (BTreeMap::new(), 0);
        for (index, result) in results {
            waiting.insert(index, result);
            while let Some(result) = waiting.remove(&consumed) {
                consume(result);
                consumed += 1;
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_slow_item_delays_no_other_and_keeps_its_place() {
        let (last, first_and_last) = (10 * MAX_PARALLEL, Barrier::new(2));
        let work = |item| {
            if item == 0 || item == last {
                first_and_last.wait();
            }
            item
        };
        let mut results = Vec::new();
        for_each(0..=last, work, |result| results.push(result));
        assert_eq!(results, (0..=last).collect::<Vec<_>>());
    }
}
