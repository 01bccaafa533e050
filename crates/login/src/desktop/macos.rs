//! Dialogs on macOS, through `osascript`. Only an application bundle can put buttons on a
//! notification.

use std::process::Stdio;

use tokio::process::Command;

use super::notification::{Notification, Outcome};

/// The arguments are the title, the text and the buttons, so none of them is read as a script. The
/// first button is the default. The script prints the label of the button that was chosen.
const DIALOG: &str = "on run given
set labels to items 3 thru -1 of given
activate
set chosen to display dialog (item 2 of given) with title (item 1 of given) buttons labels default button 1 with icon caution
return button returned of chosen
end run";
/// The error number with which a script ends if the person cancels its dialog.
const CANCELLED: &str = "(-128)";

pub async fn show(notification: &Notification, withdrawn: impl Future<Output = ()>) -> Outcome {
    let Notification { title, lines, buttons } = notification;
    // A dialog's title bar is too short for a sentence.
    let text = format!("{title}\n\n{}", lines.join("\n"));
    let mut command = Command::new("/usr/bin/osascript");
    command.args(["-e", DIALOG, "--", "kubecred", &text, buttons.decline_label()]);
    command.args(buttons.accept_label()).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::select! {
        output = command.output() => output,
        () = withdrawn => return Outcome::Unanswered,
    };
    let Ok(output) = output else { return Outcome::NoDesktop };
    let chosen = String::from_utf8_lossy(&output.stdout);
    let is_cancelled = String::from_utf8_lossy(&output.stderr).contains(CANCELLED);
    match output.status.code() {
        Some(0) if Some(chosen.trim()) == buttons.accept_label() => Outcome::Accepted,
        // Outside a desktop session, the script fails with "No user interaction allowed".
        Some(1) if !is_cancelled => Outcome::NoDesktop,
        _ => Outcome::Declined,
    }
}
