//! `cargo xtask bench`. docs/performance.md has the method and the figures.

mod process;
mod race;
mod report;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubecred_testbed::rancher::{Cluster, User};
use kubecred_testbed::{Generation, Lab, Person, Rancher, Tool, desktop, tools};

use crate::{dist, workspace};
use process::Daemon;
use race::{entrant, race, time};
use report::Report;

const CLUSTER: &str = "c-m-bench";
const ROUNDS: usize = 3000;
const MANY_LEASES: usize = 5000;
const STATIC_C: &str = "cc -O2 -static -s";

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these parts
    #[arg(value_enum)]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Warm,
    Kubectl,
    Cold,
    Idle,
    Many,
    Sealed,
}

struct Bench {
    binaries: PathBuf,
    plugin: PathBuf,
    rancher: Rancher,
    ann: User,
    server: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    let (binaries, rancher) = (workspace::build_release()?, Rancher::start(Generation::V2_12));
    let (ann, server) = (rancher.add_user("ann"), format!("--server={}", rancher.host()));
    let bench = Bench { plugin: binaries.join("kubecred-exec"), binaries, rancher, ann, server };
    let mut report = Report::default();
    for part in <Part as clap::ValueEnum>::value_variants() {
        match part {
            _ if !arguments.parts.is_empty() && !arguments.parts.contains(part) => {}
            Part::Warm => bench.warm(&mut report)?,
            Part::Kubectl => bench.kubectl(&mut report)?,
            Part::Cold => bench.cold(&mut report)?,
            Part::Idle => bench.idle(&mut report)?,
            Part::Many => bench.many(&mut report, "file store", &bench.logged_in())?,
            Part::Sealed => bench.sealed(&mut report)?,
        }
    }
    report.finish()
}

impl Bench {
    fn logged_in(&self) -> Person {
        self.log_in(Person::new(&self.binaries))
    }

    fn log_in(&self, mut person: Person) -> Person {
        person.set_env("KUBERNETES_EXEC_INFO", r#"{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","spec":{"interactive":false}}"#);
        // About as many as a desktop's shell has, since the plugin looks at each.
        for index in 0..40 {
            person.set_env(&format!("SOME_VARIABLE_{index}"), "a value of an ordinary length");
        }
        person.login(&self.rancher, &self.ann);
        person
    }

    fn call(&self, person: &Person, plugin: &Path, more: &[&str]) -> Command {
        entrant(person, plugin, &[&["token", &self.server, "--user=prod"], more].concat())
    }

    fn warm(&self, report: &mut Report) -> Result<()> {
        let (packaged, person) = (dist::static_plugin()?, self.logged_in());
        // The release profile, spelt out.
        let rust = "rustc -Copt-level=s -Clto -Ccodegen-units=1 -Cpanic=abort -Cstrip=symbols";
        let empty_rust = compile(&person, "empty.rs", "fn main() {}", rust)?;
        let empty_c = compile(&person, "empty.c", "int main(void) { return 0; }", STATIC_C)?;
        let printed = r#"{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"token":"t"}}"#;
        person.add_script("cloud", &format!("sleep 0.8; echo '{printed}'"));
        let wrap = ["wrap", "--", "cloud", "get-token", "--cluster-name", "prod"];
        let [ours, rust, wrapped, ours_static, c] = race(
            ROUNDS,
            [
                self.call(&person, &self.plugin, &[]),
                entrant(&person, &empty_rust, &[]),
                entrant(&person, &self.plugin, &wrap),
                self.call(&person, &packaged, &[]),
                entrant(&person, &empty_c, &[]),
            ],
        )?;
        report.ratio("warm call / empty Rust program", &ours, &rust, 1.15);
        report.ratio("warm call, static plugin / empty static C program", &ours_static, &c, 1.5);
        report.ratio("warm wrapped plugin / warm Rancher lease", &wrapped, &ours, 1.1);
        let bytes = fs::read(&self.plugin)?;
        ensure!(
            bytes.windows(9).any(|it| it == b"libc.so.6"),
            "the plugin is not dynamically linked"
        );
        let kilobytes = f64::from(u32::try_from(bytes.len())?) / 1e3;
        report.figure("plugin's size", kilobytes, 600.0, " KB", "stripped, dynamically linked");
        Ok(())
    }

    fn kubectl(&self, report: &mut Report) -> Result<()> {
        tools::install(&[Tool::KubeApiserver, Tool::Etcd, Tool::Kubectl]);
        let (Some(lab), Some(kubectl)) = (Lab::start(), tools::require(Tool::Kubectl)) else {
            return Ok(());
        };
        self.rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&lab));
        let person = self.logged_in();
        person.kubecred(&["shim", "install", "--dir", "bin"]).success();
        let (downloaded, shim) = (self.rancher.exec_kubeconfig(CLUSTER), "command: rancher");
        let with =
            |plugin: PathBuf| downloaded.replace(shim, &format!("command: {}", plugin.display()));
        let configs = [
            downloaded.clone(),
            with(dist::static_plugin()?),
            with(self.least_plugin(&person)?),
            self.rancher.kubeconfig(&self.ann, CLUSTER),
        ];
        ensure!(
            downloaded.contains(shim) && !configs[3].contains("exec:"),
            "the kubeconfigs are alike"
        );
        let [ours, packaged, least, fixed] = race(
            600,
            [0, 1, 2, 3].map(|index| {
                let mut command =
                    entrant(&person, &kubectl, &["get", "--raw=/version", "--kubeconfig"]);
                command.arg(person.write(&format!("config-{index}"), &configs[index]));
                command
            }),
        )?;
        report.pairs("kubectl through kubecred / with a static token", &ours, &fixed, Some(1.03));
        report.pairs("  the same, static plugin", &packaged, &fixed, Some(1.03));
        report.pairs("  the same, a plugin that only prints a token", &least, &fixed, None);
        Ok(())
    }

    /// A plugin that only prints a token. What it costs kubectl, any plugin does.
    fn least_plugin(&self, person: &Person) -> Result<PathBuf> {
        let printed = person.kubecred(&["token", &self.server]).success().stdout;
        let source = format!("#include <stdio.h>\nint main(void) {{ puts({printed:?}); }}");
        compile(person, "least.c", &source, STATIC_C)
    }

    fn cold(&self, report: &mut Report) -> Result<()> {
        let person = self.logged_in();
        let (mut call, mut first, mut warm) =
            (self.call(&person, &self.plugin, &[]), Vec::new(), Vec::new());
        time(&mut call)?;
        for _ in 0..100 {
            person.kubecred(&["daemon", "stop"]).success();
            first.push(time(&mut call)?.as_secs_f64());
            for _ in 0..20 {
                warm.push(time(&mut call)?.as_secs_f64());
            }
        }
        report.ratio("first call with no daemon / warm call", &first, &warm, 20.0);
        Ok(())
    }

    /// A daemon that has made a lease, and has let it lapse.
    fn idle(&self, report: &mut Report) -> Result<()> {
        let person = self.logged_in();
        time(&mut self.call(&person, &self.plugin, &["--ttl=5s"]))?;
        let daemon = Daemon::of(&person)?;
        sleep(Duration::from_secs(35));
        let before = daemon.switches()?;
        sleep(Duration::from_secs(65));
        report.figure("idle daemon's wake-ups in 65 s", daemon.switches()? - before, 0.0, "", "");
        report.figure(
            "idle daemon's resident memory",
            daemon.resident_megabytes()?,
            15.0,
            " MB",
            "",
        );
        Ok(())
    }

    fn sealed(&self, report: &mut Report) -> Result<()> {
        let mut person = Person::new(&self.binaries);
        let Some(_bus) = desktop::start_bus(&mut person) else { return Ok(()) };
        let _keyring = desktop::start_keyring(&person, Some("open sesame"));
        person.set_env("KUBECRED_STORE", "keyring");
        self.many(report, "sealed store", &self.log_in(person))
    }

    fn many(&self, report: &mut Report, store: &str, many: &Person) -> Result<()> {
        let (few, began) = (self.logged_in(), Instant::now());
        for (person, count) in [(&few, 10), (many, MANY_LEASES)] {
            for index in 0..count {
                time(&mut self.call(
                    person,
                    &self.plugin,
                    &["--ttl=3m", &format!("--cluster=c-{index}")],
                ))?;
            }
        }
        // Renewals begin at three fifths of a life.
        sleep(Duration::from_secs(115).saturating_sub(began.elapsed()));
        let before = self.rancher.tokens_created();
        let [with_many, with_few] =
            race(ROUNDS, [many, &few].map(|it| self.call(it, &self.plugin, &["--cluster=c-0"])))?;
        let (renewals, memory) =
            (self.rancher.tokens_created() - before, Daemon::of(many)?.peak_megabytes()?);
        let status = many.kubecred(&["status", "-o", "json"]).success().json();
        let held = status["leases"].as_array().context("status has no leases")?.len();
        ensure!(
            held >= MANY_LEASES && renewals > 50,
            "only {held} leases were held, and {renewals} renewed"
        );
        let what = format!("warm call with 5,000 leases / with 10, {store}");
        report.ratio(&what, &with_many, &with_few, 1.2);
        report.figure(
            &format!("peak resident memory with 5,000 leases, {store}"),
            memory,
            40.0,
            " MB",
            &format!("{renewals} renewals while timed"),
        );
        Ok(())
    }
}

fn compile(person: &Person, name: &str, source: &str, compiler: &str) -> Result<PathBuf> {
    let source = person.write(name, source);
    let (program, mut words) = (source.with_added_extension("out"), compiler.split(' '));
    let mut command = Command::new(words.next().unwrap_or_default());
    workspace::run(command.args(words).arg(&source).arg("-o").arg(&program))?;
    Ok(program)
}
