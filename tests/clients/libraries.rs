//! The Python client and kube-rs, neither of which asks for a new token after a 401.

use std::path::Path;
use std::time::Duration;

use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{PATIENCE, Terminal, Tool, tools, wait_until};

use super::{
    SHORT, back, cluster_requests, download_kubeconfig, kube_rs_client, short_tokens_used,
};
use crate::jobs::key_job;

#[test]
fn the_python_client_outlives_two_renewals() {
    let Some(python) = tools::require(Tool::PythonClient) else { return };
    outlives_two_renewals(&python, &["-c", include_str!("python_client.py")]);
}

#[test]
fn kube_rs_outlives_two_renewals() {
    let Some(client) = kube_rs_client() else { return };
    outlives_two_renewals(&client, &[]);
}

/// The client answers each line of input with the name that the cluster knows it by.
fn outlives_two_renewals(program: &Path, arguments: &[&str]) {
    let scene = key_job().0;
    let Some(_lab) = back(&scene, &[]) else { return };
    download_kubeconfig(&scene, &[SHORT]);
    let wiring = Wiring { pipe_stdout: true, ..Wiring::default() };
    let mut client = Terminal::start_with(scene.person.on_terminal(program, arguments), wiring);
    let mut expected = String::new();
    wait_until("a third token", PATIENCE, || {
        client.send_line("");
        expected += &scene.ann.id;
        expected.push('\n');
        wait_until("an answer", PATIENCE, || {
            !client.process().is_running() || client.process().stdout_so_far() == expected
        });
        assert!(client.process().is_running(), "{}", client.transcript());
        let life = scene.rancher.remaining_life(cluster_requests(&scene).last().unwrap());
        assert!(life > Duration::from_secs(2), "a token was used with {life:?} left");
        std::thread::sleep(Duration::from_secs(1));
        short_tokens_used(&scene) == 3
    });
    assert!(scene.rancher.tokens_created() <= 5, "the key, three leases and one made ahead");
}
