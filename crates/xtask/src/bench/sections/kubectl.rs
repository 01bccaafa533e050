//! Times a kubectl request with kubecred as its exec plugin.
//!
//! kubectl pays for running any plugin, so the reference is a C program that only prints a token.

use std::path::Path;

use anyhow::{Result, ensure};
use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{Lab, Tool, tools};

use super::compile::{STATIC_C, compile};
use crate::bench::installation::Builds;
use crate::bench::report::Report;
use crate::bench::timing::{Series, command, interleave};

const CLUSTER: &str = "c-m-bench";
const ROUNDS: usize = 400;
const LIMIT: f64 = 1.03;
/// How a kubeconfig downloaded from Rancher names its plugin, which the shim replaces.
const SHIM_COMMAND: &str = "command: rancher";

pub fn run(Builds { current, static_plugin, .. }: &Builds, report: &mut Report) -> Result<()> {
    tools::install(&[Tool::KubeApiserver, Tool::Etcd, Tool::Kubectl]);
    let (Some(lab), Some(kubectl)) = (Lab::start(), tools::require(Tool::Kubectl)) else {
        return Ok(());
    };
    current.rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&lab));
    let person = current.logged_in();
    person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    let credential = person.kubecred(&["token", &current.server_flag()]).success().stdout;
    let source = format!("#include <stdio.h>\nint main(void) {{ puts({credential:?}); }}");

    let exec_config = current.rancher.exec_kubeconfig(CLUSTER);
    let token_config = current.rancher.kubeconfig(&current.user, CLUSTER);
    ensure!(exec_config.contains(SHIM_COMMAND), "the exec kubeconfig does not run the shim");
    ensure!(!token_config.contains("exec:"), "the static token's kubeconfig runs a plugin");
    let series = |name: &str, config: &str| {
        let flags = ["get", "--raw=/version", "--context=prod", "--kubeconfig"];
        let mut request = command(&person, &kubectl, &flags);
        request.arg(person.write(name, config));
        Series::new(request)
    };
    let with_plugin = |name: &str, plugin: &Path| {
        series(name, &exec_config.replace(SHIM_COMMAND, &format!("command: {}", plugin.display())))
    };
    let (mut shim, mut token) = (series("shim", &exec_config), series("token", &token_config));
    let mut print_only = with_plugin("print", &compile(&person, "print.c", &source, STATIC_C)?);
    let mut packaged = static_plugin.as_ref().map(|plugin| with_plugin("static", plugin));
    interleave(ROUNDS, [&mut shim, &mut token, &mut print_only].into_iter().chain(&mut packaged))?;

    report.paired_ratio("kubectl with kubecred / print-only plugin", &shim, &print_only, LIMIT);
    if let Some(packaged) = &packaged {
        report.paired_ratio("  the same, static plugin", packaged, &print_only, LIMIT);
    }
    Report::note("kubectl with kubecred / static token", &shim, &token);
    Ok(())
}
