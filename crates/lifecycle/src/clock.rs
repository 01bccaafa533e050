//! Moving recorded times when the wall clock is stepped.
//!
//! The daemon compares the wall clock with the monotonic clock before every event.
//!
//! - **A step back** would make every token seem to last longer. `Lifecycle::set_clock_back` moves
//!   every recorded time back by the same amount, through [`ShiftTimes`]. A running task's result
//!   is moved when it arrives, in `RunningTask::correct_times`.
//! - **A step forward** cannot be distinguished from a suspend, so no time is moved. Leases expire
//!   early and are issued again. A login that seems to have ended lapses, and is not erased.
//!
//! Only a login's server knows which reading of the clock was right. `login_verification.rs` asks
//! the server, and corrects the login's times.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{
    Credential, Error, IssuedIn, Key, Label, Lease, Login, Replacement, RevocationReason,
    RollingLimits, Secret, Timestamp, TokenToRevoke,
};

/// How far to move a time, in milliseconds. A negative shift makes the time earlier.
#[derive(Clone, Copy)]
pub struct Shift(i64);

impl Shift {
    pub fn back(by: Duration) -> Self {
        Self((Timestamp(0) - by).0)
    }

    /// The shift that turns `old` into `new`.
    pub fn between(old: Timestamp, new: Timestamp) -> Self {
        Self(new.0.saturating_sub(old.0))
    }
}

/// State whose times can be moved. Implement it with [`shift_every_field`].
pub trait ShiftTimes {
    fn shift(&mut self, by: Shift);
}

/// Implements [`ShiftTimes`] for a struct by shifting each field. Leaving a field out of the list
/// is a compile error, so a new timestamp cannot miss a clock correction.
macro_rules! shift_every_field {
    ($name:ident: $($field:ident),+) => {
        impl $crate::clock::ShiftTimes for $name {
            fn shift(&mut self, by: $crate::clock::Shift) {
                let Self { $($field),+ } = self;
                $($crate::clock::ShiftTimes::shift($field, by);)+
            }
        }
    };
}
pub(crate) use shift_every_field;

/// Implements [`ShiftTimes`] for types that hold no time.
macro_rules! holds_no_time {
    ($($name:ty),+) => {$(
        impl $crate::clock::ShiftTimes for $name {
            fn shift(&mut self, _: $crate::clock::Shift) {}
        }
    )+};
}
pub(crate) use holds_no_time;

holds_no_time! { bool, u32, u64, String, Duration, fastrand::Rng, BTreeSet<Key> }
holds_no_time! { Key, Label, Error, Box<Error>, Secret, Credential, IssuedIn, RevocationReason }
holds_no_time! { Replacement }

shift_every_field! { Lease: credential, id, issued_at, expires_at, details, note }
shift_every_field! { TokenToRevoke: id, expires_at, secret }
shift_every_field! { RollingLimits: until, idle_limit, interval }
shift_every_field! {
    Login: source_data, id, identity, trust, issued_at, expires_at, renewal, replacement, details,
    note
}

impl ShiftTimes for Timestamp {
    fn shift(&mut self, by: Shift) {
        self.0 = self.0.saturating_add(by.0);
    }
}

impl<T: ShiftTimes + Clone> ShiftTimes for Arc<T> {
    fn shift(&mut self, by: Shift) {
        Arc::make_mut(self).shift(by);
    }
}

/// Implements [`ShiftTimes`] for collections of a type `T`.
macro_rules! shift_every_item {
    ($($collection:ty),+) => {$(
        impl<T: ShiftTimes> ShiftTimes for $collection {
            fn shift(&mut self, by: Shift) {
                for item in self.iter_mut() { item.shift(by); }
            }
        }
    )+};
}

shift_every_item! { Option<T>, Vec<T>, VecDeque<T> }

impl<K, T: ShiftTimes> ShiftTimes for BTreeMap<K, T> {
    fn shift(&mut self, by: Shift) {
        for value in self.values_mut() {
            value.shift(by);
        }
    }
}
