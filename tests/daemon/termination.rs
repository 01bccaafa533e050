//! Signals have their usual effect once the code that handled them has finished.

use kubecred_testbed::process::Signal;
use kubecred_testbed::{PATIENCE, wait_until};

use crate::support::{person, signal};

#[test]
#[cfg(target_os = "linux")]
fn sigterm_ends_a_call_after_its_wrapped_plugin_has_run() {
    let person = person();
    person.add_script(
        "cloud",
        r#"echo '{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"t"}}'"#,
    );
    // The pipe is full, so the call blocks when it prints the credential.
    let script = r"mkfifo full; exec 3<>full
        dd if=/dev/zero of=full bs=1024 oflag=nonblock 2>/dev/null
        kubecred wrap --key-env=HOME -- cloud >&3 &
        until kubecred status | grep -q cloud; do sleep 0.1; done
        kill -TERM $!; wait $!; echo $?";
    assert_eq!(person.run("sh", &["-c", script]).success().stdout, "143\n");
}

#[test]
fn a_daemon_started_by_a_script_that_ignores_sigterm_still_obeys_it() {
    let person = person();
    person.run("sh", &["-c", "trap '' TERM; kubecred daemon start"]).success();
    signal(person.daemon_pid().unwrap(), Signal::TERM);
    wait_until("the daemon's end", PATIENCE, || person.daemon_pid().is_none());
}
