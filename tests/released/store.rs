//! The released stores, plain and sealed, open whole.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use kubecred_testbed::{Outcome, Person, Running, tools};
use serde_json::{Value, json};

use super::release::Release;
use super::{call, fields, stored_times};
use crate::support::{assert_has, files_under, is_root, person};

const PLAIN: &str = ".kubecred/store/store.json";
const SEALED: &str = ".kubecred/store/store.sealed";

#[test]
fn status_lists_all_that_the_plain_store_holds() {
    for release in Release::all() {
        assert_lists_everything(release, &with_store(&plain_store(release)), "file");
    }
}

#[test]
fn status_lists_all_that_the_sealed_store_holds_and_again_after_a_save() {
    for release in Release::all() {
        let Some(sealed) = SealedStore::open(release) else { return };
        let person = &sealed.person;
        assert_lists_everything(release, person, "keyring");
        save_again(person);
        let saved = fs::read(person.home().join(SEALED)).unwrap();
        assert_ne!(saved, release.bytes("store.sealed"));
        sealed.start_daemon();
        assert_lists_everything(release, person, "keyring");
    }
}

#[test]
fn each_released_call_gets_its_lease_from_the_plain_store() {
    for release in Release::all() {
        assert_serves_every_lease(release, &with_store(&plain_store(release)));
    }
}

#[test]
fn each_released_call_gets_its_lease_from_the_sealed_store() {
    for release in Release::all() {
        let Some(sealed) = SealedStore::open(release) else { return };
        assert_serves_every_lease(release, &sealed.person);
    }
}

#[test]
fn saving_the_store_again_loses_no_value() {
    for release in Release::all() {
        let released = plain_store(release);
        let person = with_store(&released);
        save_again(&person);
        let saved: Value =
            serde_json::from_slice(&fs::read(person.home().join(PLAIN)).unwrap()).unwrap();
        assert_ne!(saved, released, "the store was not saved");
        let part = |store: &Value, path: &str| store["contents"].pointer(path).unwrap().clone();
        for list in ["logins", "leases", "missed"].map(|it| format!("/lifecycle/{it}")) {
            fields::assert_has_items(&part(&released, &list), &part(&saved, &list));
        }
        let queue = |store| part(store, "/lifecycle/chores");
        fields::assert_has_items(&in_todays_form(queue(&released)), &queue(&saved));
        fields::assert_has_items(&part(&released, "/failures"), &part(&saved, "/failures"));
        for path in ["/salt", "/lifecycle/habits"] {
            assert_eq!(part(&saved, path), part(&released, path));
        }
    }
}

/// Only a source that could read its stored login gets as far as the network.
#[test]
fn each_source_uses_its_stored_login_for_a_new_lease() {
    for release in Release::all() {
        let mut store = plain_store(release);
        store["contents"]["lifecycle"]["leases"] = json!([]);
        let person = with_store(&store);
        let calls = prepare_calls(release, &person);
        let people = ["unscoped", "rolling", "API key", "rotating key", "OIDC person"];
        let jobs = ["job password", "job key", "self-renewing"];
        let browser_flows = ["window", "issuer"].into_iter().filter(|_| release == Release::SECOND);
        for name in people.into_iter().chain(jobs).chain(browser_flows) {
            let proxy = RefusingProxy::start();
            let outcome = replay(&person, &calls[name], &proxy).failure();
            assert!(proxy.requests.try_recv().is_ok(), "{name} sent nothing: {outcome}");
            assert_has(&outcome.stderr, &proxy.url);
        }
        // A job whose stored login could not be read would reach the network too, by logging in again.
        let status = person.kubecred(&["status", "-o", "json"]).success().json();
        fields::assert_has_items(&released_status(release)["logins"], &status["logins"]);
    }
}

#[test]
fn a_password_that_the_release_saw_rejected_is_not_sent_again() {
    for release in Release::all() {
        let (person, proxy) = (with_store(&plain_store(release)), RefusingProxy::start());
        let call = &prepare_calls(release, &person)["rejected password"];
        assert_has(&replay(&person, call, &proxy).failure().stderr, "password");
        assert_eq!(proxy.requests.try_recv().ok(), None);
    }
}

/// A released revocation queue, with each entry's token ids where they are stored now.
pub fn in_todays_form(mut queue: Value) -> Value {
    for entry in queue.as_array_mut().unwrap() {
        let mut ids = vec![entry["login"]["id"].clone()];
        if let Some(leases) = entry["retirement"]["logged_out"].as_array().cloned() {
            ids.extend(leases);
            entry["retirement"] = json!("logged_out");
        }
        entry["tokens"] = ids.into_iter().map(|id| json!({"id": id})).collect();
    }
    queue
}

fn plain_store(release: Release) -> Value {
    let mut store = stored_times::saved_at(&release.text("store.json"), jiff::Timestamp::now());
    // The daemon would at once replace Rancher's first tokens at the recorded ports, which may be
    // another program's by now. The queue's backoff postpones that by an hour.
    let lifecycle = &mut store["contents"]["lifecycle"];
    let backoff = lifecycle["chores"][0]["backoff"].clone();
    for pair in lifecycle["logins"].as_array_mut().unwrap() {
        let id = pair.pointer("/1/standing/held/login/id").and_then(Value::as_str);
        if id.is_some_and(|id| id.starts_with("kubeconfig-")) {
            pair[1]["backoff"] = backoff.clone();
        }
    }
    store
}

fn with_store(store: &Value) -> Person {
    let person = person();
    person.write(PLAIN, store.to_string());
    person
}

/// A released sealed store. A test cannot add a backoff to it, so its daemon runs with no network,
/// and cannot reach the recorded ports. Only that daemon is told where the keyring is, so no other
/// process can open the store.
struct SealedStore {
    person: Person,
    bus_address: OsString,
    _keyring_and_bus: [Running; 2],
}

impl SealedStore {
    const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";

    /// `None`, announced as a skip, if the machine cannot run such a daemon.
    fn open(release: Release) -> Option<Self> {
        // In a user namespace, the session bus would refuse the daemon.
        if !is_root() || person().run("sh", &["-c", "unshare --net true"]).code != 0 {
            tools::skip("root, with leave to run `unshare --net`");
            return None;
        }
        let mut person = person();
        person.write(SEALED, release.bytes("store.sealed"));
        let no_bus = person.environment()[Self::BUS].clone();
        let keyring_and_bus = release.give_keyring(&mut person)?;
        let bus_address = person.environment()[Self::BUS].clone();
        person.set_env(Self::BUS, no_bus);
        let store = Self { person, bus_address, _keyring_and_bus: keyring_and_bus };
        store.start_daemon();
        Some(store)
    }

    fn start_daemon(&self) {
        let mut command = self.person.command("unshare");
        command.args(["--net", "kubecred", "daemon", "start"]).env(Self::BUS, &self.bus_address);
        Running::start(&mut command).wait().success();
    }
}

/// A call with no login records a failure, which changes the store and contacts no server.
fn save_again(person: &Person) {
    person.plugin(&["token", "--server=rancher.invalid"]).failure();
    person.kubecred(&["daemon", "stop"]).success();
}

/// What the release printed for its store, without the times.
fn released_status(release: Release) -> Value {
    let mut released = release.json("status.json");
    for list in ["logins", "leases", "failures"] {
        for item in released[list].as_array_mut().unwrap() {
            let is_time =
                |name: &str| name == "at" || name.ends_with("_at") || name == "seconds_left";
            item.as_object_mut().unwrap().retain(|name, value| value.is_null() || !is_time(name));
        }
    }
    released
}

#[track_caller]
fn assert_lists_everything(release: Release, person: &Person, kind: &str) {
    let status = person.kubecred(&["status", "-o", "json"]).success().json();
    assert_eq!(status["store"]["kind"], kind);
    let released = released_status(release);
    for list in ["logins", "leases", "failures"] {
        fields::assert_has_items(&released[list], &status[list]);
    }
    for list in ["logins", "leases"] {
        assert_eq!(status[list].as_array().map(Vec::len), released[list].as_array().map(Vec::len));
    }
    let files = files_under(&person.kubecred_home());
    assert!(!files.iter().any(|it| it.to_string_lossy().contains("unreadable")), "{files:?}");
}

/// No server answers, so a call succeeds only if it derives the key of the stored lease.
fn assert_serves_every_lease(release: Release, person: &Person) {
    let (calls, proxy) = (prepare_calls(release, person), RefusingProxy::start());
    for (name, call) in calls.as_object().unwrap() {
        let Some(credential) = call.get("credential") else { continue };
        if call["arguments"][0] == "wrap" {
            assert_runs_plugin_again(person, call, &proxy);
            continue;
        }
        let outcome = replay(person, call, &proxy);
        assert_eq!(outcome.code, 0, "{name}: {outcome}");
        assert_eq!(call::credential(outcome.json()), *credential, "{name}");
    }
}

/// A released key of a wrapped plugin could be another user's, so its lease is never served.
fn assert_runs_plugin_again(person: &Person, call: &Value, proxy: &RefusingProxy) {
    let printed = r#"{"apiVersion":"client.authentication.k8s.io/v1","status":{"token":"new"}}"#;
    person.write("printed", printed);
    assert_eq!(replay(person, call, proxy).success().token(), "new");
}

/// Writes the files that the recorded calls read, starts the daemon, and returns the calls.
fn prepare_calls(release: Release, person: &Person) -> Value {
    let mut recorded = release.json("calls.json");
    for (name, text) in recorded["files"].as_object().unwrap() {
        person.write(name, text.as_str().unwrap());
    }
    person.kubecred(&["daemon", "start"]).success();
    recorded["calls"].take()
}

fn replay(person: &Person, call: &Value, proxy: &RefusingProxy) -> Outcome {
    let mut command = call::command(person, call::binaries(), call);
    // The recorded servers were on loopback, for which `HTTPS_PROXY` is not used.
    command.env("ALL_PROXY", &proxy.url);
    Running::start(&mut command).wait()
}

/// Keeps requests away from the recorded ports, which may be another program's by now.
struct RefusingProxy {
    url: String,
    /// The first line of each request.
    requests: Receiver<String>,
}

impl RefusingProxy {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut line = String::new();
                let _ = BufReader::new(&stream).read_line(&mut line);
                let _ = sender.send(line);
                let _ = stream.write_all(b"HTTP/1.1 502 Bad Gateway\r\n\r\n");
            }
        });
        Self { url, requests }
    }
}
