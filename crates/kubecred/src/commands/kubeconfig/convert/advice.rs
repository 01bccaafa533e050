//! What is left to do after a conversion: log in, and delete the old tokens.

use std::collections::BTreeSet;

use kubecred_daemon::{file_problem, write_atomically};
use kubecred_kubeconfig::{Cluster, PemSource};
use kubecred_protocol::{Ask, Problem, Status};
use kubecred_sources::rancher::{DEFAULT_ACCOUNT, Server};
use kubecred_sources::shell_words;

use super::rancher::flag;
use crate::client::{self, RancherLogin};
use crate::output;

#[derive(Default)]
pub struct Advice(Vec<Needed>);

/// A login that converted entries rely on.
pub struct Needed {
    login: RancherLogin,
    /// The first such entry's arguments.
    arguments: Vec<String>,
    /// A cluster entry for Rancher's own address, which tells what to trust.
    cluster: Option<Cluster>,
    pub old_tokens: BTreeSet<String>,
}

impl Advice {
    pub fn about(
        &mut self,
        server: &Server,
        arguments: &[String],
        cluster: Option<&Cluster>,
    ) -> &mut Needed {
        let account = flag(arguments, "account").unwrap_or(DEFAULT_ACCOUNT);
        let is_it = |it: &Needed| it.login.server == *server && it.login.account == account;
        let index = self.0.iter().position(is_it).unwrap_or_else(|| {
            self.0.push(Needed {
                login: RancherLogin::new(server.clone(), account),
                arguments: arguments.to_vec(),
                cluster: cluster.cloned(),
                old_tokens: BTreeSet::new(),
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    pub fn give(&self) -> Result<(), Problem> {
        // The kubeconfig is saved, so a daemon that cannot say counts as no login.
        let status = self.0.first().and_then(|_| client::ask::<Status>(Ask::Status).ok());
        for needed in &self.0 {
            let login = &needed.login;
            let is_logged_in = status.as_ref().is_some_and(|it| login.find(it).is_some());
            if !is_logged_in && !login.is_jobs().unwrap_or(false) {
                output::note(&format!("Next, log in to {}:", login.server));
                output::note(&format!("  kubecred login {}", shell_words(&needed.login_words()?)));
            }
            if !needed.old_tokens.is_empty() {
                let mut words = vec![format!("--server={}", login.server)];
                words.extend(needed.account_flag());
                words.extend(needed.old_tokens.iter().cloned());
                output::note(&format!(
                    "Rancher still has {} from this kubeconfig. Unless in use elsewhere, delete with:",
                    output::count(needed.old_tokens.len(), "token")
                ));
                output::note(&format!("  kubecred tokens delete {}", shell_words(&words)));
            }
        }
        Ok(())
    }
}

impl Needed {
    fn account_flag(&self) -> Option<String> {
        (self.login.account != DEFAULT_ACCOUNT).then(|| format!("--account={}", self.login.account))
    }

    fn login_words(&self) -> Result<Vec<String>, Problem> {
        let mut words = vec![self.login.server.to_string()];
        words.extend(self.account_flag());
        words.extend(
            flag(&self.arguments, "auth-provider").map(|it| format!("--auth-provider={it}")),
        );
        words.extend(self.trust_words()?);
        Ok(words)
    }

    /// An entry with trust flags can use only a login made with the same.
    fn trust_words(&self) -> Result<Vec<String>, Problem> {
        let cluster = self.cluster.as_ref();
        let skips = |word: &String| word == "--skip-verify" || word == "--skip-verify=true";
        let named = flag(&self.arguments, "cacerts").or(flag(&self.arguments, "cacert"));
        let file = match (named, cluster.and_then(|it| it.certificate_authority.as_ref())) {
            _ if self.arguments.iter().any(skips) => return Ok(vec!["--skip-verify".into()]),
            (Some(file), _) => file.into(),
            (None, Some(PemSource::File(file))) => file.clone(),
            (None, Some(PemSource::Data(pem))) => {
                let host = self.login.server.as_str().replace([':', '[', ']'], "_");
                let file = client::prepared_places()?.store().join(format!("ca-{host}.pem"));
                write_atomically(&file, pem).map_err(|it| file_problem("write", &file, &it))?;
                file
            }
            (None, None) => {
                let skips = cluster.is_some_and(|it| it.insecure_skip_tls_verify);
                return Ok(skips.then(|| "--skip-verify".into()).into_iter().collect());
            }
        };
        Ok(vec!["--cacerts".into(), file.display().to_string()])
    }
}
