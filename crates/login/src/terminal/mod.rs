//! Prompts, on the controlling terminal only: stdin and stdout belong to kubectl.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::env;
use std::process::Command;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use kubecred_console::output;
use kubecred_protocol::{Error, ErrorKind, Result, Secret, printable, variables};
use kubecred_sources::parse_duration;

use crate::{NoPrompter, Prompter};
#[cfg(unix)]
use unix::Console;
#[cfg(windows)]
use windows::Console;

/// A prompt must time out before the daemon releases the login lock, after 30 minutes.
const MAX_TIMEOUT: Duration = Duration::from_mins(25);

pub struct Terminal {
    /// `None` when there is nobody to ask.
    console: Option<Console>,
    timeout: Duration,
}

impl Terminal {
    pub fn open() -> Result<Self> {
        let setting = env::var(variables::PROMPT).unwrap_or_default();
        let timeout = match setting.trim() {
            "" | "off" => NoPrompter.timeout(),
            text => parse_duration(text).map_err(|_| {
                Error::permanent(format!("KUBECRED_PROMPT is `{text}`"))
                    .hint("set it to off, or a duration such as 2m")
            })?,
        };
        let console = (setting.trim() != "off").then(Console::open).flatten();
        Ok(Self { console, timeout: timeout.min(MAX_TIMEOUT) })
    }

    fn read(&self, question: &str, suffix: &str, echo: bool) -> Result<Secret> {
        let console = self.console.as_ref().ok_or_else(|| NoPrompter::cannot_answer(question))?;
        match console.read_line(&printable(&format!("{question}{suffix}")), echo, self.timeout) {
            Ok(Some(line)) => Ok(line),
            Ok(None) => Err(Error::permanent("the prompt was closed without an answer")),
            Err(error) if error.kind() == std::io::ErrorKind::TimedOut => {
                let message =
                    format!("nobody answered the prompt in {}", output::duration(self.timeout));
                Err(Error::new(ErrorKind::LoginNeeded, message)
                    .hint("run `kubecred login` when you are back"))
            }
            Err(error) => Err(Error::permanent(format!("cannot read from the terminal: {error}"))),
        }
    }
}

impl Prompter for Terminal {
    fn can_prompt(&self) -> bool {
        self.console.is_some()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn show(&self, line: &str) {
        match &self.console {
            Some(console) => console.write(&format!("{}\n", printable(line))),
            None => output::message(line),
        }
    }

    fn ask(&self, question: &str, default: Option<&str>) -> Result<String> {
        let suffix = default.map_or(": ".into(), |default| format!(" [{default}]: "));
        loop {
            let answer = self.read(question, &suffix, true)?;
            let typed = Some(answer.expose().trim()).filter(|it| !it.is_empty());
            if let Some(answer) = typed.or(default) {
                return Ok(answer.to_owned());
            }
        }
    }

    fn ask_secret(&self, question: &str) -> Result<Secret> {
        loop {
            let answer = self.read(question, ": ", false)?;
            if !answer.expose().is_empty() {
                return Ok(answer);
            }
        }
    }

    fn choose(&self, question: &str, options: &[String], default: usize) -> Result<usize> {
        for (index, option) in options.iter().enumerate() {
            self.show(&format!("  {}) {option}", index + 1));
        }
        loop {
            let answer = self.ask(question, Some(&options[default]))?;
            let numbered =
                answer.parse::<usize>().ok().filter(|number| (1..=options.len()).contains(number));
            let named = options.iter().position(|option| option.eq_ignore_ascii_case(&answer));
            match named.or(numbered.map(|number| number - 1)) {
                Some(index) => return Ok(index),
                None => self.show("Type one of those names or numbers."),
            }
        }
    }

    fn confirm(&self, question: &str, default: bool) -> Result<bool> {
        loop {
            let answer = self.read(question, if default { " [Y/n] " } else { " [y/N] " }, true)?;
            match answer.expose().trim().to_lowercase().as_str() {
                "" => return Ok(default),
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => self.show("Type y or n."),
            }
        }
    }

    fn open_browser(&self, address: &str) {
        // Over SSH the fallback would be a text browser, which cannot log in.
        let desktop = ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"];
        let has_desktop =
            !cfg!(target_os = "linux") || desktop.iter().any(|it| env::var_os(it).is_some());
        if has_desktop && let Ok(program) = env::current_exe() {
            // The address is on the screen too, so a failure is not reported.
            let _ =
                kubecred_os::detach(Command::new(program).args(["browse", "--", address])).spawn();
        }
    }

    fn spinner(&self, what: &str) -> Box<dyn Send> {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        spinner.set_message(printable(what));
        spinner.enable_steady_tick(Duration::from_millis(120));
        Box::new(spinner)
    }
}

/// The hidden `browse` command, which [`Terminal::open_browser`] runs as a detached process.
pub fn browse(address: &str) -> Result<()> {
    webbrowser::open(address)
        .map_err(|error| Error::permanent(format!("cannot open a browser: {error}")))
}
