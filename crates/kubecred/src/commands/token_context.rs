//! `token --context`: the credential that a kubeconfig context's exec entry gives.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, value_parser};
use kubecred_plugin::print_credential;
use kubecred_protocol::{Error, Result};
use kubecred_sources::kube_context::Authentication;

use crate::client::{self, DaemonClient};
use crate::exec_args::override_flag;
use crate::selected_context::{ContextFlags, SelectedContext};
use crate::terminal::Terminal;

/// The flags that may be added to the exec entry's, by clap's id and with their spellings.
const ADDED_FLAGS: [(&str, &[&str]); 3] =
    [("ttl", &["--ttl"]), ("min_ttl", &["--min-ttl"]), ("output", &["--output", "-o"])];

pub fn add_flags(token: clap::Command) -> clap::Command {
    let ids = token.get_arguments().map(|flag| flag.get_id().clone());
    let others: Vec<_> =
        ids.filter(|id| ADDED_FLAGS.iter().all(|it| it.0 != id.as_str())).collect();
    let context = Arg::new("context").long("context").value_name("NAME").display_order(50);
    let context = context.help("Instead of --server: print what this context's exec entry gives");
    let file = Arg::new("kubeconfig").long("kubeconfig").value_name("FILE").display_order(51);
    let file = file.help("The kubeconfig file of --context").value_parser(value_parser!(PathBuf));
    token
        .arg(context.conflicts_with_all(others.clone()))
        .arg(file.requires("context").conflicts_with_all(others))
}

pub fn run(token: &ArgMatches) -> Result<()> {
    let flags = ContextFlags {
        context: token.get_one("context").cloned(),
        kubeconfig: token.get_one("kubeconfig").cloned(),
    };
    // An unset variable in a script must not select the current context.
    if flags.context.as_deref() == Some("") {
        return Err(Error::permanent("--context is empty").hint("name a kubeconfig context"));
    }
    let config = flags.load_kubeconfig()?;
    let context = SelectedContext::new(&config, flags.context.as_deref())?.context;
    let Authentication::Exec(mut invocation) = context.authentication else {
        return Err(Error::permanent(format!("context {} runs no exec entry", context.name))
            .hint("its credential is in the kubeconfig; see `kubecred help kubeconfig convert`"));
    };
    for (id, spellings) in ADDED_FLAGS {
        let is_typed = token.value_source(id) == Some(ValueSource::CommandLine);
        if let Some(value) = token.get_raw(id).into_iter().flatten().next().filter(|_| is_typed) {
            override_flag(&mut invocation.arguments, spellings, &value.to_string_lossy());
        }
    }
    let output = client::get_credential(&mut DaemonClient::new(), &invocation, &Terminal::open()?)?;
    print_credential(&output.text, false, &[])
}
