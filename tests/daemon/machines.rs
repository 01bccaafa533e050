//! Homes that machines share or copy. Each machine is a set of namespaces with its own names.

use std::fs;

use kubecred_testbed::rancher::User;
use kubecred_testbed::{Outcome, tools};

use crate::support::{Scene, assert_has, borrowed, unshare_flags};

/// A socket on NFS leads nowhere from another machine, so each machine has its own `run` folder.
const ENTER: &str = r#"set -e
    hostname "$1"
    echo "$2" > "id-$1"; [ ! -e /etc/machine-id ] || mount --bind "id-$1" /etc/machine-id
    echo "$3" > "boot-$1"; mount --bind "boot-$1" /proc/sys/kernel/random/boot_id
    export KUBECRED_HOME="$HOME/$4"
    mkdir -p "run-$3-$4" "$4/run"; mount --bind "run-$3-$4" "$4/run"
    mkdir -p "net-$5/eth0/device"; echo 0 > "net-$5/eth0/addr_assign_type"
    echo "$5" > "net-$5/eth0/address"; mount --bind "net-$5" /sys/class/net
    shift 5; exec "$@""#;

/// Its daemon stops when it is dropped.
struct Machine<'a> {
    scene: &'a Scene,
    /// The host name, the machine id, the boot id, and the name of kubecred's folder.
    names: [&'a str; 4],
    /// The address of the network adapter.
    adapter: &'a str,
    flags: String,
}

impl<'a> Machine<'a> {
    fn new(scene: &'a Scene, names: [&'a str; 4]) -> Option<Self> {
        Some(Self { scene, names, adapter: "usual", flags: unshare_flags("mu")? })
    }

    fn run(&self, command: &[&str], input: &str) -> Outcome {
        let arguments =
            [&[&self.flags, "sh", "-c", ENTER, "sh"], &self.names[..], &[self.adapter], command]
                .concat();
        self.scene.person.run_with_stdin("unshare", &arguments, input)
    }

    #[track_caller]
    fn kubecred(&self, arguments: &[&str]) -> Outcome {
        self.run(&[&["kubecred"], arguments].concat(), "").success()
    }

    #[track_caller]
    fn log_in(&self, user: &User) -> Outcome {
        let (host, ca) = (self.scene.rancher.host(), self.scene.rancher.ca_file());
        let login =
            ["kubecred", "login", &host, "-u", &user.name, "--password-stdin", "--cacerts", &ca];
        self.run(&login, &user.password).success()
    }

    /// Asks for a token for a cluster of this name. A new name needs a login that still works.
    fn call(&self, cluster: &str) -> Outcome {
        let arguments = self.scene.arguments(&[&format!("--cluster={cluster}")]);
        self.run(&[&["kubecred-exec"], &borrowed(&arguments)[..]].concat(), "")
    }

    #[track_caller]
    fn user(&self, cluster: &str) -> String {
        self.scene.rancher.token(&self.call(cluster).success().token()).unwrap().user
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        self.run(&["kubecred", "daemon", "stop"], "");
    }
}

/// The second machine starts with no login, and its logins and logouts leave the first's alone.
#[track_caller]
fn assert_independent(first: &Machine<'_>, second: &Machine<'_>) {
    let (rancher, ann) = (&first.scene.rancher, &first.scene.ann);
    let token = first.call("before").success().token();
    let refusal = second.call("before").failure().stderr;
    assert_has(&refusal, "This machine keeps its own");
    assert_has(&refusal, "kubecred login");
    second.log_in(ann);
    second.log_in(&rancher.add_user("bob"));
    assert_eq!([first.user("during"), second.user("during")], ["ann", "bob"]);
    second.kubecred(&["logout", "--all"]);
    assert!(rancher.token(&token).unwrap().live);
    assert_eq!(first.user("after"), "ann");

    second.log_in(ann);
    first.kubecred(&["logout", "--all"]);
    first.kubecred(&["daemon", "stop"]);
    second.kubecred(&["daemon", "stop"]);
    assert_eq!(second.user("last"), "ann");
}

#[test]
fn machines_that_share_a_home_each_have_their_own_daemon_and_login() {
    // Containers on two hosts have no ids, and cloned machines may have the same.
    for [first_id, second_id] in [["id-a", "id-b"], ["", ""], ["id-a", "id-a"]] {
        let scene = Scene::new();
        let Some(first) = Machine::new(&scene, ["a", first_id, "boot-a", "home"]) else { return };
        let second = Machine::new(&scene, ["b", second_id, "boot-b", "home"]).unwrap();
        first.log_in(&scene.ann);
        assert_independent(&first, &second);
    }
}

#[test]
fn a_copied_home_neither_uses_nor_ends_the_originals_login() {
    let scene = Scene::new();
    let Some(original) = Machine::new(&scene, ["a", "id-a", "boot-a", "home"]) else { return };
    if fs::metadata(scene.person.home()).unwrap().created().is_err() {
        return tools::skip("a file system that records when a folder was created");
    }
    original.log_in(&scene.ann);
    original.kubecred(&["daemon", "stop"]);
    scene.person.run("cp", &["-a", "home", "copy"]).success();
    assert_independent(&original, &Machine::new(&scene, ["a", "id-a", "boot-a", "copy"]).unwrap());
}

#[test]
fn a_clone_that_keeps_the_machine_id_neither_uses_nor_ends_the_originals_login() {
    let scene = Scene::new();
    let Some(original) = Machine::new(&scene, ["a", "id-a", "boot-a", "home"]) else { return };
    let root_type = scene.person.run("stat", &["-f", "-c", "%T", "/"]).stdout;
    if root_type.contains("overlay") || root_type.contains("fuse") {
        // kubecred takes every namespace here for a container. The unit tests cover the rule.
        return;
    }
    original.log_in(&scene.ann);
    original.kubecred(&["daemon", "stop"]);
    let mut clone = Machine::new(&scene, ["b", "id-a", "boot-b", "home"]).unwrap();
    clone.adapter = "new";
    assert_has(&clone.call("first").failure().stderr, "This machine keeps its own");
    clone.log_in(&scene.ann);
    clone.kubecred(&["logout", "--all"]);
    assert_eq!(original.user("after"), "ann");
}

#[test]
fn a_new_host_name_a_new_container_and_a_restored_backup_keep_the_login() {
    let scene = Scene::new();
    let Some(first) = Machine::new(&scene, ["a", "id-a", "boot-1", "home"]) else { return };
    first.log_in(&scene.ann);
    drop(first);
    for names in [
        ["renamed", "id-a", "boot-2", "home"],
        ["container-1", "", "boot-3", "home"],
        ["container-2", "id-of-image", "boot-3", "home"],
        ["a", "id-a", "boot-4", "home"],
    ] {
        assert_eq!(Machine::new(&scene, names).unwrap().user(names[0]), "ann");
    }
    scene.person.run("sh", &["-c", "cp -a home backup && rm -r home && mv backup home"]).success();
    let restored = Machine::new(&scene, ["a", "id-a", "boot-4", "home"]).unwrap();
    assert_eq!(restored.user("restored"), "ann");
    restored.kubecred(&["logout", "--all"]);
    assert_eq!(scene.rancher.live_tokens().len(), 0);
}
