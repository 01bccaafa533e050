//! Handling the requests of one connection.

mod approval;
mod credential;
mod dispatch;
mod lock;
mod login;
mod wrapped_plugin;

pub use dispatch::handle;
pub use lock::Session;
