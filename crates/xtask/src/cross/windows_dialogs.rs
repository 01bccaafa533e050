//! Answers the Windows program's question with the keyboard, on an X server with no screen.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};

use kubecred_testbed::chromium::Xvfb;
use kubecred_testbed::{PATIENCE, Person, Running, wait_until};

const REQUEST: &str =
    r#"{"Ask": {"action": "Unlock", "programs": ["kubectl.exe"], "folder": null}}"#;

/// In the person's home folder. Wine's services would keep a pipe open.
const ANSWER_FILE: &str = "answer";

pub fn answer_questions(person: &Person, program: &Path) {
    let Some(screen) = Xvfb::start(person) else { return };
    let xdotool = |arguments: &[&str]| {
        let mut command = person.command("xdotool");
        Running::start(command.args(arguments).env("DISPLAY", &screen.display)).wait().stdout
    };
    let window = || xdotool(&["search", "--onlyvisible", "--name", "^kubecred$"]);
    let cases: [(&[&str], &str); 4] = [
        (&["Return"], "Denied"),
        (&["Escape"], "Denied"),
        (&["Tab", "Return"], "Allowed"),
        (&[], "TimedOut"),
    ];
    for (keys, expected) in cases {
        let mut question = ask(person, program, &screen.display);
        wait_until("the dialog", PATIENCE, || !window().is_empty());
        let stdin = question.stdin.take();
        if keys.is_empty() {
            drop(stdin);
        } else {
            xdotool(&[&["windowfocus", "--sync", window().trim(), "key"], keys].concat());
        }
        wait_until("the answer", PATIENCE, || matches!(question.try_wait(), Ok(Some(_))));
        let answer = fs::read_to_string(person.home().join(ANSWER_FILE)).unwrap();
        assert_eq!(answer.trim().trim_matches('"'), expected, "{keys:?}");
        wait_until("the dialog's end", PATIENCE, || window().is_empty());
    }
}

fn ask(person: &Person, program: &Path, display: &str) -> Child {
    let mut command = person.command("wine");
    command.arg(program).arg("desktop").env("DISPLAY", display);
    let answer = File::create(person.home().join(ANSWER_FILE)).unwrap();
    let mut child = command.stdin(Stdio::piped()).stdout(answer).spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{REQUEST}").unwrap();
    child
}
