//! Proxies, certificates, connections and the size of replies, with real kubectl beside kubecred.

mod certificates;
mod connections;
mod proxies;

use kubecred_testbed::{Person, Tool, tools};

fn has_kubectl() -> bool {
    tools::require(Tool::Kubectl).is_some()
}

/// The user name that the current context's cluster tells kubectl.
#[track_caller]
fn kubectl_whoami(person: &Person, more: &[&str]) -> String {
    let whoami = ["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"];
    person.kubectl(&[&whoami, more].concat()).success().stdout
}
