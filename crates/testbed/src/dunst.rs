//! The real notification server dunst, on a private session bus and an X server with no screen.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::chromium::Xvfb;
use crate::desktop::start_bus;
use crate::{PATIENCE, Person, Running, tools, wait_until};

/// If this variable names a folder, [`Dunst::screenshot`] saves pictures in it, with `import`.
const SCREENSHOTS: &str = "KUBECRED_TEST_SCREENSHOTS";
/// Stands in for dmenu, with which dunst offers a notification's buttons. It picks the entry that
/// the file `choice` names.
const MENU: &str = r#"tee "$HOME/menu" | grep -F "$(cat "$HOME/choice")""#;

pub struct Dunst {
    // The fields are dropped in this order, so each process ends before what it depends on.
    monitor: Running,
    _server: Running,
    _bus: Running,
    _screen: Xvfb,
    environment: BTreeMap<String, OsString>,
    home: PathBuf,
}

impl Dunst {
    /// Makes it the person's desktop. `None`, announced as a skip, when a program is missing.
    pub fn start(person: &mut Person) -> Option<Self> {
        Self::with_settings(person, "markup = full")
    }

    /// `settings` are lines for the section `global` of dunst's configuration.
    pub fn with_settings(person: &mut Person, settings: &str) -> Option<Self> {
        for program in ["dunst", "dunstctl", "xdotool"] {
            which::which(program).inspect_err(|_| tools::skip(program)).ok()?;
        }
        let (bus, screen) = (start_bus(person)?, Xvfb::start(person)?);
        person.set_env("DISPLAY", &screen.display);
        let menu = person.add_script("test-menu", MENU);
        person.write("dunstrc", format!("[global]\ndmenu = {}\n{settings}\n", menu.display()));
        let server = person.spawn("dunst", &["-conf", "dunstrc"]);
        let monitor = person.spawn("dbus-monitor", &["--session", "member=Notify"]);
        wait_until("the monitor", PATIENCE, || monitor.stdout_so_far().contains("NameLost"));
        wait_until("dunst", PATIENCE, || person.run("dunstctl", &["is-paused"]).code == 0);
        let (environment, home) = (person.environment().clone(), person.home());
        Some(Self { monitor, _server: server, _bus: bus, _screen: screen, environment, home })
    }

    /// The arguments of each notification so far, as dbus-monitor prints them.
    pub fn notifications(&self) -> Vec<String> {
        let printed = self.monitor.stdout_so_far();
        // The last argument, the expiry, is the only `int32`.
        let calls =
            printed.split("member=Notify\n").skip(1).filter(|call| call.contains(" int32 "));
        calls.map(str::to_owned).collect()
    }

    /// Waits until notification number `count` has been sent and is the only one shown.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> String {
        wait_until("a notification", PATIENCE, || self.notifications().len() >= count);
        self.wait_until_shown(1);
        let mut all = self.notifications();
        assert_eq!(all.len(), count, "{all:#?}");
        all.remove(count - 1)
    }

    #[track_caller]
    pub fn wait_until_shown(&self, count: usize) {
        wait_until(&format!("{count} notifications on the screen"), PATIENCE, || {
            self.shown() == count
        });
    }

    /// Chooses a button of the notification.
    pub fn choose(&self, label: &str) {
        fs::write(self.home.join("choice"), format!("#{label} (")).expect("write the choice");
        self.run("dunstctl", &["action", "0"]);
    }

    /// The menu from which the last button was chosen, with one button on each line.
    pub fn last_menu(&self) -> String {
        fs::read_to_string(self.home.join("menu")).expect("read the menu")
    }

    pub fn dismiss(&self) {
        self.run("dunstctl", &["close"]);
    }

    /// Clicks on the notification's text, which closes it.
    pub fn click_text(&self) {
        wait_until("the click to close the notification", PATIENCE, || {
            // dunst's window is in the top right corner, and may not be drawn yet.
            self.run("xdotool", &["mousemove", "950", "80", "click", "1"]);
            self.shown() == 0
        });
    }

    pub fn screenshot(&self, name: &str) {
        if let Some(folder) = std::env::var_os(SCREENSHOTS) {
            self.run("xdotool", &["search", "--sync", "--onlyvisible", "--class", "Dunst"]);
            let path = PathBuf::from(folder).join(format!("{name}.png"));
            self.run("import", &["-window", "root", &path.to_string_lossy()]);
        }
    }

    fn shown(&self) -> usize {
        self.run("dunstctl", &["count", "displayed"]).trim().parse().expect("a number")
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&self.environment);
        Running::start(&mut command).wait().success().stdout
    }
}
