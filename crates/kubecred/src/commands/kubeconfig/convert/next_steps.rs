//! The commands to suggest after a conversion: log in, and delete the old tokens at Rancher.

use std::collections::BTreeSet;

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::{Cluster, PemSource};
use kubecred_os::write_atomically;
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Result, file_error};
use kubecred_sources::kube_context::kubeconfig_files;
use kubecred_sources::{DEFAULT_ACCOUNT, shell_words};

use crate::client::{self, RancherAccount};
use crate::exec_args::flag;
use crate::kubeconfig::entries::account_flag;
use crate::output;

#[derive(Default)]
pub struct NextSteps(Vec<RequiredLogin>);

/// A login that converted entries need.
struct RequiredLogin {
    login: RancherAccount,
    /// The `args` of the first exec entry that needs the login.
    arguments: Vec<String>,
    /// A cluster entry at Rancher's address. Its TLS settings are suggested for the login.
    cluster: Option<Cluster>,
    /// The ids of the embedded tokens that the login replaces.
    old_tokens: BTreeSet<String>,
}

impl NextSteps {
    /// Notes that an exec entry with these arguments needs a login to `server`.
    pub fn add(
        &mut self,
        server: &Server,
        arguments: Vec<String>,
        cluster: Option<Cluster>,
        old_token: Option<&str>,
    ) {
        let account = flag(&arguments, "account").unwrap_or(DEFAULT_ACCOUNT);
        let login = RancherAccount::new(server.clone(), account);
        let old_tokens: BTreeSet<_> = old_token.map(str::to_owned).into_iter().collect();
        let is_same = |other: &RancherAccount| other.server == *server && other.account == account;
        match self.0.iter_mut().find(|required| is_same(&required.login)) {
            Some(required) => required.old_tokens.extend(old_tokens),
            None => self.0.push(RequiredLogin { login, arguments, cluster, old_tokens }),
        }
    }

    pub fn print(&self) -> Result<()> {
        // The conversion has succeeded, so a daemon's error only means that a login is suggested.
        let status = self.0.first().and_then(|_| client::send(GetStatus).ok());
        for required @ RequiredLogin { login, old_tokens, .. } in &self.0 {
            let is_logged_in = status.as_ref().is_some_and(|it| login.find_in(it).is_some());
            if !is_logged_in && !login.is_from_job().unwrap_or(false) {
                let condition = required.proxy_condition().unwrap_or_default();
                output::message(&format!("Next, log in to {}{condition}:", login.server));
                output::message(&format!("  kubecred login {}", required.login_arguments()?));
            }
            if !old_tokens.is_empty() {
                let mut words = vec![format!("--server={}", login.server)];
                words.extend(account_flag(&login.account).into_iter().chain(old_tokens.clone()));
                let count = output::count(old_tokens.len(), "token");
                let found = format!("Rancher still has {count} from this kubeconfig.");
                output::message(&format!("{found} Unless in use elsewhere, delete with:"));
                output::message(&format!("  kubecred tokens delete {}", shell_words(&words)));
            }
        }
        Ok(())
    }
}

impl RequiredLogin {
    /// Advice to set `KUBECONFIG`, if the login needs a `proxy-url` from a file that it would not
    /// otherwise read.
    fn proxy_condition(&self) -> Option<String> {
        let file = &self.cluster.as_ref().filter(|cluster| cluster.proxy_url.is_some())?.file;
        let usual = kubeconfig_files(&current_invocation(&[]), None);
        let is_read = usual.is_ok_and(|files| files.paths().contains(file));
        (!is_read).then(|| format!(", with KUBECONFIG set to {} for its proxy-url", file.display()))
    }

    fn login_arguments(&self) -> Result<String> {
        let mut words = vec![self.login.server.to_string()];
        words.extend(account_flag(&self.login.account));
        let provider = flag(&self.arguments, "auth-provider");
        words.extend(provider.map(|provider| format!("--auth-provider={provider}")));
        words.extend(self.tls_flags()?);
        Ok(shell_words(&words))
    }

    /// The exec entry's TLS flags win over the cluster's settings, because an entry with such flags
    /// can use only a login that was made with the same flags.
    fn tls_flags(&self) -> Result<Vec<String>> {
        if self.arguments.iter().any(|it| it == "--skip-verify" || it == "--skip-verify=true") {
            return Ok(vec!["--skip-verify".into()]);
        }
        let ca_flag = flag(&self.arguments, "cacerts").or(flag(&self.arguments, "cacert"));
        let cluster = self.cluster.as_ref();
        let ca_file = match (ca_flag, cluster.and_then(|it| it.certificate_authority.as_ref())) {
            (Some(file), _) => file.into(),
            (None, Some(PemSource::File(file))) => file.clone(),
            (None, Some(PemSource::Data(pem))) => {
                let host = self.login.server.as_str().replace([':', '[', ']'], "_");
                let file = client::prepared_paths()?.store().join(format!("ca-{host}.pem"));
                write_atomically(&file, pem).map_err(|error| file_error("write", &file, &error))?;
                file
            }
            (None, None) => {
                let is_insecure = cluster.is_some_and(|it| it.insecure_skip_tls_verify);
                return Ok(is_insecure.then(|| "--skip-verify".into()).into_iter().collect());
            }
        };
        Ok(vec!["--cacerts".into(), ca_file.display().to_string()])
    }
}
