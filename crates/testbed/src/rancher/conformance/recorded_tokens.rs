//! Tokens as a recording describes them, and planting them in the double under the same names.

use anyhow::Context;
use jiff::SignedDuration;
use serde_json::Value;

use crate::rancher::state::State;
use crate::rancher::tokens::NewToken;
use crate::rancher::{Rancher, Switch};

/// Long enough for the controller to have filled in `expiresAt`, and for a ttl of 1 s to have ended.
const AGE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Default)]
pub struct RecordedToken {
    pub name: String,
    pub user_id: String,
    pub ext: bool,
    pub cluster: Option<String>,
    pub kind: Option<String>,
    /// The token as a response showed it, or null.
    pub shown: Value,
}

impl RecordedToken {
    /// The tokens in a response that is one token or a list of them.
    pub fn all_in(response: &Value) -> Vec<Self> {
        let body = &response["body"];
        match body["data"].as_array().or(body["items"].as_array()) {
            Some(items) => items.iter().filter_map(Self::parse).collect(),
            None => Self::parse(body).into_iter().collect(),
        }
    }

    fn parse(token: &Value) -> Option<Self> {
        let ext = token["apiVersion"] == "ext.cattle.io/v1";
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let field = |v3: &str, ext_pointer: &str| {
            text(token.pointer(if ext { ext_pointer } else { v3 })?)
        };
        Some(Self {
            name: field("/id", "/metadata/name")?,
            user_id: field("/userId", "/spec/userID")?,
            ext,
            cluster: field("/clusterId", "/spec/clusterName"),
            kind: field("/labels/authn.management.cattle.io~1kind", "/spec/kind"),
            shown: token.clone(),
        })
    }

    /// Only what the token's creator and users chose is taken from the recording. The double works
    /// out the rest, such as the expiry, the principal and whether the token is current.
    pub fn plant(&self, rancher: &Rancher) -> anyhow::Result<()> {
        let shown = &self.shown;
        let (spec, status) =
            if self.ext { (&shown["spec"], &shown["status"]) } else { (shown, shown) };
        let new = NewToken {
            ext: self.ext,
            kind: self.kind.clone(),
            cluster: self.cluster.clone(),
            description: spec["description"].as_str().unwrap_or_default().to_owned(),
            ttl_ms: spec["ttl"].as_i64().unwrap_or(0).max(0),
            labels: serde_json::from_value(shown["metadata"]["labels"].clone()).unwrap_or_default(),
        };
        if shown["annotations"]["authn.management.cattle.io/token-hashed"] == "true" {
            rancher.switch_on(Switch::TokenHashing);
        }
        let state: &mut State = &mut rancher.state();
        let user = state.users.iter().find(|user| user.id == self.user_id).cloned();
        let user = user.with_context(|| format!("unknown user {}", self.user_id))?;
        let mut token = state.issue_named(self.name.clone(), &user, new);
        state.switches.remove(&Switch::TokenHashing);

        let now = state.now();
        token.issued = now - AGE;
        token.last_used = status["lastUsedAt"].is_string().then_some(now);
        token.revoked = (spec["enabled"] == false).then_some(now);
        token.updated = shown["metadata"]["generateName"].is_null().then_some(now);
        state.tokens.insert(self.name.clone(), token);
        Ok(())
    }
}
