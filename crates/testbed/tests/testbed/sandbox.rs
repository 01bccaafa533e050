use std::time::Duration;

use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{Person, Terminal};

fn person() -> Person {
    Person::new("/nonexistent")
}

#[test]
fn a_person_has_a_bare_environment_and_no_terminal() {
    let person = person();
    let environment = person.run("env", &[]).success().stdout;
    let names: Vec<_> = environment.lines().filter_map(|line| line.split('=').next()).collect();
    assert_eq!(
        names,
        [
            "BROWSER",
            "DBUS_SESSION_BUS_ADDRESS",
            "HOME",
            "KUBECONFIG",
            "KUBECRED_BROWSER",
            "KUBECRED_HOME",
            "KUBECRED_STORE",
            "PATH"
        ]
    );
    person.run("sh", &["-c", "echo > /dev/tty"]).failure();
    person.run("sh", &["-c", "\"$BROWSER\" 'https://localhost/?a=1&b=%20'"]).success();
    assert_eq!(person.opened_urls(), ["https://localhost/?a=1&b=%20"]);
    assert_eq!(person.run_with_stdin("cat", &[], r#"{"status":{"token":"t"}}"#).token(), "t");
}

#[test]
#[should_panic(expected = "`sleep 600` is still running")]
fn a_hang_fails_the_test() {
    person().spawn("sleep", &["600"]).wait_for(Duration::from_millis(50));
}

#[test]
fn a_prompt_uses_the_terminal_while_the_streams_are_pipes() {
    let person = person();
    let script = "stty -echo </dev/tty; printf 'Password: ' >/dev/tty; read -r answer </dev/tty; \
                  stty echo </dev/tty; echo \"$answer\"; cat";
    let wiring = Wiring { stdin: Some("piped"), pipe_stdout: true, ..Wiring::default() };
    let mut terminal = Terminal::start_with(person.on_terminal("sh", &["-c", script]), wiring);
    terminal.expect("Password: ");
    assert!(!terminal.echo_is_on());
    terminal.send_line("hidden");
    assert_eq!(terminal.wait_success().stdout, "hidden\npiped");
    assert_eq!(terminal.transcript(), "Password: ");
    assert!(terminal.echo_is_on());
}

#[test]
fn ctrl_c_interrupts_the_foreground() {
    let person = person();
    let mut terminal = Terminal::start(person.on_terminal("cat", &[]));
    terminal.send_line("echoed, then copied");
    terminal.expect("copied");
    terminal.expect("copied");
    terminal.send_ctrl_c();
    assert_eq!(terminal.wait().code, 130);
    terminal.set_raw();
    assert!(terminal.is_raw());
}

#[test]
#[should_panic(expected = "--- terminal\nsomething else")]
fn a_missing_prompt_shows_the_transcript() {
    let person = person();
    Terminal::start(person.on_terminal("echo", &["something else"])).expect("Password:");
}
