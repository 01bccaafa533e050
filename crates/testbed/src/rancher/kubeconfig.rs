//! The kubeconfig that a user downloads, in Rancher's layout.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::cluster::Registered;
use super::state::State;
use super::{Ace, User, settings};

/// The widths at which Rancher breaks the CA with a backslash.
const FIRST_LINE: usize = 49;
const OTHER_LINES: usize = 76;

pub(super) fn generate(state: &mut State, user: &User, cluster_id: &str) -> String {
    let has_ace = state.clusters[cluster_id].endpoint.is_some();
    let embeds_token = state.setting(settings::GENERATE_TOKEN) == "true";
    let bearer = embeds_token.then(|| {
        // Unlike a login's token, this one has no cluster in its name even when it is scoped.
        let mut token = state.issue_kubeconfig_token(user, None);
        token.cluster = has_ace.then(|| cluster_id.to_owned());
        let bearer = token.bearer();
        state.tokens.insert(token.name.clone(), token);
        bearer
    });
    render(state, cluster_id, bearer.as_deref())
}

/// Names are not escaped, as in Rancher's template.
pub(super) fn render(state: &State, cluster_id: &str, bearer: Option<&str>) -> String {
    let Registered { cluster, endpoint } = &state.clusters[cluster_id];
    let user = &cluster.name;
    let host = state.setting(settings::SERVER_URL).trim_start_matches("https://");
    let proxied = format!("https://{host}/k8s/clusters/{cluster_id}");
    let mut targets = vec![(user.clone(), proxied, state.setting(settings::CACERTS))];
    if let Some(endpoint) = endpoint {
        let suffix = if endpoint.kind == Ace::Fqdn { "fqdn" } else { "node1" };
        targets.push((format!("{user}-{suffix}"), endpoint.url(), &endpoint.ca_pem));
    }

    let mut lines = vec!["apiVersion: v1\nkind: Config\nclusters:".to_owned()];
    for (name, server, ca_pem) in &targets {
        lines.push(format!("- name: \"{name}\"\n  cluster:\n    server: \"{server}\""));
        if !ca_pem.is_empty() {
            lines.push(format!("    certificate-authority-data: \"{}\"", fold(ca_pem)));
        }
    }
    lines.push(format!("\nusers:\n- name: \"{user}\"\n  user:"));
    if let Some(bearer) = bearer {
        lines.push(format!("    token: \"{bearer}\"\n"));
    } else {
        lines.push("    exec:\n      apiVersion: client.authentication.k8s.io/v1beta1".to_owned());
        lines.push("      args:\n        - token".to_owned());
        lines.push(format!("        - --server={host}\n        - --user={user}"));
        lines.extend(endpoint.as_ref().map(|_| format!("        - --cluster={cluster_id}")));
        lines.push("      command: rancher".to_owned());
    }
    lines.push("\ncontexts:".to_owned());
    for (name, ..) in &targets {
        lines.push(format!("- name: \"{name}\"\n  context:"));
        lines.push(format!("    user: \"{user}\"\n    cluster: \"{name}\""));
    }
    lines.push(format!("\ncurrent-context: \"{user}\"\n"));
    lines.join("\n")
}

fn fold(pem: &str) -> String {
    let mut encoded = BASE64_STANDARD.encode(pem);
    for position in (FIRST_LINE..encoded.len()).step_by(OTHER_LINES).rev() {
        encoded.insert_str(position, "\\\n      ");
    }
    encoded
}
