//! Asking Rancher which static tokens still work, and saying how to end each.

use std::collections::BTreeMap;
use std::time::Duration;

use kubecred_api::http::{ConnectionConfig, HttpPool};
use kubecred_api::rancher::{RancherClient, TokenKind, TokenRecord};
use kubecred_plugin::current_invocation;
use kubecred_protocol::{Error, ErrorKind, LoginState, LoginStatus, Result};
use kubecred_sources::rancher::login::{ProxyUrlCache, caller_settings};
use kubecred_sources::rancher::{self, GetTrust, LOCAL_CLUSTER, ListTokens};
use kubecred_sources::{DEFAULT_ACCOUNT, JOB_ACCOUNT, network_config, shell_words};

use super::static_tokens::{StaticToken, UserEntry};
use crate::client::RancherAccount;
use crate::kubeconfig::entries::account_flag;
use crate::output;
use crate::rancher_contexts::login_arguments;
use crate::runtime::block_on;

/// An exported token of kubecred's own counts as static if it lasts longer than this.
const LONGEST_SHORT_LIFETIME: Duration = Duration::from_hours(24);

/// A person's login, and the tokens of its user by id.
struct Owner {
    account: RancherAccount,
    login_id: String,
    tokens: BTreeMap<String, TokenRecord>,
}

/// A warning for each token, unless Rancher says that it no longer works.
pub fn warnings(tokens: &[StaticToken], logins: &[LoginStatus]) -> Vec<Error> {
    let may_own = |account: &RancherAccount| {
        tokens.iter().any(|token| token.server.as_ref().is_none_or(|it| *it == account.server))
    };
    let accounts = logins.iter().filter_map(active_account).filter(may_own);
    let owners: Vec<_> = accounts.filter_map(|account| Owner::fetch(account).ok()).collect();
    tokens.iter().filter_map(|token| warning(token, &owners)).collect()
}

fn active_account(LoginStatus { label, state, .. }: &LoginStatus) -> Option<RancherAccount> {
    let is_persons = label.source == rancher::NAME && label.account != JOB_ACCOUNT;
    if !is_persons || *state != LoginState::Active {
        return None;
    }
    Some(RancherAccount::new(label.server.parse().ok()?, &label.account))
}

fn warning(token: &StaticToken, owners: &[Owner]) -> Option<Error> {
    let id = token.bearer.id();
    let place = match &token.entry {
        Some(entry) => format!("user {} in {}", entry.name, token.file.display()),
        None if token.is_converted => format!("the undo record of {}", token.file.display()),
        None => token.file.display().to_string(),
    };
    let found = format!("{place} has the static Rancher token {id}");
    let at_server =
        |owner: &&Owner| token.server.as_ref().is_none_or(|it| *it == owner.account.server);
    let mut owners = owners.iter().filter(at_server);
    if let Some((owner, record)) = owners.clone().find_map(|it| Some((it, it.tokens.get(id)?))) {
        let is_short_lived = record.kind == TokenKind::KubecredLease
            && record.ttl.is_some_and(|ttl| ttl <= LONGEST_SHORT_LIFETIME);
        if !record.is_live() || is_short_lived {
            return None;
        }
        let life = record.expires().map_or("never expires".into(), |expiry| {
            format!("expires {}", output::relative(output::to_timestamp(expiry)))
        });
        return Some(Error::permanent(format!("{found}, which {life}")).hint(owner.fix(token)));
    }
    let Some(server) = &token.server else {
        let (found, fix) = (format!("{found}, for an unknown server"), removal(token));
        return Some(Error::permanent(found).hint(format!("delete it in that Rancher; {fix}")));
    };
    let Some(owner) = owners.next() else {
        let account = RancherAccount::new(server.clone(), DEFAULT_ACCOUNT);
        let steps = [vec![login_command(&account)], ending_commands(token, &account)].concat();
        return Some(Error::permanent(found).hint(in_order(&steps)));
    };
    let doubt = match owner.try_token(token) {
        Ok(()) => "which is another user's".to_owned(),
        Err(error) if error.kind == ErrorKind::LoginEnded => return None,
        Err(error) => format!("and Rancher could not say whether it works: {error}"),
    };
    let delete = delete_command(token, &RancherAccount::new(server.clone(), DEFAULT_ACCOUNT));
    Some(
        Error::permanent(format!("{found}, {doubt}"))
            .hint(format!("have its owner run `{delete}`")),
    )
}

impl Owner {
    fn fetch(account: RancherAccount) -> Result<Self> {
        let list = account.query(ListTokens)?;
        // The ext API shows an administrator everyone's tokens.
        let login = list.tokens.iter().find(|token| token.id == list.login_id);
        let user = login.map(|token| token.user.clone());
        let own =
            list.tokens.into_iter().filter(|it| !it.is_ext() || Some(&it.user) == user.as_ref());
        let tokens = own.map(|token| (token.id.clone(), token)).collect();
        Ok(Self { account, login_id: list.login_id, tokens })
    }

    fn fix(&self, token: &StaticToken) -> String {
        let commands = ending_commands(token, &self.account);
        if token.bearer.id() != self.login_id {
            return in_order(&commands);
        }
        let login = login_command(&self.account);
        format!(
            "it is also kubecred's login, so make another with `{login}`; {}",
            in_order(&commands)
        )
    }

    /// Makes a request with a token that this user's list lacks: it was deleted, or is another
    /// user's. The person's own tokens are not tried, because Rancher would record that as a use.
    fn try_token(&self, token: &StaticToken) -> Result<()> {
        let (server, invocation) = (&self.account.server, current_invocation(&[]));
        let settings = caller_settings(server, &invocation, &ProxyUrlCache::default());
        let network = settings.apply_to(network_config(&invocation));
        let connection = ConnectionConfig::new(self.account.query(GetTrust)?, network);
        let cluster = token.cluster.as_deref().unwrap_or(LOCAL_CLUSTER);
        block_on(async {
            let client = RancherClient::new(&HttpPool::default(), server, connection)?;
            client.with_bearer(&token.bearer).check_cluster_access(cluster).await
        })
    }
}

/// The commands that replace a token and delete it, for a person who is logged in as its owner.
fn ending_commands(token: &StaticToken, account: &RancherAccount) -> Vec<String> {
    let delete = delete_command(token, account);
    match &token.entry {
        None => vec![delete],
        Some(entry) if entry.convertible_contexts.is_empty() => {
            vec![delete, delete_user_command(token, entry)]
        }
        Some(entry) => vec![convert_command(entry, account), delete],
    }
}

fn login_command(account: &RancherAccount) -> String {
    format!("kubecred login {}", login_arguments(account.server.as_str(), &account.account))
}

fn delete_command(token: &StaticToken, account: &RancherAccount) -> String {
    let mut words = vec![format!("--server={}", account.server)];
    words.extend(account_flag(&account.account));
    words.push(token.bearer.id().to_owned());
    format!("kubecred tokens delete {}", shell_words(&words))
}

fn convert_command(entry: &UserEntry, account: &RancherAccount) -> String {
    let mut words = vec!["kubeconfig".to_owned(), "convert".to_owned()];
    words.extend(
        entry.kubeconfig_flag.iter().map(|file| format!("--kubeconfig={}", file.display())),
    );
    // Without `--context`, every other user of the file would get this account too.
    if let Some(flag) = account_flag(&account.account) {
        words.push(flag);
        words.extend(entry.convertible_contexts.iter().map(|name| format!("--context={name}")));
    }
    format!("kubecred {}", shell_words(&words))
}

fn delete_user_command(token: &StaticToken, entry: &UserEntry) -> String {
    let words = [format!("--kubeconfig={}", token.file.display()), "--".into(), entry.name.clone()];
    format!("kubectl config delete-user {}", shell_words(&words))
}

/// How to take a token out of its file.
fn removal(token: &StaticToken) -> String {
    match &token.entry {
        Some(entry) => in_order(&[delete_user_command(token, entry)]),
        None => "remove it from the file".into(),
    }
}

fn in_order(commands: &[String]) -> String {
    format!("run `{}`", commands.join("`, then `"))
}
