//! `KUBECRED_DAEMON=off`, and users with no home to write in.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_testbed::{Outcome, PATIENCE, Running, wait_until};
use tempfile::TempDir;

use super::{held, key_job, password_job};
use crate::support::{Scene, borrowed, copy_programs, files_under, is_root};

/// Has no entry in the user database, as in many containers.
const STRANGER: u32 = 54_321;

#[test]
fn parallel_calls_make_one_token_and_no_daemon() {
    let mut scene = key_job().0;
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let arguments = scene.arguments(&[]);
    let calls = [(); 20].map(|()| scene.person.spawn("kubecred-exec", &borrowed(&arguments)));
    assert_eq!(BTreeSet::from(calls.map(|call| call.wait().success().token())).len(), 1);
    assert_eq!(scene.rancher.tokens_created(), 2, "the key and one lease");
    assert_eq!(scene.person.daemon_pid(), None);
}

#[test]
fn a_token_is_renewed_ahead_with_no_daemon() {
    let mut scene = key_job().0;
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let mut seen = BTreeSet::new();
    wait_until("two renewals", PATIENCE, || {
        let token = scene.token(&["--ttl=30s"]);
        let life = scene.rancher.remaining_life(&token);
        assert!(life > Duration::from_secs(4), "{life:?} left");
        seen.insert(token);
        std::thread::sleep(Duration::from_millis(500));
        seen.len() == 3
    });
    assert_eq!(scene.rancher.tokens_created(), 4, "the key and three leases");
}

#[test]
fn a_read_only_or_missing_home_is_no_obstacle() {
    // Without HOME, anyone but a stranger would get their real home from the user database.
    let homes = [Some("read-only"), Some("read-only/missing")].into_iter();
    for home in homes.chain(is_root().then_some(None)) {
        let guest = Guest::new(home);
        let rancher = &guest.scene.rancher;
        let call = guest.scene.arguments(&[]);
        let call = borrowed(&call);

        guest.run("kubecred", &[&["run", "--", "kubecred-exec"], &call[..]].concat()).token();
        assert_eq!(held(rancher), [""; 0]);
        assert_eq!(files_under(&guest.path("tmp")), Vec::<PathBuf>::new());

        assert_eq!(
            guest.run("kubecred-exec", &call).token(),
            guest.run("kubecred-exec", &call).token()
        );
        guest.run("kubecred", &["logout"]);
        assert_eq!(held(rancher), [""; 0]);

        fs::remove_dir_all(guest.path("tmp")).unwrap();
        fs::write(guest.path("tmp"), "").unwrap();
        assert!(rancher.token(&guest.run("kubecred-exec", &call).token()).unwrap().live);
    }
}

/// A password job of a user whom file permissions bind.
struct Guest {
    scene: Scene,
    home: Option<&'static str>,
    folder: TempDir,
}

impl Guest {
    fn new(home: Option<&'static str>) -> Self {
        let guest = Self { scene: password_job(), home, folder: TempDir::new().unwrap() };
        for (name, mode) in [("", 0o755), ("read-only", 0o555), ("tmp", 0o1777)] {
            fs::create_dir_all(guest.path(name)).unwrap();
            fs::set_permissions(guest.path(name), Permissions::from_mode(mode)).unwrap();
        }
        // The originals may be out of a stranger's reach.
        let programs = [env!("CARGO_BIN_EXE_kubecred"), env!("CARGO_BIN_EXE_kubecred-exec")];
        copy_programs(&programs, guest.folder.path());
        fs::write(guest.path("ca.pem"), guest.scene.rancher.pki().ca_pem()).unwrap();
        guest
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> Outcome {
        let mut command = self.scene.person.command(self.path(program));
        command.args(arguments).current_dir(self.path("")).env("KUBECRED_DAEMON", "off");
        command.env("PATH", self.path("")).env("TMPDIR", self.path("tmp"));
        command.env("KUBECRED_RANCHER_CACERTS", "ca.pem");
        for name in ["HOME", "KUBECRED_HOME", "KUBECONFIG"] {
            command.env_remove(name);
        }
        command.envs(self.home.map(|home| ("HOME", self.path(home))));
        if is_root() {
            command.uid(STRANGER).gid(STRANGER);
        }
        Running::start(&mut command).wait().success()
    }
}
