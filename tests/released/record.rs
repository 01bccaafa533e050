//! How `fixtures/b265692` was written, apart from `flags.txt`. It needs `faketime`, and root:
//!
//! ```sh
//! cargo xtask upgrade
//! RELEASED_BINARIES=$PWD/target/released/b265692/debug \
//!     cargo test --workspace released -- --ignored
//! ```
//!
//! The files go to `target/tmp/fixtures`. The only edit is that [`HOME`](scenario::HOME) replaces
//! the home folder. The files directly in `fixtures` are eea6d17's, and were written by this module
//! as it was in b265692.

use std::fs;
use std::path::{Path, PathBuf};

use kubecred_testbed::desktop::{start_bus, start_keyring};
use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Generation, Person, Rancher};
use serde_json::json;

use super::release::{KEYRING_FILE, KEYRING_PASSWORD};
use super::{scenario, stored_times};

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
    save("login-ends.json", &recording.login_ends);
    save("status.json", format!("{:#}\n", recording.status));
    let calls = json!({"files": recording.files, "calls": recording.calls});
    save("calls.json", format!("{calls:#}\n"));
    save("json-fields.txt", Vec::from_iter(recording.fields).join("\n") + "\n");
    record_sealed_files(&binaries, &recording.store);
    record_config(&binaries);
}

/// Runs a shell command that sees the person's kubeconfig as `/mnt/config`, in a mount namespace
/// of its own. A sealed undo record holds the kubeconfig's path, which a test cannot replace.
#[track_caller]
pub fn with_kubeconfig_at_fixed_path(person: &Person, command: &str) {
    let script = format!("mount --bind .kube /mnt && KUBECONFIG=/mnt/config {command}");
    person.run("unshare", &["--mount", "sh", "-c", &script]).success();
}

fn save(name: &str, contents: impl AsRef<[u8]>) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), contents).unwrap();
}

/// A test cannot move the times in a sealed store, so the release seals it under a clock that is
/// a century ahead. A daemon that opens a store from the future moves its times back to now.
fn record_sealed_files(binaries: &Path, store: &str) {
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

    person.write_kubeconfig(KUBECONFIG);
    with_kubeconfig_at_fixed_path(&person, "kubecred kubeconfig convert --wrap");
    let record = fs::read(person.kubecred_home().join("store/converted.json")).unwrap();
    save("converted.sealed", record);
    save("kubeconfig-original.yaml", KUBECONFIG);
    save("kubeconfig-converted.yaml", fs::read(person.kubeconfig()).unwrap());
    save("login.keyring", fs::read(person.home().join(KEYRING_FILE)).unwrap());
}

fn record_config(binaries: &Path) {
    let (person, rancher) = (Person::new(binaries), Rancher::start(Generation::V2_12));
    rancher.add_cluster(Cluster::new("c-1", "prod"));
    let choices = ["--alias=work", "--auth-provider=local"];
    person.try_login(&rancher, &rancher.add_user("ann"), &choices).success();
    let sync =
        "kubeconfig sync work --name={alias}-{cluster} --cluster=prod* --exclude=*-old --save";
    person.kubecred(&sync.split(' ').collect::<Vec<_>>()).success();
    save("config.toml", fs::read(person.kubecred_home().join("config/config.toml")).unwrap());
}
