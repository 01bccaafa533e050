//! A private session bus, and a real Secret Service on it.

use crate::{PATIENCE, Person, Running, tools, wait_until};

/// With no service folders, so that nothing starts by itself.
const BUS: &str = r#"<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow own="*"/><allow send_destination="*" eavesdrop="true"/>
<allow eavesdrop="true"/></policy></busconfig>"#;

/// Makes it the person's session bus. `None`, announced as a skip, when a program is missing.
pub fn start_bus(person: &mut Person) -> Option<Running> {
    let needed = ["dbus-daemon", "dbus-send", "dbus-monitor", "gnome-keyring-daemon"];
    if let Some(missing) = needed.iter().find(|tool| which::which(tool).is_err()) {
        tools::skip(missing);
        return None;
    }
    person.write("bus.conf", BUS);
    let bus =
        person.spawn("dbus-daemon", &["--config-file=bus.conf", "--nofork", "--print-address"]);
    wait_until("the bus", PATIENCE, || bus.stdout_so_far().ends_with('\n'));
    person.set_env("DBUS_SESSION_BUS_ADDRESS", bus.stdout_so_far().trim());
    Some(bus)
}

/// Without the password, the keyring starts locked.
pub fn start_keyring(person: &Person, password: Option<&str>) -> Running {
    let has_default = || {
        let read_alias = "--session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
            org.freedesktop.Secret.Service.ReadAlias string:default";
        person
            .run("dbus-send", &read_alias.split_whitespace().collect::<Vec<_>>())
            .stdout
            .contains("/collection/")
    };
    wait_until("the last keyring's end", PATIENCE, || !has_default());
    let mut command = person.command("gnome-keyring-daemon");
    command.args(["--foreground", "--components=secrets"]).args(password.map(|_| "--unlock"));
    let keyring = Running::start_with_stdin(&mut command, password.unwrap_or_default());
    wait_until("the keyring", PATIENCE, has_default);
    keyring
}
