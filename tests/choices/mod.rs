//! Working with many clusters, servers and accounts, and the choices that `config.toml` keeps.

mod accounts;
mod cluster_names;
mod config_file;
mod converted;
mod picker;
mod renames;
mod syncing;
mod system_config;

use std::fs;
use std::path::PathBuf;

use kubecred_kubeconfig::Kubeconfig;
use kubecred_testbed::rancher::{Cluster, User};
use kubecred_testbed::{Generation, Outcome, Person, Rancher, Terminal};

use crate::support::{CLUSTER, Scene, assert_has, person};

/// Splits the command line at spaces.
fn run(person: &Person, command_line: &str) -> Outcome {
    person.kubecred(&command_line.split(' ').collect::<Vec<_>>())
}

fn on_terminal(person: &Person, command_line: &str) -> Terminal {
    Terminal::start(person.on_terminal("kubecred", &command_line.split(' ').collect::<Vec<_>>()))
}

/// Returns what the terminal showed up to the question.
#[track_caller]
fn answer(terminal: &mut Terminal, question: &str, reply: &str) -> String {
    let shown = terminal.expect(question);
    terminal.send_line(reply);
    shown
}

fn config_path(person: &Person) -> PathBuf {
    person.kubecred_home().join("config/config.toml")
}

fn write_config(person: &Person, text: &str) {
    fs::create_dir_all(config_path(person).parent().unwrap()).unwrap();
    fs::write(config_path(person), text).unwrap();
}

fn kubeconfig_text(person: &Person) -> String {
    fs::read_to_string(person.kubeconfig()).unwrap_or_default()
}

fn kubeconfig(person: &Person) -> Kubeconfig {
    Kubeconfig::parse(&kubeconfig_text(person), &person.kubeconfig()).unwrap()
}

fn contexts(person: &Person) -> Vec<String> {
    kubeconfig(person).contexts.into_keys().collect()
}

/// Logs the person in to another server, whose cluster is also named `prod`.
fn second_server(person: &Person) -> (Rancher, User) {
    let rancher = Rancher::start(Generation::V2_12);
    rancher.add_cluster(Cluster::new("c-other", "prod"));
    let user = rancher.add_user("ann");
    person.try_login(&rancher, &user, &["--alias", "lab"]).success();
    (rancher, user)
}

/// Gives every context the namespace `team`.
fn with_namespace(text: &str) -> String {
    let edited = text.replace(" context:\n", " context:\n    namespace: team\n");
    assert_ne!(edited, text);
    edited
}
