//! No command is a way round a guard. A new command fails here until it has a line in `COMMANDS`.

use std::collections::BTreeSet;
use std::fs;

use kubecred_testbed::rancher::{ApiKey, Cluster};

use super::{Shell, UNANSWERABLE, log_in, scene};
use crate::support::{Scene, assert_has};
use Use::{Asks, AsksOnDesktop, Free, NotRun};

/// How a command uses a guarded login. In the arguments, `HOST` stands for the server, and `KEY`
/// for the name of an API key.
#[derive(Clone, Copy)]
enum Use {
    /// With these arguments it needs approval.
    Asks(&'static str),
    /// The same, for a command that never prompts on its terminal.
    AsksOnDesktop(&'static str),
    /// With these arguments it succeeds with no question, and prints no token.
    Free(&'static str),
    /// Why this test does not run it.
    NotRun(#[expect(dead_code, reason = "it is for the reader")] &'static str),
}

const GROUP: Use = NotRun("it only has subcommands");

/// In the order in which they run.
const COMMANDS: &[(&str, Use)] = &[
    ("token", Asks("--server HOST")),
    ("service-account", Asks("ci/robot --context prod")),
    ("oidc", NotRun("the OIDC tests have an issuer, and a guarded login to it")),
    ("wrap", Asks("-- kubecred-exec token --server HOST")),
    ("whoami", Asks("")),
    ("doctor", AsksOnDesktop("")),
    ("export", Asks("--once")),
    ("ssh", Asks("-o ProxyCommand=false nowhere true")),
    ("approve", Asks("")),
    ("tokens", GROUP),
    ("tokens list", Free("")),
    ("tokens delete", Asks("KEY")),
    ("tokens prune", Asks("--yes --all --unused-for 0s")),
    ("admin", GROUP),
    ("admin audit", Asks("HOST")),
    ("admin tokens", Asks("HOST")),
    ("admin revoke", Asks("HOST KEY --yes")),
    ("admin set", Asks("HOST auth-token-max-ttl-minutes 600 --yes")),
    ("keys", GROUP),
    ("keys status", Asks("--context prod")),
    ("keys refresh-legacy", Asks("--context prod --yes")),
    ("run", Free("-- sh -c '! kubecred-exec token --server HOST'")),
    ("status", Free("")),
    ("history", Free("")),
    ("clusters", Free("")),
    ("settings", Free("")),
    ("token delete", Free("all")),
    ("kubeconfig", GROUP),
    ("kubeconfig sync", Free("--kubeconfig synced.yaml")),
    ("kubeconfig convert", Free("downloaded.yaml")),
    ("kubeconfig restore", Free("downloaded.yaml")),
    ("shim", GROUP),
    ("shim install", Free("--dir bin")),
    ("shim status", Free("")),
    ("shim remove", Free("--dir bin")),
    ("completions", Free("bash")),
    ("version", Free("")),
    ("lock", Free("")),
    ("unlock", Asks("")),
    ("daemon", GROUP),
    ("daemon run", NotRun("`daemon start` runs it")),
    ("daemon status", Free("")),
    ("daemon logs", Free("")),
    ("daemon stop", Free("")),
    ("daemon start", Free("")),
    ("daemon restart", Free("")),
    ("login", NotRun("it makes a new login, and uses no stored one")),
    ("logout", Free("")),
];

#[test]
fn every_command_is_classified() {
    let person = crate::support::person();
    let folder = person.home().join("man");
    fs::create_dir(&folder).unwrap();
    person.kubecred(&["man", folder.to_str().unwrap()]).success();
    let pages = fs::read_dir(folder).unwrap().map(|page| page.unwrap().file_name());
    let pages: BTreeSet<_> = pages.map(|name| name.into_string().unwrap()).collect();
    let page = |(name, _): &(&str, Use)| format!("kubecred-{}.1", name.replace(' ', "-"));
    let classified: BTreeSet<_> = COMMANDS.iter().map(page).chain(["kubecred.1".into()]).collect();
    assert_eq!(pages.symmetric_difference(&classified).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_command_asks_or_hands_out_nothing() {
    let scene = scene(&[]);
    scene.rancher.add_cluster(Cluster::new("local", "management"));
    scene.person.write("downloaded.yaml", scene.rancher.exec_kubeconfig(super::DEV));
    scene.token(&[]);
    log_in(&scene, &["--confirm=prod"]);
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default()).bearer;
    let key_name = key.split(':').next().unwrap();
    for (name, usage) in COMMANDS {
        let line = |arguments: &str| {
            let arguments = arguments.replace("HOST", &scene.rancher.host());
            format!("kubecred {name} {}", arguments.replace("KEY", key_name))
        };
        match usage {
            Asks(arguments) | AsksOnDesktop(arguments) => {
                let (status, shown) = run_unattended(&scene, &line(arguments));
                assert_ne!(status, 0, "{name}: {shown}");
                assert_has(&format!("{name}: {shown}"), UNANSWERABLE);
                if matches!(usage, Asks(_)) {
                    let mut shell = Shell::new(&scene.person);
                    let refused = shell.answer(&format!("! {}", line(arguments)), "n", 0);
                    assert_has(&refused, "was denied");
                }
            }
            Free(arguments) => {
                let (status, shown) = run_unattended(&scene, &line(arguments));
                assert_eq!(status, 0, "{name}: {shown}");
            }
            NotRun(_) => {}
        }
    }
    assert!(scene.rancher.live_tokens().iter().any(|token| token.bearer == key));
}

/// Returns the exit status and the output, which holds no token.
fn run_unattended(scene: &Scene, line: &str) -> (i32, String) {
    let outcome = scene.person.run("sh", &["-c", line]);
    let shown = outcome.stdout + &outcome.stderr;
    assert!(!scene.rancher.secrets().iter().any(|secret| shown.contains(secret)), "{line}");
    (outcome.code, shown)
}
