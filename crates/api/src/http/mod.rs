//! HTTPS on a caller's behalf: with its trust settings and proxy, without following redirects,
//! and with a limit on the size of responses.

mod blocking;
mod ca_as_server;
mod client;
mod config;
mod connections;
mod errors;
mod paging;
mod proxy;
mod response;
mod retry;
mod tls;
mod trust;

pub use blocking::run_blocking;
pub use client::{HttpClient, HttpPool};
pub use config::{ConnectionConfig, NetworkConfig};
pub use paging::{Page, Pages};
pub use proxy::Route;
pub use reqwest::{Method, RequestBuilder, StatusCode};
pub use response::{Response, ResponseLimit};
pub use retry::{retry, retry_blocking, retry_transient};
pub use trust::Trust;
