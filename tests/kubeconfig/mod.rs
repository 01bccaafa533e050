//! `kubeconfig sync`, `convert` and `restore`, with real kubectl reading the results.

mod convert;
mod endpoints;
mod exec_entries;
mod interruptions;
mod offer;
mod plugins;
mod restore;
mod sync;

use kubecred_testbed::{Outcome, Person, Tool, tools};
use serde_json::Value;

fn has_kubectl() -> bool {
    tools::require(Tool::Kubectl).is_some()
}

#[track_caller]
fn edit(person: &Person, arguments: &[&str]) -> Outcome {
    person.kubecred(&[&["kubeconfig"], arguments].concat()).success()
}

fn text(person: &Person) -> String {
    std::fs::read_to_string(person.kubeconfig()).unwrap()
}

fn contexts(person: &Person) -> Vec<String> {
    let listed = person.kubectl(&["config", "get-contexts", "-o", "name"]).success();
    listed.stdout.lines().map(str::to_owned).collect()
}

fn current(person: &Person) -> String {
    person.kubectl(&["config", "current-context"]).stdout.trim().to_owned()
}

/// A context's `cluster`, `user` or `context` entry, as kubectl reads it.
#[track_caller]
fn entry(person: &Person, context: &str, kind: &str) -> Value {
    let view = ["config", "view", "--minify", "--raw", "-o", "json", "--context", context];
    person.kubectl(&view).success().json()[format!("{kind}s")][0][kind].take()
}

/// The command line of a context's exec entry, without the folder of kubecred's programs.
#[track_caller]
fn command_line(person: &Person, context: &str) -> String {
    let exec = &entry(person, context, "user")["exec"];
    let words = [&exec["command"]].into_iter().chain(exec["args"].as_array().into_iter().flatten());
    let line = words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
    line.replace(env!("CARGO_BIN_EXE_kubecred-exec"), "kubecred-exec")
}

/// Who the cluster says kubectl is.
#[track_caller]
fn user_in(person: &Person, context: &str) -> String {
    let review = person.kubectl(&["--context", context, "auth", "whoami", "-o", "json"]);
    review.success().json()["status"]["userInfo"]["username"].as_str().unwrap().to_owned()
}

/// A kubeconfig with a cluster, user and context of each name, given its server and its user.
fn kubeconfig_of(entries: &[(&str, &str, &str)]) -> String {
    let mut lists = ["clusters:".to_owned(), "users:".to_owned(), "contexts:".to_owned()];
    for (name, server, user) in entries {
        let bodies = [
            format!("cluster:\n    server: {server}"),
            format!("user: {user}  # from the wiki"),
            format!("context:\n    cluster: {name}\n    user: {name}"),
        ];
        for (list, body) in lists.iter_mut().zip(bodies) {
            *list = format!("{list}\n- name: {name}\n  {body}");
        }
    }
    format!("# Mine\napiVersion: v1\nkind: Config\n{}\n", lists.join("\n"))
}

fn exec_user(command: &str, arguments: &str) -> String {
    let version = "client.authentication.k8s.io/v1beta1";
    format!("{{exec: {{apiVersion: {version}, command: {command}, args: [{arguments}]}}}}")
}
