//! How `fixtures/` was written, apart from `flags.txt`. It needs `faketime`:
//!
//! ```sh
//! cargo xtask upgrade
//! RELEASED_BINARIES=$PWD/target/released/debug cargo test --workspace released -- --ignored
//! ```
//!
//! The files go to `target/tmp/fixtures`. The only edit is that [`HOME`] replaces the home folder.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use kubecred_testbed::Person;
use kubecred_testbed::desktop::{start_bus, start_keyring};
use serde_json::json;

use super::scenario::{self, HOME};
use super::stored_times;

pub const KEYRING_PASSWORD: &str = "open sesame";
pub const KEYRING_FILE: &str = ".local/share/keyrings/login.keyring";

/// An embedded token, a user that two clusters share, and another plugin.
const KUBECONFIG: &str = "\
# Mine
apiVersion: v1
kind: Config
clusters:
- name: one
  cluster: {server: 'https://rancher.example.com/k8s/clusters/c-1'}
- name: two
  cluster: {server: 'https://rancher.example.com/k8s/clusters/c-2'}
- name: cloud
  cluster: {server: 'https://cloud.example.com'}
users:
- name: shared
  user:
    token: 'kubeconfig-u-1:s3cret'  # from the wiki
- name: cloud
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws, args: [eks, get-token]}
contexts:
- name: one
  context: {cluster: one, user: shared}
- name: two
  context: {cluster: two, user: shared}
- name: cloud
  context: {cluster: cloud, user: cloud}
";

#[test]
#[ignore = "writes fixtures with the binaries of a release"]
fn write_fixtures() {
    let binaries = PathBuf::from(std::env::var_os("RELEASED_BINARIES").unwrap());
    let recording = scenario::run(&binaries).unwrap();
    save("store.json", &recording.store);
    save("status.json", format!("{:#}\n", recording.status));
    let calls = json!({"files": recording.files, "calls": recording.calls});
    save("calls.json", format!("{calls:#}\n"));
    save("json-fields.txt", Vec::from_iter(recording.fields).join("\n") + "\n");
    seal(&binaries, &recording.store);
    convert(&binaries);
    record_socket(&binaries);
}

fn save(name: &str, contents: impl AsRef<[u8]>) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), contents).unwrap();
}

/// A test cannot move the times in a sealed store, so the release seals it under a clock that is
/// a century ahead. A daemon that opens a store from the future moves its times back to now.
fn seal(binaries: &Path, store: &str) {
    const DAYS_AHEAD: i64 = 36500;
    let mut person = Person::new(binaries);
    let _bus = start_bus(&mut person).unwrap();
    let _keyring = start_keyring(&person, Some(KEYRING_PASSWORD));
    person.set_env("KUBECRED_STORE", "keyring");
    person.set_env("KUBECRED_DAEMON", "off");
    person.set_env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let then = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(DAYS_AHEAD * 24);
    person.write(".kubecred/store/store.json", stored_times::saved_at(store, then).to_string());
    person.run("faketime", &["-f", &format!("+{DAYS_AHEAD}d"), "kubecred", "status"]).success();
    save("store.sealed", fs::read(person.kubecred_home().join("store/store.sealed")).unwrap());
    save("login.keyring", fs::read(person.home().join(KEYRING_FILE)).unwrap());
}

fn convert(binaries: &Path) {
    let person = Person::new(binaries);
    person.write_kubeconfig(KUBECONFIG);
    person.kubecred(&["kubeconfig", "convert", "--wrap"]).success();
    let record = fs::read_to_string(person.kubecred_home().join("store/converted.json")).unwrap();
    save("converted.json", record.replace(person.home().to_str().unwrap(), HOME));
    save("kubeconfig-original.yaml", KUBECONFIG);
    save("kubeconfig-converted.yaml", fs::read(person.kubeconfig()).unwrap());
}

/// What the daemon says to a newer client, and what the plugin sends.
fn record_socket(binaries: &Path) {
    let mut person = Person::new(binaries);
    let socket = person.kubecred_home().join("run/daemon.sock");
    person.kubecred(&["daemon", "start"]).success();
    let reply_to = |request: &str| {
        let mut stream = UnixStream::connect(&socket).unwrap();
        writeln!(stream, "{request}").unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()
    };
    let newer =
        |ask| json!({"from": {"protocol": 2, "version": [0, 1, 0]}, "ask": ask}).to_string();
    let [unreadable, outdated, stopped] =
        ["{}".into(), newer("status"), newer("stop")].map(|request| reply_to(&request));
    kubecred_testbed::wait_until("the daemon's exit", kubecred_testbed::PATIENCE, || {
        !socket.exists()
    });

    let listener = UnixListener::bind(&socket).unwrap();
    person.unset_env("KUBECONFIG");
    let _plugin = person.spawn("kubecred-exec", &["token", "--server=rancher.example.com"]);
    let (stream, _) = listener.accept().unwrap();
    let request = BufReader::new(&stream).lines().next().unwrap().unwrap();
    let request = request.replace(person.home().to_str().unwrap(), HOME);
    fs::remove_file(&socket).unwrap();
    writeln!(&stream, "{unreadable}").unwrap();
    let lines = json!({
        "daemon": {"unreadable": unreadable, "outdated": outdated, "stopped": stopped},
        "plugin": request,
    });
    save("socket.json", format!("{lines:#}\n"));
}
