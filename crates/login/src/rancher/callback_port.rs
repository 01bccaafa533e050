//! The loopback port that a browser is redirected to, in the `authcode` and `issuer` flows.

use std::net::{Ipv4Addr, SocketAddr};

use kubecred_protocol::{Error, Invocation, Result};

use crate::oauth::CallbackListener;

/// Rancher's CLI reads the same variable.
const PORT_VARIABLE: &str = "CATTLE_OAUTH_CALLBACK_PORT";

/// Listens on the port in the variable, or else on the first of `default_ports` that is free.
pub async fn listen(invocation: &Invocation, default_ports: &[u16]) -> Result<CallbackListener> {
    let ports = match invocation.variable(PORT_VARIABLE).map(str::trim) {
        None => default_ports.to_vec(),
        Some(port) => vec![port.parse().map_err(|_| {
            Error::permanent(format!("{PORT_VARIABLE} is `{port}`"))
                .hint("set it to a port number, or unset it")
        })?],
    };
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let addresses: Vec<_> = ports.into_iter().map(on_loopback).collect();
    let listener = CallbackListener::bind(&addresses, "localhost").await;
    listener.map_err(|error| error.hint(format!("free that port, or change {PORT_VARIABLE}")))
}
