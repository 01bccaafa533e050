//! The words of each notification.

use kubecred_protocol::desktop::{GuardedAction, LoginNotice, Question};
use kubecred_protocol::{Error, Timestamp, printable};
use kubecred_sources::DEFAULT_ACCOUNT;

use super::notification::{Buttons, Notification};

/// In characters. A longer name could push the other lines out of a notification.
const MAX_NAME_LENGTH: usize = 40;
const MAX_VALUE_LENGTH: usize = 100;
const MAX_COMMAND_LENGTH: usize = 200;

/// The facts that kubecred knows come before those that the caller can choose.
pub fn question_notification(question: &Question) -> Notification {
    let names: Vec<_> = question.programs.iter().map(|it| shorten(it, MAX_NAME_LENGTH)).collect();
    let program = names.first().map_or("a program", String::as_str);
    let (title, mut facts) = match &question.action {
        GuardedAction::UseLogin { server, user, cluster, is_confined } => {
            let target = shorten(cluster.as_ref().unwrap_or(server), MAX_NAME_LENGTH);
            let mut facts = vec![("Cluster", cluster.as_deref().unwrap_or("every cluster"))];
            if cluster.is_some() && !is_confined {
                facts.push(("Note", "the token may give access to other clusters too"));
            }
            facts.extend([("Server", server.as_str()), ("User", user)]);
            facts.push(("Applies to", "every program in this session"));
            facts.push(("Expires", "after 15 minutes without use"));
            (format!("Allow {program} to use {target}?"), facts)
        }
        GuardedAction::Change { server, user, action } => {
            let facts = vec![("Server", server.as_str()), ("User", user)];
            (format!("Allow {program} to {action}?"), facts)
        }
        GuardedAction::Unlock => (format!("Allow {program} to unlock kubecred?"), Vec::new()),
    };
    let programs = names.join(" \u{2190} ");
    facts.push(("Program", &programs));
    facts.push(("Folder", question.folder.as_deref().unwrap_or_default()));
    facts.retain(|(_, value)| !value.is_empty());
    let line = |(name, value)| format!("{name}: {}", shorten(value, MAX_VALUE_LENGTH));
    Notification {
        title,
        lines: facts.into_iter().map(line).collect(),
        buttons: Buttons::AllowOrDeny,
    }
}

pub fn login_notification(notice: &LoginNotice, buttons: Buttons, now: Timestamp) -> Notification {
    let login = login_name(notice);
    let title = match notice.ends_at {
        Some(end) => {
            let minutes = end.since(now).as_secs().div_ceil(60);
            format!("Your login to {login} ends in {minutes} min")
        }
        None => format!("A login to {login} is needed"),
    };
    let reason = match notice.ends_at {
        Some(_) => "Log in again to keep your programs working.",
        None => "A program cannot reach its cluster until you log in.",
    };
    Notification { title, lines: vec![reason.to_owned(), command_line(notice)], buttons }
}

/// For a login that the "Log in" button started.
pub fn failure_notification(notice: &LoginNotice, buttons: Buttons, error: &Error) -> Notification {
    let mut lines = vec![format!("Error: {}", one_line(&error.message))];
    lines.extend(error.hint.iter().map(|hint| format!("Hint: {}", one_line(hint))));
    lines.push(command_line(notice));
    Notification { title: format!("The login to {} failed", login_name(notice)), lines, buttons }
}

pub(super) fn instruction_notification(line: &str) -> Notification {
    let title = "Finish the login in your browser".to_owned();
    Notification { title, lines: vec![one_line(line)], buttons: Buttons::None }
}

fn login_name(notice: &LoginNotice) -> String {
    let server = shorten(&notice.label.server, MAX_VALUE_LENGTH);
    match notice.label.account.as_str() {
        DEFAULT_ACCOUNT => server,
        account => format!("{server} (account {})", shorten(account, MAX_NAME_LENGTH)),
    }
}

fn command_line(notice: &LoginNotice) -> String {
    match notice.command.as_deref().map(one_line) {
        // A command that holds a certificate, or several addresses, would fill the screen.
        Some(command) if command.len() <= MAX_COMMAND_LENGTH => format!("On a terminal: {command}"),
        _ => "On a terminal, any kubectl command starts the login.".to_owned(),
    }
}

/// Text that cannot pose as another line, through a line break or a run of spaces that wraps.
fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// As [`one_line`], with the middle left out if it is too long. The end of a path says most.
fn shorten(text: &str, max_length: usize) -> String {
    let mut characters: Vec<_> = one_line(text).chars().collect();
    if characters.len() > max_length {
        let middle = max_length / 2 - 1..characters.len() - max_length / 2;
        characters.splice(middle, ['\u{2026}']);
    }
    characters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(cluster: Option<&str>, program: &str, folder: &str) -> Notification {
        let (server, user) = ("rancher.example.com".into(), "ann".into());
        question_notification(&Question {
            action: GuardedAction::UseLogin {
                server,
                user,
                cluster: cluster.map(Into::into),
                is_confined: true,
            },
            programs: vec![program.into(), "bash".into()],
            folder: Some(folder.into()),
        })
    }

    #[test]
    fn a_desktop_question_names_who_asks_and_for_what() {
        let shown = question(Some("prod"), "kubectl", "/home/ann");
        assert_eq!(shown.title, "Allow kubectl to use prod?");
        let expected = [
            "Cluster: prod",
            "Server: rancher.example.com",
            "User: ann",
            "Applies to: every program in this session",
            "Expires: after 15 minutes without use",
            "Program: kubectl \u{2190} bash",
            "Folder: /home/ann",
        ];
        assert_eq!(shown.lines, expected);
        let unscoped = question(None, "helm", "/");
        assert_eq!(unscoped.title, "Allow helm to use rancher.example.com?");
        assert_eq!(unscoped.lines[0], "Cluster: every cluster");
    }

    #[test]
    fn a_callers_text_makes_no_line_of_its_own_on_the_desktop() {
        let folder = format!("/a\nCluster: dev\u{2028}User: bob{}x", " \u{2003}".repeat(60));
        let shown = question(Some("prod"), "ls\r\u{202e}", &folder);
        assert_eq!(shown.title, r"Allow ls\r\u{202e} to use prod?");
        assert_eq!(shown.lines[6], r"Folder: /a\nCluster: dev User: bob x");
    }

    #[test]
    fn long_text_keeps_both_ends_on_the_desktop() {
        let shown = question(Some("prod"), &"é".repeat(500), &format!("/{}/end", "x".repeat(4000)));
        assert!(shown.title.ends_with("é to use prod?"), "{}", shown.title);
        let folder = shown.lines[6].strip_prefix("Folder: /x").unwrap();
        assert!(folder.ends_with("x/end"));
        assert_eq!(folder.chars().count(), MAX_VALUE_LENGTH - 2);
    }
}
