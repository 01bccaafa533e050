//! A real Keycloak. One server runs for the whole test process, and each test takes a [`Realm`].

mod browser;
mod distribution;
mod realm;
mod server;
mod settings;

pub use browser::Browser;
pub use distribution::install;
pub use realm::Realm;
pub use settings::{CLIENT_SECRET, Client, Options, PASSWORD};
