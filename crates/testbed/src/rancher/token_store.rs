//! Issues, authenticates and deletes the tokens in the double's state.

use std::collections::BTreeMap;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::http::Call;
use super::state::State;
use super::tokens::{NewToken, Token, TokenInfo, name_of, whole_seconds};
use super::{Provider, Switch, User};
use crate::random_text;

impl State {
    pub(super) fn issue(&mut self, user: &User, new: NewToken) -> Token {
        let prefix = match (new.kind.as_deref(), &new.cluster) {
            (None | Some("session"), _) => "token-".to_owned(),
            (Some("kubeconfig"), None) => format!("kubeconfig-{}", user.id),
            (Some("kubeconfig"), Some(cluster)) => format!("kubeconfig-{}.{cluster}", user.id),
            (Some(kind @ ("compose" | "helm")), _) => format!("{kind}-token-"),
            (Some(kind), _) => format!("{kind}-"),
        };
        let name = loop {
            let name = format!("{prefix}{}", random_text(5));
            if !self.tokens.contains_key(&name) && !self.deleted_tokens.contains_key(&name) {
                break name;
            }
        };
        self.issue_named(name, user, new)
    }

    pub(super) fn issue_named(&mut self, name: String, user: &User, new: NewToken) -> Token {
        let mut token = Token {
            serial: self.tokens.len() + self.deleted_tokens.len(),
            name,
            secret: random_text(54),
            hash: None,
            ext: new.ext,
            user: user.clone(),
            kind: new.kind,
            cluster: new.cluster.filter(|id| !id.is_empty()),
            description: new.description,
            labels: new.labels,
            ttl_ms: new.ttl_ms,
            issued: self.now(),
            last_used: None,
            updated: None,
            annotations: BTreeMap::new(),
            owner: None,
            revoked: None,
        };
        if token.ext || self.is_on(Switch::TokenHashing) {
            token.hash = Some(Sha256::digest(token.bearer()).to_vec());
        }
        self.tokens.insert(token.name.clone(), token.clone());
        token
    }

    pub(super) fn issue_kubeconfig_token(&mut self, user: &User, cluster: Option<&str>) -> Token {
        let new = NewToken {
            kind: Some("kubeconfig".to_owned()),
            cluster: cluster.map(str::to_owned),
            description: "Kubeconfig token".to_owned(),
            ttl_ms: self.kubeconfig_ttl(),
            ..NewToken::default()
        };
        self.issue(user, new)
    }

    /// The caller's token, if it is good for this path.
    pub(super) fn authenticate(&mut self, call: &Call) -> Option<Token> {
        let bearer = call.bearer()?;
        let token = self.tokens.get(name_of(&bearer))?;
        let cluster_in_path = match call.segments()[..] {
            ["k8s", "clusters", id, ..] | ["v3", "clusters" | "cluster", id, ..] => Some(id),
            _ => None,
        };
        // Rancher's authenticator ignores an ext token's cluster.
        let in_scope =
            token.ext || token.cluster.is_none() || token.cluster.as_deref() == cluster_in_path;
        if !(token.matches(&bearer) && in_scope && self.is_live(token) && self.can_verify(token)) {
            return None;
        }
        let now = self.now();
        let token = self.tokens.get_mut(name_of(&bearer))?;
        token.last_used = Some(whole_seconds(now));
        Some(token.clone())
    }

    pub(super) fn delete_token(&mut self, name: &str) -> bool {
        let Some(mut token) = self.tokens.remove(name) else { return false };
        token.revoked.get_or_insert(self.now());
        self.deleted_tokens.insert(name.to_owned(), token);
        true
    }

    pub(super) fn describe(&self, token: &Token) -> TokenInfo {
        let ttl = Duration::from_millis(token.ttl_ms.try_into().unwrap_or(0));
        TokenInfo {
            name: token.name.clone(),
            bearer: token.bearer(),
            ext: token.ext,
            user: token.user.name.clone(),
            cluster: token.cluster.clone(),
            kind: token.kind.clone(),
            description: token.description.clone(),
            ttl: (token.ttl_ms != 0).then_some(ttl),
            created: token.created(),
            expires: token.expires(),
            enabled: token.revoked.is_none(),
            live: self.is_live(token),
        }
    }

    /// Rancher verifies from its caches only the token of a local user, with hashing off.
    fn can_verify(&self, token: &Token) -> bool {
        let is_cached = token.user.provider == Provider::Local && !self.is_on(Switch::TokenHashing);
        is_cached || !self.is_on(Switch::ApiServerDown)
    }

    fn is_live(&self, token: &Token) -> bool {
        token.revoked.is_none()
            && !token.is_expired(self.now())
            && !self.deactivated.contains(&token.user.id)
            && self.providers.contains(&token.user.provider)
    }
}
