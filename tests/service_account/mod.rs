//! Service-account tokens and `keys`, against a real API server. A control plane is slow to
//! start, so each test that needs one takes it through several cases.

mod bound;
mod files;
mod keys;
mod legacy;
mod logout;
mod parents;
mod rotation;
mod world;
