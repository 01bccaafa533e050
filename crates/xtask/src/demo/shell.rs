//! `cargo xtask demo --shell`: a shell in which a person tries kubecred on the demo's server.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use kubecred_testbed::Person;

use super::server::DemoServer;

pub fn run(server: &DemoServer, person: &Person) -> Result<()> {
    let DemoServer { rancher, user, .. } = server;
    println!("This shell has kubecred, kubectl and an empty home folder, which `exit` deletes.");
    let digits = rancher.pki().ca_fingerprint().to_uppercase();
    let bytes: Vec<_> = digits.as_bytes().chunks(2).map(String::from_utf8_lossy).collect();
    println!("The server's CA has this fingerprint:\n  {}", bytes.join(":"));
    println!("Log in as {}, with the password {}:", user.name, user.password);
    println!("  kubecred login {} --confirm", rancher.host());
    let mut shell = Command::new("bash");
    shell.arg("--norc").current_dir(person.home()).env_clear().envs(person.environment());
    shell.env("PS1", "demo$ ").envs(env::var_os("TERM").map(|value| ("TERM", value)));
    // The shell's status is that of the last command typed, so it is not checked.
    shell.status().context("cannot run bash")?;
    Ok(())
}
