//! One look at a cluster's keys, and at the tokens that they signed.

use std::collections::BTreeSet;

use kubecred_protocol::{Ask, Call, Details, Label, LoginState, Moment, Problem, Status};
use kubecred_sources::service_account::{
    Api, Authority, Claims, EARLIER_KEY, KEY, LegacySecret, Minted, NAME, Name, Place, READ_FROM,
    Request,
};

use super::history::History;
use super::phase::Keys;
use crate::{block_on, client};

/// Which cluster to look at, and how.
#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    place: Place,
    /// Whose token to make, and discard, to see the signer [default: one that you may make]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<Name>,
    /// Look only at this namespace's Secrets
    #[arg(short, long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    namespace: Option<String>,
}

pub struct Survey {
    pub api: Api,
    pub server: String,
    pub keys: Keys,
    pub held: Vec<Held>,
    /// `None` if they were not listed.
    pub secrets: Option<Vec<LegacySecret>>,
    /// The listed Secrets that have no token.
    pub empty: Vec<Name>,
    /// The only one whose Secrets were listed.
    pub namespace: Option<String>,
}

/// One of our leases or logins.
pub struct Held {
    pub label: Label,
    pub id: String,
    pub key: Option<String>,
    /// `None` for a login.
    pub last_used: Option<Moment>,
    /// `None` for a token that kubecred made.
    pub read_from: Option<String>,
    earlier_key: Option<String>,
}

impl Survey {
    pub fn remark_on_empty(&self) -> Option<String> {
        let names: Vec<_> = self.empty.iter().map(Name::to_string).collect();
        (!names.is_empty()).then(|| {
            format!(
                "Legacy Secrets with no token: {}. Check that kube-controller-manager runs.",
                names.join(", ")
            )
        })
    }
}

/// The words that say where Secrets were looked for, if not everywhere.
pub fn within(namespace: Option<&str>) -> String {
    namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default()
}

impl Target {
    pub fn survey(&self, with_secrets: bool, named_old: Option<String>) -> Result<Survey, Problem> {
        // A foreign plugin behind the context is keyed as it is for `service-account`.
        let access = self.place.access(&Call::here(&[NAME.to_owned()]))?;
        let api = access.with(match &access.authority {
            Authority::Fixed(credential) => credential.clone()?,
            Authority::Parent(call) => client::credential(call)?,
        });
        let (server, mut held) = (access.server(), held(client::ask(Ask::Status)?));
        let (signer, accepted, mut secrets) = block_on(async {
            if let Some(namespace) = &self.namespace {
                api.require_namespace(namespace).await?;
            }
            let fresh = self.fresh_token(&api, &server, &held).await?;
            let signer = fresh.claims.key.ok_or_else(|| {
                Problem::lasting("this cluster's tokens do not name their signing key")
            })?;
            // By default only service accounts may read the key set.
            let accepted = match api.accepted_keys().await? {
                None => api.as_bearer(&fresh.token, "a new token".into()).accepted_keys().await?,
                accepted => accepted,
            };
            let secrets =
                if with_secrets { api.secrets(self.namespace.as_deref()).await? } else { None };
            Ok((signer, accepted, secrets))
        })?;
        let empty = secrets.iter().flatten().filter(|secret| secret.token.is_none());
        let empty = empty.map(|secret| secret.name.clone()).collect();
        if let Some(secrets) = &mut secrets {
            secrets.retain(|secret| secret.token.is_some() && !secret.is_invalidated);
        }
        // A cluster may have several addresses, but its keys are its own, even once removed.
        let earlier = History::load(&server);
        let is_its_key = |key: &String| {
            *key == signer || accepted.iter().flatten().chain(earlier.keys()).any(|it| it == key)
        };
        held.retain(|it| it.label.server == server || it.key.as_ref().is_some_and(is_its_key));
        let of_ours = held.iter().flat_map(|it| [&it.key, &it.earlier_key]);
        let of_secrets = secrets.iter().flatten().map(|secret| &secret.claims.key);
        let mut signers: BTreeSet<_> = of_ours.chain(of_secrets).flatten().cloned().collect();
        signers.insert(signer.clone());
        let history = History::update(&server, accepted.as_deref(), signers);
        let keys = Keys { signer, accepted, history, named_old };
        keys.require_known_old()?;
        Ok(Survey { api, server, keys, held, secrets, empty, namespace: self.namespace.clone() })
    }

    async fn fresh_token(&self, api: &Api, server: &str, held: &[Held]) -> Result<Minted, Problem> {
        if let Some(account) = &self.service_account {
            return api.mint(&Request::plain(account.clone())).await;
        }
        let own = api.credential.token.as_ref().and_then(|token| Claims::of(token).account);
        let usual = Name::new(self.namespace.as_deref().unwrap_or("default"), "default");
        let leased = held.iter().filter(|it| it.label.server == server);
        let leased = leased.filter_map(|it| it.label.account.parse().ok());
        let (mut tried, mut first) = (Vec::new(), None);
        for account in own.into_iter().chain(usual).chain(leased) {
            if tried.contains(&account) {
                continue;
            }
            tried.push(account.clone());
            match api.mint(&Request::plain(account)).await {
                Err(problem) if !problem.is_passing() => first = first.or(Some(problem)),
                result => return result,
            }
        }
        let problem = first.unwrap_or_else(|| Problem::lasting("there is no account to try"));
        Err(problem.context("cannot see which key signs").hint(
            "only a new token shows that: use a --context and --service-account that can make one",
        ))
    }
}

fn held(status: Status) -> Vec<Held> {
    let one = |label, id, mut details: Details, last_used| Held {
        label,
        id,
        key: details.remove(KEY),
        earlier_key: details.remove(EARLIER_KEY),
        read_from: details.remove(READ_FROM),
        last_used,
    };
    let logins = status.logins.into_iter().filter(|login| login.state == LoginState::Active);
    let logins = logins.map(|it| one(it.label, it.id.unwrap_or_default(), it.details, None));
    let leases = status.leases.into_iter();
    let leases = leases.map(|it| one(it.label, it.id, it.details, Some(it.last_used)));
    logins.chain(leases).filter(|it| it.label.source == NAME).collect()
}

fn parse_namespace(text: &str) -> Result<String, String> {
    let name = Name::new(text.trim(), "default");
    name.map(|it| it.namespace).ok_or_else(|| "use lower-case letters, digits and `-`".into())
}
