//! `whoami`: asks a context's cluster which user the context authenticates as.

use kubecred_api::http::StatusCode;
use kubecred_api::kubernetes::is_unauthenticated;
use kubecred_protocol::{Error, Result};
use kubecred_sources::shell_words;
use serde_json::json;

use crate::exec_plugin::RunMode;
use crate::output::{self, Format};
use crate::reviews::{UserInfo, self_subject_review};
use crate::runtime::block_on;
use crate::selected_context::{ContextFlags, SelectedContext};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubecred whoami --context prod")]
pub struct Arguments {
    #[command(flatten)]
    flags: ContextFlags,
    #[command(flatten)]
    format: Format,
}

pub fn run(Arguments { flags, format }: &Arguments) -> Result<()> {
    let config = flags.load_kubeconfig()?;
    let selected = SelectedContext::new(&config, flags.context.as_deref())?;
    selected.check_tls_settings()?;
    let client = selected.client(selected.credential(RunMode::Interactive)?);
    let response = block_on(self_subject_review(&client))?;
    let (context, server) = (&selected.context.name, client.endpoint.server.as_str());
    let hint =
        format!("run `kubecred doctor --context {}`", shell_words(std::slice::from_ref(context)));
    if is_unauthenticated(&response) {
        return Err(Error::permanent(format!("{server} refuses the credential")).hint(hint));
    }
    if response.is_api_error(StatusCode::NOT_FOUND) {
        return Err(Error::permanent(format!("{server} cannot say who you are"))
            .hint("that takes Kubernetes 1.27 or later"));
    }
    let UserInfo { username, uid, groups, extra } =
        UserInfo::from_review(&response).map_err(|error| error.hint(hint))?;
    if format.is_json() {
        return output::json(&json!({
            "context": context, "server": server,
            "username": username, "uid": uid, "groups": groups, "extra": extra,
        }));
    }
    let extra: Vec<_> = extra.iter().map(|(key, all)| format!("{key}={}", all.join(","))).collect();
    let lines = [
        ("User:", username),
        ("UID:", uid),
        ("Groups:", groups.join(", ")),
        ("Extra:", extra.join(", ")),
        ("Context:", format!("{context} ({server})")),
    ];
    let mut lines = lines.iter().filter(|(_, value)| !value.is_empty());
    lines.try_for_each(|(label, value)| output::line(&format!("{label:9}{value}")))
}
