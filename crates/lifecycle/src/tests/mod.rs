//! Tests of the public interface, on a simulated clock.

mod batches;
mod checks;
mod clock;
mod consent;
mod exports;
mod first_token;
mod harness;
mod idle;
mod login_lock;
mod logout;
mod outages;
mod refusals;
mod renewal;
mod revocations;
mod rolling;
mod simulation;
mod tasks;
mod wrapped;
