//! Working on many contexts or clusters at once, so that their round trips overlap.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

/// One piece of work may run a plugin, which takes about ten file descriptors, and macOS gives a
/// process 256.
pub const MAX_PARALLEL: usize = 16;

/// The results of `work`, in the order of the items.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::new();
    for_each(items, work, |result| results.push(result));
    results
}

/// Gives each result of `work` to `consume`, as soon as those of all earlier items are known.
pub fn for_each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
    mut consume: impl FnMut(R),
) {
    let items: Vec<_> = items.into_iter().enumerate().collect();
    let threads = items.len().min(MAX_PARALLEL);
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
        let results = map(0..=last, |item| {
            if item == 0 || item == last {
                first_and_last.wait();
            }
            item
        });
        assert_eq!(results, (0..=last).collect::<Vec<_>>());
    }
}
