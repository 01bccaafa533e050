//! What the released commits stored, accepted, printed and sent must keep working.
//!
//! These tests use only the binaries, so they hold whatever the Rust names are. Never edit
//! `fixtures/`: the released binaries wrote it, and `record.rs` says how. Its secrets belong to
//! test servers that no longer exist.

mod call;
mod fields;
mod files;
mod flags;
mod outputs;
mod record;
mod release;
mod scenario;
mod socket;
mod store;
mod stored_times;
