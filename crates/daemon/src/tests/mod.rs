//! Tests of request handling and of the task runner, with a fake source and a store in memory.

mod fake_source;
mod harness;
mod parents;
mod requests;
mod tasks;
