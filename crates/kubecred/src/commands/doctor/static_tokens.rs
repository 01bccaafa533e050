//! Finding the Rancher tokens that lie in kubeconfigs, their undo record and the Rancher CLI's file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kubecred_api::rancher::{Bearer, Server};
use kubecred_kubeconfig::{Kubeconfig, Resolved, User};
use kubecred_login::{CliToken, rancher_cli_tokens};
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Error, Invocation};
use kubecred_sources::input;
use kubecred_sources::kube_context::{kubeconfig_files, kubectl_home, load_kubeconfig};
use serde::Deserialize;

use crate::exec_args::TokenEntry;
use crate::kubeconfig::entries::{has_rancher_id, proxied_cluster};
use crate::kubeconfig::record::{EntryChange, UndoRecord};

pub struct StaticToken {
    pub bearer: Bearer,
    pub file: PathBuf,
    /// `None` if the file does not show which server made the token.
    pub server: Option<Server>,
    /// A cluster that the token is used for.
    pub cluster: Option<String>,
    /// `None` for a token of the Rancher CLI or of the undo record.
    pub entry: Option<UserEntry>,
    /// Whether `convert` has moved the token from `file` to the undo record.
    pub is_converted: bool,
}

/// The kubeconfig user that has a token.
pub struct UserEntry {
    pub name: String,
    /// The contexts whose token `kubeconfig convert` can replace.
    pub convertible_contexts: Vec<String>,
    /// The `--kubeconfig` with which a command sees this entry, if it needs one.
    pub kubeconfig_flag: Option<PathBuf>,
}

#[derive(Default)]
pub struct StaticTokens {
    pub tokens: Vec<StaticToken>,
    /// Why some files could not be searched.
    pub errors: Vec<Error>,
    /// Each token's file and id, and the name of its user entry.
    seen: BTreeSet<(PathBuf, String, Option<String>)>,
}

impl StaticTokens {
    /// `merged` is the kubeconfig that was loaded with `flag`, the value of `--kubeconfig`.
    pub fn find(merged: Option<&Kubeconfig>, flag: Option<&Path>) -> Self {
        let (invocation, mut found) = (current_invocation(&[]), Self::default());
        if let Some(config) = merged {
            found.add_kubeconfig(config, flag);
        }
        if flag.is_none() {
            // A merged kubeconfig hides a user whose name an earlier file has taken.
            for file in usual_files(&invocation) {
                if merged.is_some_and(|config| config.files == [file.as_path()]) {
                    continue;
                }
                match load_kubeconfig(&invocation, Some(&file)) {
                    Ok(config) => found.add_kubeconfig(&config, Some(&file)),
                    Err(error) => found.errors.push(error),
                }
            }
            match UndoRecord::read_only() {
                Ok(record) => record.changes.iter().for_each(|change| found.add_converted(change)),
                Err(error) => found.errors.push(error),
            }
        }
        match rancher_cli_tokens(&invocation) {
            Ok(tokens) => {
                for CliToken { file, server, bearer, cluster } in tokens {
                    found.add(StaticToken {
                        bearer,
                        file,
                        server,
                        cluster,
                        entry: None,
                        is_converted: false,
                    });
                }
            }
            Err(error) => found.errors.push(error),
        }
        found
    }

    fn add_kubeconfig(&mut self, config: &Kubeconfig, flag: Option<&Path>) {
        let mut contexts_by_user = BTreeMap::<_, Vec<_>>::new();
        for context in config.contexts.keys().filter_map(|name| config.resolve(Some(name)).ok()) {
            contexts_by_user.entry(context.user.map(|user| &user.name)).or_default().push(context);
        }
        for user in config.users.values() {
            let contexts = contexts_by_user.remove(&Some(&user.name)).unwrap_or_default();
            self.add_user(user, &contexts, flag);
        }
    }

    fn add_user(&mut self, user: &User, contexts: &[Resolved<'_>], flag: Option<&Path>) {
        let (server, cluster) = contexts.iter().find_map(proxied_cluster).unzip();
        let embedded = user.token.as_ref().and_then(|text| Bearer::parse(text.expose()).ok());
        let in_file = user.token_file.as_ref().and_then(|path| {
            Bearer::parse(input::read_file(path, "the token file").ok()?.expose()).ok()
        });
        let can_convert = server.is_some() && user.token_file.is_none();
        for bearer in embedded.into_iter().chain(in_file) {
            if server.is_none() && !has_rancher_id(&bearer) {
                continue;
            }
            let convertible = contexts.iter().filter(|_| can_convert);
            let entry = UserEntry {
                name: user.name.clone(),
                convertible_contexts: convertible.map(|it| it.context.name.clone()).collect(),
                kubeconfig_flag: flag.map(Path::to_owned),
            };
            self.add(StaticToken {
                bearer,
                file: user.file.clone(),
                server: server.clone(),
                cluster: cluster.clone(),
                entry: Some(entry),
                is_converted: false,
            });
        }
    }

    /// `convert` does not revoke a token that it replaces, since others may have a copy.
    fn add_converted(&mut self, change: &EntryChange) {
        let token = change.old_token().filter(|_| !change.is_token_deleted);
        let Some(Ok(bearer)) = token.map(Bearer::parse) else { return };
        let arguments =
            Vec::<String>::deserialize(&change.after["exec"]["args"]).unwrap_or_default();
        let Some(exec) = TokenEntry::parse(&arguments) else { return };
        self.add(StaticToken {
            bearer,
            file: change.file.clone(),
            server: Some(exec.server),
            cluster: exec.cluster.map(str::to_owned),
            entry: None,
            is_converted: true,
        });
    }

    fn add(&mut self, token: StaticToken) {
        let user = token.entry.as_ref().map(|entry| entry.name.clone());
        if self.seen.insert((token.file.clone(), token.bearer.id().to_owned(), user)) {
            self.tokens.push(token);
        }
    }
}

/// The files in `KUBECONFIG`, and the default one, which programs without that variable use.
fn usual_files(invocation: &Invocation) -> BTreeSet<PathBuf> {
    let listed = kubeconfig_files(invocation, None).map(|list| list.paths().to_vec());
    let default = kubectl_home(invocation).map(|home| home.join(".kube").join("config"));
    listed.into_iter().flatten().chain(default).filter(|path| path.is_file()).collect()
}
