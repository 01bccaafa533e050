//! The flags of `service-account`, and the order that they make.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, FromArgMatches};
use k8s_openapi::api::authentication::v1::BoundObjectReference;
use kubecred_protocol::{Basis, Call, ExecInfo, Key, Label, Problem, variables};

use super::access::{read_token, server_of};
use super::bound::Bound;
use super::unchanged::{FromFile, FromSecret};
use super::{Access, Authority, Claims, NAME, Name, Place, Request, secret_scope};
use crate::{ClusterApi, LifeArguments, Order, Policy, Work};

/// How long a token that kubecred did not make is vouched for, unless the caller says.
const UNCHANGED_LIFE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
#[command(group = ArgGroup::new("what").args(["account", "secret", "token_file"]).required(true).multiple(true))]
pub struct Arguments {
    /// The account to make tokens for
    #[arg(value_name = "NAMESPACE/NAME")]
    account: Option<Name>,
    #[command(flatten)]
    place: Place,
    /// Who the token is for; may be repeated [default: the API server]
    #[arg(long, value_name = "AUDIENCE", requires = "account", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    audience: Vec<String>,
    /// Let the token die with an object of this kind
    #[arg(long, value_name = "KIND", value_enum, ignore_case = true, requires_all = ["account", "bound_object_name"])]
    bound_object_kind: Option<ObjectKind>,
    /// The name of that object
    #[arg(long, value_name = "NAME", requires = "bound_object_kind")]
    bound_object_name: Option<String>,
    /// The uid that the object must have
    #[arg(long, value_name = "UID", requires = "bound_object_kind")]
    bound_object_uid: Option<String>,
    /// Serve this legacy Secret's token; with an account, start from it and go on with bound tokens
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with = "token_file")]
    secret: Option<String>,
    /// Serve the token in this file; with an account, make that account's tokens with it
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum ObjectKind {
    Pod,
    Secret,
    Node,
}

/// The particulars of a service-account order.
pub enum Wanted {
    Bound(Box<Bound>),
    Secret(Box<FromSecret>),
    File(FromFile),
}

impl Arguments {
    pub fn order(matches: &clap::ArgMatches, call: &Call) -> Result<Order, Problem> {
        let arguments =
            Self::from_arg_matches(matches).map_err(|it| Problem::lasting(it.to_string()))?;
        let ttl = LifeArguments::ttl_of(matches)?;
        let is_chosen = matches.contains_id("ttl") || matches.contains_id("min_ttl");
        let life = if is_chosen { ttl } else { UNCHANGED_LIFE };
        match (&arguments.account, arguments.secret()?, &arguments.token_file) {
            (Some(account), secret, _) => arguments.bound(account, secret, ttl, call),
            (None, Some(name), _) => arguments.of_secret(name, life, call),
            (None, None, Some(path)) => arguments.of_file(&call.path(path), life, call),
            (None, None, None) => Err(Problem::lasting("name an account, a Secret or a file")),
        }
    }

    fn bound(
        &self,
        account: &Name,
        secret: Option<Name>,
        life: Duration,
        call: &Call,
    ) -> Result<Order, Problem> {
        let access = match &self.token_file {
            Some(path) => {
                let cluster =
                    self.named_cluster(call)?.map_or_else(|| self.place.cluster(call), Ok);
                Access::by_file(cluster?, &call.path(path))
            }
            None => self.place.access(call)?,
        };
        let mut audiences = self.audience.clone();
        audiences.sort();
        audiences.dedup();
        let object = self.bound_object_kind.map(|kind| BoundObjectReference {
            api_version: Some("v1".into()),
            kind: Some(format!("{kind:?}")),
            name: self.bound_object_name.clone(),
            uid: self.bound_object_uid.clone(),
        });
        let login = Key::of("service-account login").and(access.key().0).and(account.to_string());
        let login = login.and_maybe(secret.as_ref().map(Name::to_string)).finish();
        let renews_itself =
            (secret.is_some() || is_own(&access, account)) && Policy::load()?.rolling;
        let mut key = Key::of("service-account lease").and(login.0).and([u8::from(renews_itself)]);
        key = key.and(Work::hold(&(&audiences, &object, life.as_secs())).expose());
        if let (false, Authority::Fixed(credential)) = (renews_itself, &access.authority) {
            // Whoever the file names now, and not whoever it named before, must have the right.
            key = key.and(Work::hold(credential.as_ref().map_err(Clone::clone)?).expose());
        }
        let bound_to = self.bound_object_kind.zip(self.bound_object_name.as_ref());
        let scope = audiences.iter().cloned();
        let scope: Vec<_> =
            scope.chain(bound_to.map(|(kind, it)| format!("{kind:?}/{it}"))).collect();
        let label = label(access.server(), account.to_string(), scope.join(","));
        let request = Request { account: account.clone(), audiences, object, life };
        let (parent, guessable) = (parent_of(&access), access.guessable);
        let wanted = Wanted::Bound(Box::new(Bound { access, secret, request }));
        let mut order = Order::new(key.finish(), label, wanted);
        order.basis = if renews_itself { Basis::Supplied(login) } else { Basis::Nothing };
        (order.parent, order.guessable) = (parent, guessable);
        Ok(order)
    }

    fn of_secret(&self, name: Name, life: Duration, call: &Call) -> Result<Order, Problem> {
        let access = self.place.access(call)?;
        let mut key = Key::of("service-account secret").and(access.key().0).and(name.to_string());
        if let Authority::Fixed(credential) = &access.authority {
            key = key.and(Work::hold(credential.as_ref().map_err(Clone::clone)?).expose());
        }
        let label = label(access.server(), "(legacy)".into(), secret_scope(&name));
        let (parent, guessable) = (parent_of(&access), access.guessable);
        let wanted = Wanted::Secret(Box::new(FromSecret { access, name, life }));
        let mut order = Order::new(key.and(life.as_secs().to_le_bytes()).finish(), label, wanted);
        (order.parent, order.guessable) = (parent, guessable);
        Ok(order)
    }

    fn of_file(&self, path: &Path, life: Duration, call: &Call) -> Result<Order, Problem> {
        let token = read_token(path)?;
        let server = self.named_cluster(call)?.as_ref().map_or("(file)".into(), server_of);
        let account = Claims::of(&token).account.map_or("(file)".into(), |it| it.to_string());
        let key = Key::of("service-account file").and(&server).and(token.expose());
        let label = label(server, account, path.display().to_string());
        let wanted = Wanted::File(FromFile { path: path.into(), token, life });
        let mut order = Order::new(key.and(life.as_secs().to_le_bytes()).finish(), label, wanted);
        order.checkable = false;
        Ok(order)
    }

    /// The cluster of a token file, if the flags or the client say.
    fn named_cluster(&self, call: &Call) -> Result<Option<ClusterApi>, Problem> {
        if self.place.is_given() {
            return self.place.cluster(call).map(Some);
        }
        let request = ExecInfo::parse(call.variable(variables::EXEC_INFO))?;
        request.cluster().map(|cluster| ClusterApi::new(cluster, call)).transpose()
    }

    fn secret(&self) -> Result<Option<Name>, Problem> {
        let Some(text) = &self.secret else { return Ok(None) };
        let beside = self.account.as_ref().and_then(|it| Name::new(&it.namespace, text.trim()));
        let name = beside.map_or_else(|| text.parse(), Ok);
        name.map(Some).map_err(|how| Problem::lasting("--secret does not name a Secret").hint(how))
    }
}

/// Whether the account asks for its own tokens. A starting token's file may be gone by now.
fn is_own(access: &Access, account: &Name) -> bool {
    match &access.authority {
        Authority::Fixed(Ok(credential)) if access.cluster.headers.is_empty() => {
            let claims = credential.token.as_ref().map(Claims::of);
            claims.is_some_and(|claims| claims.account.as_ref() == Some(account))
        }
        Authority::Fixed(Err(_)) => true,
        _ => false,
    }
}

fn parent_of(access: &Access) -> Option<Call> {
    match &access.authority {
        Authority::Parent(call) => Some(call.clone()),
        Authority::Fixed(_) => None,
    }
}

fn label(server: String, account: String, scope: String) -> Label {
    Label { source: NAME.into(), server, account, scope }
}
