//! Limiting the calls that an export makes at once, each of which takes file descriptors.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::contexts::ExportedContext;
use crate::parallel::MAX_PARALLEL;

/// More than one group may make, so that a slow server delays no other server's contexts.
const MAX_CALLS: usize = 3 * MAX_PARALLEL;

/// The limits that one context's calls are under.
pub struct CallLimit {
    group: Arc<Semaphore>,
    all: Arc<Semaphore>,
}

#[derive(PartialEq, Eq, Hash)]
enum Group {
    Plugins,
    Origin(String),
}

impl CallLimit {
    /// One for each context.
    pub fn for_contexts(contexts: &[ExportedContext]) -> Vec<Self> {
        let (all, mut groups) = (Semaphore::new(MAX_CALLS), HashMap::new());
        let limit = |context: &ExportedContext| {
            let runs_plugin = context.source.runs_plugin();
            let group = if runs_plugin { Group::Plugins } else { Group::Origin(context.origin()) };
            let group = groups.entry(group).or_insert_with(|| Semaphore::new(MAX_PARALLEL));
            Self { group: group.clone(), all: all.clone() }
        };
        contexts.iter().map(limit).collect()
    }

    pub fn run<T>(&self, call: impl FnOnce() -> T) -> T {
        self.group.run(|| self.all.run(call))
    }
}

struct Semaphore {
    permits: Mutex<usize>,
    released: Condvar,
}

impl Semaphore {
    fn new(permits: usize) -> Arc<Self> {
        Arc::new(Self { permits: Mutex::new(permits), released: Condvar::new() })
    }

    fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let lock = || self.permits.lock().unwrap_or_else(PoisonError::into_inner);
        let permits = self.released.wait_while(lock(), |permits| *permits == 0);
        *permits.unwrap_or_else(PoisonError::into_inner) -= 1;
        let result = work();
        *lock() += 1;
        self.released.notify_one();
        result
    }
}
