//! What release 0.1.0 (commit eea6d17) stored, accepted, printed and sent must keep working.
//!
//! These tests use only the binaries, so they hold whatever the Rust names are. Never edit
//! `fixtures/`: that release's binaries wrote it, and `record.rs` says how. Its secrets belong to
//! test servers that no longer exist.

mod call;
mod fields;
mod flags;
mod outputs;
mod record;
mod scenario;
mod socket;
mod store;
mod stored_times;
