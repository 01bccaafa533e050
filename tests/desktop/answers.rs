//! What `kubecred desktop` shows for a question, and which answer it gives.

use std::io::Write;
use std::process::{Child, Stdio};

use kubecred_testbed::Person;
use kubecred_testbed::dunst::Dunst;
use serde_json::json;

use crate::support::{assert_has, person};

/// Starts the process as the daemon does. Its stdin stays open.
fn ask(person: &Person, folder: &str) -> Child {
    let login = json!({"server": "a.test", "user": "ann", "cluster": "prod", "is_confined": true});
    let action = json!({"UseLogin": login});
    let request = json!({"Ask": {"action": action, "programs": ["kubectl"], "folder": folder}});
    let mut command = person.command("kubecred");
    command.arg("desktop").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{request}").unwrap();
    child
}

fn answer(mut child: Child) -> String {
    let _stdin = child.stdin.take();
    serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn only_the_allow_button_allows() {
    let mut person = person();
    assert_eq!(answer(ask(&person, "/")), "NoDesktop");
    let Some(dunst) = Dunst::start(&mut person) else { return };
    let actions: [(&dyn Fn(), &str); 4] = [
        (&|| dunst.choose("Allow"), "Allowed"),
        (&|| dunst.choose("Deny"), "Denied"),
        (&|| dunst.dismiss(), "Denied"),
        (&|| dunst.click_text(), "Denied"),
    ];
    for (index, (act, expected)) in actions.into_iter().enumerate() {
        let question = ask(&person, "/<b>&\nUser: bob");
        assert_has(&dunst.wait_for(index + 1), r"Folder: /&lt;b&gt;&amp;\nUser: bob");
        act();
        assert_eq!(answer(question), expected, "action {index}");
        dunst.wait_until_shown(0);
    }

    // Another program's signal is no answer, and closing stdin removes the question.
    let mut question = ask(&person, "/");
    dunst.wait_for(5);
    for id in 1..10 {
        let (path, id) = ("/org/freedesktop/Notifications", format!("uint32:{id}"));
        let signal = "org.freedesktop.Notifications.ActionInvoked";
        person.run("dbus-send", &["--session", path, signal, &id, "string:accept"]).success();
    }
    drop(question.stdin.take());
    assert_eq!(answer(question), "TimedOut");
    dunst.wait_until_shown(0);
}

#[test]
fn a_server_without_markup_gets_plain_text() {
    let mut person = person();
    let Some(dunst) = Dunst::with_settings(&mut person, "markup = no") else { return };
    let question = ask(&person, "/<b>&");
    assert_has(&dunst.wait_for(1), "Folder: /<b>&\n");
    dunst.dismiss();
    assert_eq!(answer(question), "Denied");
}
