//! The kubeconfig context that `whoami` or `doctor` examines, used as kubectl would use it.

use std::path::PathBuf;

use kubecred_api::http::{HttpPool, Trust};
use kubecred_api::kubernetes::KubeClient;
use kubecred_kubeconfig::{Exec, Kubeconfig, Resolved};
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Credential, Error, Invocation, Result};
use kubecred_sources::Policy;
use kubecred_sources::kube_context::{
    Authentication, KubeContext, kubeconfig_error, load_kubeconfig,
};

use crate::exec_plugin::{ExecPlugin, RunMode, runs_kubecred};

#[derive(clap::Args)]
pub struct ContextFlags {
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig file [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

impl ContextFlags {
    /// Fails if none of the kubeconfig's files exists.
    pub fn load_kubeconfig(&self) -> Result<Kubeconfig> {
        let config = load_kubeconfig(&current_invocation(&[]), self.kubeconfig.as_deref())?;
        if let (true, Err(error)) = (config.files.is_empty(), config.resolve(None)) {
            let hint = "run `kubecred login HOST` to make one, or name one in KUBECONFIG";
            return Err(kubeconfig_error(error).hint(hint));
        }
        Ok(config)
    }
}

pub struct SelectedContext<'a> {
    /// The context's entries, as the kubeconfig has them.
    pub entries: Resolved<'a>,
    pub context: KubeContext,
    http: HttpPool,
}

impl<'a> SelectedContext<'a> {
    pub fn new(config: &'a Kubeconfig, name: Option<&str>) -> Result<Self> {
        let context = KubeContext::resolve(config, name, &current_invocation(&[]))?;
        let entries = config.resolve(name).map_err(kubeconfig_error)?;
        Ok(Self { entries, context, http: HttpPool::default() })
    }

    pub fn exec(&self) -> Option<&'a Exec> {
        self.entries.user?.exec.as_ref()
    }

    /// The invocation that the exec entry makes, if kubectl would run it and it runs kubecred.
    pub fn kubecred_invocation(&self) -> Option<&Invocation> {
        let Authentication::Exec(invocation) = &self.context.authentication else { return None };
        self.exec().is_some_and(runs_kubecred).then_some(invocation)
    }

    /// The credential in the kubeconfig, or the one that its exec plugin prints.
    pub fn credential(&self, mode: RunMode) -> Result<Credential> {
        match &self.context.authentication {
            Authentication::Static(credential) => Ok(credential.clone()),
            Authentication::Exec(invocation) => {
                let exec = self.exec().expect("`Authentication::Exec` comes from an exec entry");
                ExecPlugin::find(exec)?.credential(invocation, mode)
            }
        }
    }

    pub fn client(&self, credential: Credential) -> KubeClient {
        KubeClient::new(&self.http, self.context.cluster.clone(), credential)
    }

    /// Refuses the cluster entry's TLS settings if kubectl would, or if the policy forbids them.
    pub fn check_tls_settings(&self) -> Result<()> {
        let cluster = self.entries.cluster;
        if !cluster.insecure_skip_tls_verify {
            return Ok(());
        }
        if cluster.certificate_authority.is_none() {
            return Policy::load()?.check_trust(Some(Trust::Unverified.canonical()));
        }
        let (name, file, field) =
            (&cluster.name, cluster.file.display(), "`insecure-skip-tls-verify`");
        let message = format!("cluster {name} has a CA beside {field}, which kubectl refuses");
        Err(Error::permanent(message).hint(format!("remove {field} from it in {file}")))
    }
}
