//! A call of the plugin that is the same on every machine, so that it derives the same keys.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use kubecred_testbed::Person;
use serde_json::Value;

/// `call` has `arguments` and `variables`. Paths are relative to the home folder, and the person's
/// own variables are left out, because the released key of a wrapped plugin covered them all.
pub fn command(person: &Person, binaries: &Path, call: &Value) -> Command {
    let arguments: Vec<String> = serde_json::from_value(call["arguments"].clone()).unwrap();
    let variables: BTreeMap<String, String> =
        serde_json::from_value(call["variables"].clone()).unwrap();
    let mut command = person.command(binaries.join("kubecred-exec"));
    command.args(arguments).env_clear().envs(variables).envs([
        ("PATH", "/usr/bin:/bin"),
        ("KUBECRED_HOME", ".kubecred"),
        ("DBUS_SESSION_BUS_ADDRESS", "unix:path=no-bus"),
    ]);
    command
}

/// The token or certificate of a printed `ExecCredential`, without its expiry.
pub fn credential(mut printed: Value) -> Value {
    printed["status"].as_object_mut().unwrap().remove("expirationTimestamp");
    printed["status"].take()
}

/// The folder of the binaries under test.
pub fn binaries() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_kubecred")).parent().unwrap()
}
