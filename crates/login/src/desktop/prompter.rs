//! The prompter of a login that a notification's button has started.

use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use kubecred_console::runtime::new_runtime;
use kubecred_protocol::{Result, Secret};
use tokio::sync::oneshot;

use super::notification::Notification;
use super::show;
use super::wording::instruction_notification;
use crate::{NoPrompter, Prompter};

/// It asks nothing, and shows only what the person cannot finish the login without.
#[derive(Default)]
pub struct DesktopPrompter {
    instructions: Mutex<Vec<Instruction>>,
}

/// A notification that a thread shows until `withdraw` is dropped.
struct Instruction {
    withdraw: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl DesktopPrompter {
    fn show_until_dropped(&self, notification: Notification) {
        let (withdraw, withdrawn) = oneshot::channel();
        let thread = thread::spawn(move || {
            let shown = show(&notification, async { _ = withdrawn.await });
            let _ = new_runtime().map(|runtime| runtime.block_on(shown));
        });
        let mut instructions = self.instructions.lock().unwrap_or_else(PoisonError::into_inner);
        instructions.push(Instruction { withdraw, thread });
    }
}

impl Prompter for DesktopPrompter {
    fn can_prompt(&self) -> bool {
        false
    }

    fn is_desktop(&self) -> bool {
        true
    }

    fn show(&self, _line: &str) {}

    fn show_required(&self, line: &str) {
        self.show_until_dropped(instruction_notification(line));
    }

    fn ask(&self, question: &str, default: Option<&str>) -> Result<String> {
        NoPrompter.ask(question, default)
    }

    fn ask_secret(&self, question: &str) -> Result<Secret> {
        NoPrompter.ask_secret(question)
    }

    fn choose(&self, question: &str, options: &[String], default: usize) -> Result<usize> {
        NoPrompter.choose(question, options, default)
    }

    fn confirm(&self, question: &str, default: bool) -> Result<bool> {
        NoPrompter.confirm(question, default)
    }

    fn open_browser(&self, address: &str) {
        if webbrowser::open(address).is_err() {
            self.show_required(&format!("No browser opened. Log in at {address}"));
        }
    }

    fn spinner(&self, _what: &str) -> Box<dyn Send> {
        Box::new(())
    }
}

impl Drop for DesktopPrompter {
    fn drop(&mut self) {
        let instructions = self.instructions.get_mut().unwrap_or_else(PoisonError::into_inner);
        for Instruction { withdraw, thread } in instructions.drain(..) {
            drop(withdraw);
            let _ = thread.join();
        }
    }
}
