//! The [`Services`] that this program gives to `admin` and `keys`.

use std::path::Path;
use std::sync::Arc;

use kubecred_admin::services::{CredentialSource, Login, LoginChoice, Services};
use kubecred_api::http::Trust;
use kubecred_api::kubernetes::ClusterEndpoint;
use kubecred_api::rancher::Server;
use kubecred_protocol::requests::{DropLeases, DropTokens, GetStatus};
use kubecred_protocol::{Credential, Invocation, Paths, Result, Selection, Status};
use kubecred_sources::rancher::{GetTrust, Query};

use crate::client::{self, LoginSelector, RancherAccount};
use crate::config::resolve_server;
use crate::confirmation::confirm;
use crate::exec_plugin::RunMode;
use crate::kubeconfig::note_deleted_tokens;
use crate::rancher_contexts::login_arguments;
use crate::selected_context::{ContextFlags, SelectedContext};

/// Keeps a request below the size that the daemon accepts.
const IDS_PER_REQUEST: usize = 10_000;

pub struct AdminServices;

impl Services for AdminServices {
    fn find_login(&self, choice: &LoginChoice<'_>) -> Result<Login> {
        let selector = LoginSelector { flags: choice.flags.clone() };
        let RancherAccount { server, account } = if choice.may_use_current_context {
            selector.resolve_or_current(choice.host)?
        } else {
            selector.resolve(choice.host)?
        };
        let arguments = login_arguments(server.as_str(), &account);
        Ok(Login { server, account, arguments })
    }

    fn resolve_server(&self, text: &str) -> Result<Server> {
        resolve_server(text)
    }

    fn trust(&self, query: Query<GetTrust>) -> Result<Trust> {
        client::send(query)
    }

    fn credential(&self, invocation: &Invocation) -> Result<Credential> {
        client::credential(invocation)
    }

    fn open_context(
        &self,
        name: &str,
        file: Option<&Path>,
    ) -> Result<(ClusterEndpoint, CredentialSource)> {
        let flags =
            ContextFlags { context: Some(name.into()), kubeconfig: file.map(Path::to_owned) };
        let config = flags.load_kubeconfig()?;
        let selected = SelectedContext::new(&config, Some(name))?;
        selected.check_tls_settings()?;
        let endpoint = selected.context.cluster.clone();
        let source = move || {
            SelectedContext::new(&config, flags.context.as_deref())?
                .credential(RunMode::Interactive)
        };
        Ok((endpoint, Arc::new(source)))
    }

    fn status(&self) -> Result<Status> {
        client::send(GetStatus)
    }

    fn drop_leases(&self, selection: Selection) -> Result<usize> {
        client::send(DropLeases(selection))
    }

    fn paths(&self) -> Result<Paths> {
        client::prepared_paths()
    }

    fn confirm(&self, question: &str, participle: &str) -> Result<bool> {
        confirm(question, participle)
    }

    fn note_deleted_tokens(&self, ids: &[&str]) {
        note_deleted_tokens(ids);
        // A daemon that starts later checks each lease before it serves it.
        if kubecred_daemon::is_listening(&client::existing_paths()) {
            for ids in ids.chunks(IDS_PER_REQUEST) {
                let _ = client::send(DropTokens(ids.iter().map(|&id| id.to_owned()).collect()));
            }
        }
    }
}
