//! The flags of `kubecred service-account`, and the credential request that they make.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::ArgGroup;
use kubecred_api::http::Trust;
use kubecred_api::kubernetes::{
    BoundObjectReference, ClusterEndpoint, NamespacedName, TokenClaims, TokenSpec,
};
use kubecred_protocol::{Error, ExecInfo, Key, KeyBuilder, Label, Result, variables};

use super::bound::BoundTokenIssuer;
use super::cluster_flags::ClusterFlags;
use super::cluster_user::{ClusterUser, UserCredential, read_token_file};
use super::existing_token::{FileTokenIssuer, SecretTokenIssuer};
use super::kubeconfig_cache::KubeconfigCache;
use super::labels::{NAME, secret_scope};
use super::login::ServiceAccountLogins;
use crate::kube_context::cluster_endpoint;
use crate::{
    CheckLease, CommonFlags, CredentialRequest, Feature, IssueLease, IssueMethod, LoginMethod,
    ParseContext, Policy, to_json,
};

/// The default lifetime of a lease whose token is read from a Secret or a file.
const EXISTING_TOKEN_TTL: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
#[command(next_display_order = 0, group = ArgGroup::new("what").args(["account", "secret", "token_file"]).required(true).multiple(true))]
pub struct Arguments {
    /// The service account to make tokens for
    #[arg(value_name = "NAMESPACE/NAME")]
    account: Option<NamespacedName>,
    /// The token's audience; may be repeated [default: the API server]
    #[arg(long, value_name = "AUDIENCE", requires = "account", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    audience: Vec<String>,
    /// Bind the token to an object of this kind: deleting the object revokes the token
    #[arg(long, value_name = "KIND", value_enum, ignore_case = true, requires_all = ["account", "bound_object_name"])]
    bound_object_kind: Option<ObjectKind>,
    /// The name of that object
    #[arg(long, value_name = "NAME", requires = "bound_object_kind")]
    bound_object_name: Option<String>,
    /// The uid that the object must have
    #[arg(long, value_name = "UID", requires = "bound_object_kind")]
    bound_object_uid: Option<String>,
    /// Print this legacy Secret's token; with an account, use it to request that account's bound tokens
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with = "token_file")]
    secret: Option<String>,
    /// Print the token in this file; with an account, use it to request that account's bound tokens
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    cluster_flags: ClusterFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum ObjectKind {
    Pod,
    Secret,
    Node,
}

impl ObjectKind {
    /// The Kubernetes `kind`. It is part of stored keys and labels.
    fn name(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Secret => "Secret",
            Self::Node => "Node",
        }
    }
}

/// Turns one invocation's arguments into a request.
pub struct RequestParser<'a> {
    pub arguments: Arguments,
    pub context: &'a ParseContext<'a>,
    pub kubeconfigs: &'a KubeconfigCache,
    pub logins: &'a ServiceAccountLogins,
}

impl RequestParser<'_> {
    pub fn parse(&self, flags: &CommonFlags) -> Result<CredentialRequest> {
        let ttl = flags.requested_ttl()?;
        let is_ttl_chosen = flags.ttl.is_some() || flags.min_ttl.is_some();
        let ttl_for_read_token = if is_ttl_chosen { ttl } else { EXISTING_TOKEN_TTL };
        match (&self.arguments.account, self.secret_name()?, &self.arguments.token_file) {
            (Some(account), secret, _) => self.bound_token(self.token_spec(account, ttl), secret),
            (None, Some(name), _) => self.secret_token(name, ttl_for_read_token),
            (None, None, Some(path)) => self.file_token(path, ttl_for_read_token),
            (None, None, None) => Err(Error::permanent("name an account, a Secret or a file")),
        }
    }

    fn bound_token(
        &self,
        spec: TokenSpec,
        starting_secret: Option<NamespacedName>,
    ) -> Result<CredentialRequest> {
        let user = self.user()?;
        let account = spec.account.to_string();
        let login_key = Key::builder("service-account login")
            .part(user.key().0)
            .part(&account)
            .optional_part(starting_secret.as_ref().map(ToString::to_string))
            .finish();
        let renews_itself = (starting_secret.is_some() || user.is_account(&spec.account))
            && Policy::load()?.forbidding_file(Feature::RollingLogin).is_none();
        let key = Key::builder("service-account lease")
            .part(login_key.0)
            .part([u8::from(renews_itself)])
            .part(to_json(&(&spec.audiences, &spec.bound_object, spec.ttl.as_secs())).expose());
        let key = if renews_itself { key } else { user.add_credential_to(key)? };
        let label = label(user.cluster.address(), account, self.scope(&spec));
        let logins = self.logins.clone();
        let bound = Arc::new(BoundTokenIssuer { user, starting_secret, spec, logins });
        let mut request = request_with_checker(&bound.user, key, label, &bound);
        if renews_itself {
            request = request.with_login(login_key, LoginMethod::Unattended(bound));
        }
        Ok(request)
    }

    fn secret_token(&self, name: NamespacedName, ttl: Duration) -> Result<CredentialRequest> {
        let user = self.user()?;
        let key = Key::builder("service-account secret").part(user.key().0).part(name.to_string());
        let key = user.add_credential_to(key)?.part(ttl.as_secs().to_le_bytes());
        let label = label(user.cluster.address(), "(legacy)".into(), secret_scope(&name));
        let secret = Arc::new(SecretTokenIssuer { user, name, ttl });
        Ok(request_with_checker(&secret.user, key, label, &secret).memory_only())
    }

    fn file_token(&self, path: &Path, ttl: Duration) -> Result<CredentialRequest> {
        let path = self.context.invocation.path(path);
        let token = read_token_file(&path)?;
        let cluster = self.named_cluster()?;
        let server = cluster.as_ref().map_or("(file)", ClusterEndpoint::address);
        let account =
            TokenClaims::parse(&token).account.map_or("(file)".into(), |name| name.to_string());
        let key = Key::builder("service-account file").part(server).part(token.expose());
        let key = key.part(ttl.as_secs().to_le_bytes()).finish();
        let label = label(server, account, path.display().to_string());
        let issuer = Arc::new(FileTokenIssuer { path, token, ttl });
        Ok(CredentialRequest::new(key, label, IssueMethod::InDaemon(issuer)).memory_only())
    }

    fn token_spec(&self, account: &NamespacedName, ttl: Duration) -> TokenSpec {
        let mut audiences = self.arguments.audience.clone();
        audiences.sort();
        audiences.dedup();
        let bound_object = self.arguments.bound_object_kind.map(|kind| BoundObjectReference {
            api_version: Some("v1".into()),
            kind: Some(kind.name().into()),
            name: self.arguments.bound_object_name.clone(),
            uid: self.arguments.bound_object_uid.clone(),
        });
        TokenSpec { account: account.clone(), audiences, bound_object, ttl }
    }

    /// The label's scope: the audiences, then the bound object.
    fn scope(&self, spec: &TokenSpec) -> String {
        let Arguments { bound_object_kind: kind, bound_object_name: name, .. } = &self.arguments;
        let object = kind.zip(name.as_ref()).map(|(kind, name)| format!("{}/{name}", kind.name()));
        spec.audiences.iter().cloned().chain(object).collect::<Vec<_>>().join(",")
    }

    fn user(&self) -> Result<ClusterUser> {
        let flags = &self.arguments.cluster_flags;
        let invocation = self.context.invocation;
        let Some(path) = &self.arguments.token_file else {
            return flags.user(self.context, self.kubeconfigs);
        };
        let default_cluster = || flags.cluster(invocation, self.kubeconfigs);
        let cluster = self.named_cluster()?.map_or_else(default_cluster, Ok)?;
        Ok(ClusterUser::from_token_file(cluster, &invocation.path(path)))
    }

    /// The cluster that the flags name, or else the one in `KUBERNETES_EXEC_INFO`.
    fn named_cluster(&self) -> Result<Option<ClusterEndpoint>> {
        let flags = &self.arguments.cluster_flags;
        let invocation = self.context.invocation;
        if flags.is_any_set() {
            return flags.cluster(invocation, self.kubeconfigs).map(Some);
        }
        let exec_info = ExecInfo::parse(invocation.variable(variables::EXEC_INFO))?;
        exec_info.cluster().map(|cluster| cluster_endpoint(cluster, invocation)).transpose()
    }

    /// The value of `--secret`. Its namespace defaults to the account's.
    fn secret_name(&self) -> Result<Option<NamespacedName>> {
        let Some(text) = &self.arguments.secret else { return Ok(None) };
        let account = self.arguments.account.as_ref();
        let name = account.and_then(|account| NamespacedName::new(&account.namespace, text.trim()));
        let name = name.map_or_else(|| text.parse(), Ok);
        name.map(Some).map_err(|fix| Error::permanent("--secret does not name a Secret").hint(fix))
    }
}

/// A request whose lease is issued and checked with this user's credential.
fn request_with_checker(
    user: &ClusterUser,
    key: KeyBuilder,
    label: Label,
    issuer: &Arc<impl IssueLease + CheckLease + 'static>,
) -> CredentialRequest {
    let method = IssueMethod::InDaemon(issuer.clone());
    let mut request = CredentialRequest::new(key.finish(), label, method);
    request.caller.network = user.cluster.connection.network.clone();
    request.has_unverified_cluster = user.cluster.connection.trust == Trust::Unverified;
    request.key_derived_from_password = user.key_derived_from_password;
    if let UserCredential::Parent(parent) = &user.credential {
        request.parent = Some(Box::new(parent.clone()));
    }
    request.with_checker(issuer.clone())
}

fn label(server: &str, account: String, scope: String) -> Label {
    Label { source: NAME.into(), server: server.into(), account, scope }
}
