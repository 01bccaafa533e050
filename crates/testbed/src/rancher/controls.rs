//! What a test can do to the double, and learn from it, without a request.

use std::fmt::Display;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::cluster::{Endpoint, Registered};
use super::tokens::{NewToken, Token, name_of};
use super::{
    ApiKey, Cluster, FaultRule, Provider, Rancher, Switch, TokenInfo, User, cluster_api, kubeconfig,
};
use crate::{Pki, TlsServer, random_text};

/// The server's configuration.
impl Rancher {
    pub fn switch_on(&self, switch: Switch) {
        self.state().switches.insert(switch);
    }

    pub fn switch_off(&self, switch: Switch) {
        self.state().switches.remove(&switch);
    }

    /// Names are in [`settings`](super::settings). Existing tokens are not affected.
    pub fn set_setting(&self, name: &str, value: impl Display) {
        self.state().settings.insert(name.to_owned(), value.to_string());
    }

    /// Sets a setting as an environment variable does, which makes it read-only.
    pub fn set_setting_from_env(&self, name: &str, value: impl Display) {
        self.set_setting(name, value);
        self.state().settings_from_env.insert(name.to_owned());
    }

    pub fn set_settings_list(&self, behavior: super::settings::ListBehavior) {
        self.state().settings_list = behavior;
    }

    /// The most entries in a page of clusters or ext tokens. 1000 at first.
    pub fn set_page_size(&self, size: usize) {
        self.state().page_size = size;
    }

    pub fn add_provider(&self, provider: Provider) {
        self.state().providers.insert(provider);
    }

    /// A local user with a random password.
    pub fn add_user(&self, name: &str) -> User {
        self.add_user_with(name, &format!("pw-{}", random_text(20)), Provider::Local)
    }

    /// Also enables `provider`. A browser login is by the newest user of a fitting provider.
    pub fn add_user_with(&self, name: &str, password: &str, provider: Provider) -> User {
        self.state().add_user(name, password, provider)
    }

    /// The user cannot log in, and all their tokens are refused.
    pub fn deactivate_user(&self, user: &User) {
        self.state().deactivate(&user.id);
    }

    /// The user reaches every cluster and everyone's ext tokens. In a lab, RBAC decides instead
    /// what the user may do under `/k8s/clusters/local`.
    pub fn make_administrator(&self, user: &User) {
        self.state().administrators.insert(user.id.clone());
    }

    pub fn reactivate_user(&self, user: &User) {
        self.state().deactivated.remove(&user.id);
    }
}

/// Clusters.
impl Rancher {
    /// Adds a cluster, or replaces the one with the same id.
    pub fn add_cluster(&self, cluster: Cluster) {
        self.remove_cluster(&cluster.id);
        let id = cluster.id.clone();
        let endpoint = cluster.ace.map(|kind| {
            let pki = Pki::generate();
            let router = cluster_api::endpoint_router(self.state.clone(), id.clone());
            let server = TlsServer::start(&pki, |_| router);
            let endpoint = Endpoint { kind, port: server.port(), ca_pem: pki.ca_pem().to_owned() };
            self.endpoints.lock().unwrap().insert(id.clone(), server);
            endpoint
        });
        self.state().clusters.insert(id, Registered { cluster, endpoint });
    }

    /// Adds a cluster that is named after its id, unless some cluster has this id or name.
    pub fn ensure_cluster(&self, id: &str) {
        let mut state = self.state();
        if !state.clusters.contains_key(id)
            && state.clusters.values().all(|it| it.cluster.name != id)
        {
            state
                .clusters
                .insert(id.into(), Registered { cluster: Cluster::new(id, id), endpoint: None });
        }
    }

    pub fn remove_cluster(&self, id: &str) {
        self.endpoints.lock().unwrap().remove(id);
        self.state().clusters.remove(id);
    }

    /// The URL and CA (PEM) of a cluster's authorized endpoint. The CA is not Rancher's.
    pub fn ace_endpoint(&self, cluster_id: &str) -> (String, String) {
        let state = self.state();
        let endpoint = state.clusters[cluster_id].endpoint.as_ref().expect("a cluster with ACE");
        (endpoint.url(), endpoint.ca_pem.clone())
    }

    /// How long a token's creation or revocation takes to reach authorized endpoints. 0 at first.
    pub fn set_ace_delay(&self, delay: Duration) {
        self.state().ace_delay = delay;
    }

    /// What `user` would download: it embeds a new token unless `kubeconfig-generate-token` is off.
    pub fn kubeconfig(&self, user: &User, cluster_id: &str) -> String {
        kubeconfig::generate(&mut self.state(), user, cluster_id)
    }

    /// The download under `kubeconfig-generate-token=false`, whatever the setting is.
    pub fn exec_kubeconfig(&self, cluster_id: &str) -> String {
        kubeconfig::render(&self.state(), cluster_id, None)
    }
}

/// Tokens. Where one is named, its name and its whole bearer both work.
impl Rancher {
    /// Makes a token exactly as described, whatever the settings say.
    pub fn create_key(&self, user: &User, key: &ApiKey<'_>) -> TokenInfo {
        let mut state = self.state();
        let token = state.issue(user, NewToken::from(key));
        state.describe(&token)
    }

    /// Makes `count` tokens like `key`. Ten thousand take a fraction of a second.
    pub fn create_keys(&self, user: &User, key: &ApiKey<'_>, count: usize) {
        let mut state = self.state();
        for _ in 0..count {
            state.issue(user, NewToken::from(key));
        }
    }

    /// The system token of older servers: named `telemetry`, of that kind, and with no expiry.
    pub fn create_telemetry_token(&self, user: &User) -> TokenInfo {
        let key =
            ApiKey { kind: Some("telemetry"), description: "telemetry token", ..ApiKey::default() };
        let mut state = self.state();
        let token = state.issue_named("telemetry".to_owned(), user, NewToken::from(&key));
        state.describe(&token)
    }

    /// Every token that has not been deleted, oldest first.
    pub fn tokens(&self) -> Vec<TokenInfo> {
        let state = self.state();
        let mut tokens: Vec<&Token> = state.tokens.values().collect();
        tokens.sort_by_key(|token| token.serial);
        tokens.into_iter().map(|token| state.describe(token)).collect()
    }

    /// The tokens that would be accepted now, oldest first.
    pub fn live_tokens(&self) -> Vec<TokenInfo> {
        self.tokens().into_iter().filter(|token| token.live).collect()
    }

    /// `None` if the token was deleted or never existed, or if a bearer's secret is wrong.
    pub fn token(&self, token: &str) -> Option<TokenInfo> {
        let state = self.state();
        let found = state.tokens.get(name_of(token))?;
        (found.name == token || found.bearer() == token).then(|| state.describe(found))
    }

    /// How much longer `token` works: zero if it is refused, `Duration::MAX` if it never expires.
    pub fn remaining_life(&self, token: &str) -> Duration {
        match self.token(token).filter(|token| token.live).map(|token| token.expires) {
            None => Duration::ZERO,
            Some(None) => Duration::MAX,
            Some(Some(end)) => end.duration_since(self.now()).try_into().unwrap_or_default(),
        }
    }

    #[track_caller]
    pub fn delete_token(&self, token: &str) {
        let existed = self.state().delete_token(name_of(token));
        assert!(existed, "no token {}", name_of(token));
    }

    #[track_caller]
    pub fn disable_token(&self, token: &str) {
        let now = self.now();
        self.change_token(token, |token| token.revoked = Some(now));
    }

    #[track_caller]
    pub fn enable_token(&self, token: &str) {
        self.change_token(token, |token| token.revoked = None);
    }

    #[track_caller]
    pub fn annotate_token(&self, token: &str, key: &str, value: &str) {
        self.change_token(token, |token| drop(token.annotations.insert(key.into(), value.into())));
    }

    /// Gives the token an entry in `ownerReferences`.
    #[track_caller]
    pub fn set_token_owner(&self, token: &str, kind: &str, name: &str) {
        self.change_token(token, |token| token.owner = Some((kind.into(), name.into())));
    }

    #[track_caller]
    fn change_token(&self, token: &str, change: impl FnOnce(&mut Token)) {
        change(self.state().tokens.get_mut(name_of(token)).expect("an existing token"));
    }

    /// How many tokens were ever made, by logins, requests and [`create_key`](Self::create_key).
    pub fn tokens_created(&self) -> usize {
        let state = self.state();
        state.tokens.len() + state.deleted_tokens.len()
    }

    /// Every token secret, password and Azure token there ever was, for a leak search.
    pub fn secrets(&self) -> Vec<String> {
        let state = self.state();
        let tokens = state.tokens.values().chain(state.deleted_tokens.values());
        let passwords = state.users.iter().map(|user| &user.password).filter(|p| !p.is_empty());
        let secrets = tokens.map(|token| &token.secret).chain(passwords);
        secrets.chain(&state.azure.issued).cloned().collect()
    }
}

/// Logins, faults and time.
impl Rancher {
    /// Login requests and SAML hand-offs so far, successful or not.
    pub fn login_attempts(&self) -> usize {
        self.state().login_attempts
    }

    /// SAML results that no client has deleted.
    pub fn browser_results(&self) -> usize {
        self.state().browser_results.len()
    }

    /// Takes a [`Fault`](super::Fault) for all requests, or a narrower rule. The oldest rule that
    /// matches a request applies.
    pub fn inject(&self, rule: impl Into<FaultRule>) {
        self.state().faults.push(rule.into());
    }

    pub fn clear_faults(&self) {
        self.state().faults.clear();
    }

    /// The server's clock, which judges expiry and fills the `Date` header.
    pub fn now(&self) -> Timestamp {
        self.state().now()
    }

    /// Runs the server's clock this many seconds ahead of the real one, or behind if negative.
    pub fn set_clock_offset(&self, seconds: i64) {
        self.state().clock_offset = SignedDuration::from_secs(seconds);
    }

    pub fn advance_clock(&self, by: Duration) {
        let by = SignedDuration::try_from(by).expect("a duration within range");
        self.state().clock_offset += by;
    }
}
