//! Measures the `admin` commands on a real API server, with 24,000 tokens and then with 240,000.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubecred_testbed::rancher::crds::{self, MANAGEMENT_GROUP};
use kubecred_testbed::{Lab, Person, Tool, tools};
use serde_json::{Value, json};

use crate::bench::daemon::peak_megabytes_of;
use crate::bench::installation::Builds;
use crate::bench::report::Report;
use crate::bench::timing::{command, time};

const SMALL: usize = 24_000;
const LARGE: usize = 10 * SMALL;
const TOKENS_PER_USER: usize = 48;
const MAX_AUDIT_MEGABYTES: f64 = 100.0;
/// `admin tokens` and `admin revoke` hold every token, to sort and link them.
const MAX_LISTING_MEGABYTES: f64 = 150.0;
/// Each command, and the text that it prints once for each token.
const LISTINGS: [(&str, &str); 3] = [
    ("tokens", " ago "),
    ("tokens -o json", "\"owner_id\""),
    ("revoke --lasts-over=1s --dry-run", " ago "),
];
/// Linear growth is 10 and quadratic growth 100. The margin is for etcd, which counts the remaining
/// keys for every page.
const MAX_GROWTH: f64 = 15.0;

pub fn run(builds: &Builds, report: &mut Report) -> Result<()> {
    tools::install(&[Tool::KubeApiserver, Tool::Etcd, Tool::Kubectl]);
    let (Some(lab), Some(kubectl)) = (Lab::start(), tools::require(Tool::Kubectl)) else {
        return Ok(());
    };
    println!("admin: kube-apiserver (no watch cache), etcd and kubectl are real; no Rancher runs");
    println!(
        "admin: the tokens are made up, and written straight to etcd as copies of created ones"
    );
    crds::install(&lab);
    let person = Person::new(&builds.current.binaries);
    person.write_kubeconfig(&fs::read_to_string(lab.admin_kubeconfig())?);
    let program = builds.current.binaries.join("kubecred");
    let mut audit = command(&person, &program, &["admin", "audit", "--context=lab", "-o", "json"]);
    let arguments = ["get", "tokens.management.cattle.io", "--context=lab", "-o", "json"];
    let mut list = command(&person, &kubectl, &arguments);

    let templates = Templates::create(&lab)?;
    templates.store(&lab, 0..SMALL)?;
    let (small, list) = (measure_audit(&mut audit, &person, SMALL)?.seconds, time(&mut list)?);
    let what = "admin audit / kubectl get -o json, 24,000 tokens";
    report.figure(what, small / list, 1.0, "x", &format!("{small:.1} s / {list:.1} s"));

    templates.store(&lab, SMALL..LARGE)?;
    let Run { seconds: large, megabytes, .. } = measure_audit(&mut audit, &person, LARGE)?;
    let detail = format!("{large:.1} s / {small:.1} s");
    report.figure("admin audit, 240,000 tokens / 24,000", large / small, MAX_GROWTH, "x", &detail);
    report.figure("  its peak memory with 240,000", megabytes, MAX_AUDIT_MEGABYTES, " MB", "");

    for (words, marker) in LISTINGS {
        let line = format!("admin {words} --context=lab");
        let arguments: Vec<_> = line.split(' ').collect();
        let run = measure(&mut command(&person, &program, &arguments), &person)?;
        let rows = run.output.lines().filter(|line| line.contains(marker)).count();
        ensure!(rows == LARGE, "`admin {words}` printed {rows} of {LARGE} tokens");
        let (what, detail) = (format!("  that of admin {words}"), format!("{:.1} s", run.seconds));
        report.figure(&what, run.megabytes, MAX_LISTING_MEGABYTES, " MB", &detail);
    }
    Ok(())
}

struct Run {
    seconds: f64,
    megabytes: f64,
    output: String,
}

/// Runs the audit, and checks that it counted `count` tokens.
fn measure_audit(audit: &mut Command, person: &Person, count: usize) -> Result<Run> {
    let run = measure(audit, person)?;
    let audit: Value = serde_json::from_str(&run.output).context("the audit failed")?;
    ensure!(audit["tokens"] == count, "the audit counted {} of {count} tokens", audit["tokens"]);
    ensure!(audit["complete"] == true, "the audit is incomplete");
    Ok(run)
}

fn measure(command: &mut Command, person: &Person) -> Result<Run> {
    let output = person.home().join("output");
    command.stdout(Stdio::from(fs::File::create(&output)?));
    let (start, mut megabytes) = (Instant::now(), None);
    let mut child = command.spawn()?;
    while child.try_wait()?.is_none() {
        // The kernel keeps the peak, but only until the process ends.
        megabytes = peak_megabytes_of(child.id()).ok().or(megabytes);
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(Run {
        seconds: start.elapsed().as_secs_f64(),
        megabytes: megabytes.context("the command's memory could not be read")?,
        output: fs::read_to_string(output)?,
    })
}

/// Objects as the API server stored them, with markers where their copies differ.
struct Templates {
    user: String,
    /// In equal shares: a kubeconfig token in use, a kubecred lease and an API key.
    tokens: Vec<String>,
}

impl Templates {
    fn create(lab: &Lab) -> Result<Self> {
        let capture = |path: &str, object: &Value| -> Result<String> {
            let mut created = lab.create(path, object);
            created["metadata"].as_object_mut().context("no metadata")?.remove("resourceVersion");
            Ok(created.to_string())
        };
        let user =
            capture(crds::USERS, &crds::user("u-owner-marker", "owner-marker", &"h".repeat(60)))?;
        let now = serde_json::from_str::<Value>(&user)?["metadata"]["creationTimestamp"].clone();
        let lease =
            "kubecred lease on laptop, first login kubeconfig-index-marker, chain index-marker";
        let mut tokens = Vec::new();
        for (name, kind, description, ttl) in [
            ("kubeconfig-index-marker", Some("kubeconfig"), "Kubeconfig token", 2_592_000_000_u64),
            ("token-l-index-marker", None, lease, 3_600_000),
            ("token-k-index-marker", None, "deployments", 0),
        ] {
            let mut token = crds::v3_token(name, "u-owner-marker", &"s".repeat(54));
            (token["description"], token["ttl"]) = (json!(description), json!(ttl));
            token["lastUsedAt"] = now.clone();
            if let Some(kind) = kind {
                token["metadata"]["labels"]["authn.management.cattle.io/kind"] = json!(kind);
            }
            tokens.push(capture(crds::V3_TOKENS, &token)?);
        }
        lab.etcd().delete_group(MANAGEMENT_GROUP);
        Ok(Self { user, tokens })
    }

    /// Stores the tokens with these indexes and their users, and checks that the API server shows
    /// the first token as it showed the original.
    fn store(&self, lab: &Lab, indexes: std::ops::Range<usize>) -> Result<()> {
        let owner = |index: usize| format!("{:05}", index / TOKENS_PER_USER);
        let users = indexes.clone().step_by(TOKENS_PER_USER).map(owner);
        let users =
            users.map(|owner| (format!("u-{owner}"), self.user.replace("owner-marker", &owner)));
        lab.etcd().put(MANAGEMENT_GROUP, "users", users);
        let token = |index: usize| {
            let (share, number) = (index % self.tokens.len(), format!("{index:06}"));
            let name = format!("{}-{number}", ["kubeconfig", "token-l", "token-k"][share]);
            let text = self.tokens[share].replace("index-marker", &number);
            (name, text.replace("owner-marker", &owner(index)))
        };
        std::thread::scope(|scope| {
            for half in 0..2 {
                let (etcd, tokens) = (lab.etcd(), indexes.clone().skip(half).step_by(2).map(token));
                scope.spawn(move || etcd.put(MANAGEMENT_GROUP, "tokens", tokens));
            }
        });
        let (name, text) = token(indexes.start);
        let (_, mut shown) = lab.request("GET", &format!("{}/{name}", crds::V3_TOKENS), None);
        shown["metadata"].as_object_mut().context("no metadata")?.remove("resourceVersion");
        ensure!(shown == serde_json::from_str::<Value>(&text)?, "{name} differs from its original");
        Ok(())
    }
}
