//! The double's tokens, users and settings as Rancher's Kubernetes objects.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::crds::{self, CLUSTERS, EXT_TOKENS, FEATURES, SETTINGS, USERS, V3_TOKENS};
use super::object_store::ObjectKey;
use super::state::State;
use super::tokens::Token;
use super::{Generation, Provider, Switch, ext_tokens, settings};

/// The JSON pointer of the one field in each object that an administrator may change.
pub(super) fn writable_field(collection: &str) -> &'static str {
    match collection {
        EXT_TOKENS => "/spec/enabled",
        SETTINGS => "/value",
        FEATURES => "/spec/value",
        _ => "/enabled",
    }
}

impl State {
    pub(super) fn objects(&self) -> Vec<(ObjectKey, Value)> {
        let mut objects = Vec::new();
        let mut add =
            |collection, name: &str, object| objects.push(((collection, name.into()), object));
        for user in &self.users {
            // The password stands in for its hash, so that a search for secrets covers this field.
            let mut object = crds::user(&user.id, &user.name, &user.password);
            object["enabled"] = (!self.deactivated.contains(&user.id)).into();
            object["displayName"] = json!(user.display_name);
            object["principalIds"] = json!(user.principal_ids());
            object["mustChangePassword"] = self.must_change_password.contains(&user.id).into();
            if user.provider != Provider::Local {
                let fields = object.as_object_mut().expect("a user is an object");
                fields.remove("username");
                fields.remove("password");
            }
            add(USERS, &user.id, object);
        }
        for token in self.tokens.values() {
            if token.ext {
                add(EXT_TOKENS, &token.name, ext_tokens::render_object(self, token));
            } else {
                add(V3_TOKENS, &token.name, self.v3_token_object(token));
            }
        }
        for (name, default) in settings::defaults(self) {
            let value = self.settings.get(name).map_or("", String::as_str);
            let source = if self.settings_from_env.contains(name) { "env" } else { "" };
            let fields = json!({"value": value, "default": default, "source": source});
            add(SETTINGS, name, crds::object("Setting", name, fields));
        }
        for (id, registered) in &self.clusters {
            let fields = json!({"spec": {"displayName": registered.cluster.name}});
            add(CLUSTERS, id, crds::object("Cluster", id, fields));
        }
        let value = self.is_on(Switch::TokenHashing).then_some(true);
        let fields = json!({"spec": {"value": value}, "status": {"default": false}});
        add(FEATURES, "token-hashing", crds::object("Feature", "token-hashing", fields));
        objects
    }

    /// Takes over a change to an object's [`writable_field`]. `None` means that it was deleted.
    pub(super) fn apply_change(&mut self, (collection, name): &ObjectKey, value: Option<&Value>) {
        let now = self.now();
        match (*collection, value) {
            (V3_TOKENS | EXT_TOKENS, None) => drop(self.delete_token(name)),
            (V3_TOKENS | EXT_TOKENS, Some(enabled)) => {
                if let Some(token) = self.tokens.get_mut(name) {
                    token.revoked = (*enabled == false).then_some(now);
                }
                ext_tokens::record_update(self, name);
            }
            (USERS, None) => {
                self.users.retain(|user| user.id != *name);
                self.deactivated.insert(name.clone());
            }
            (USERS, Some(Value::Bool(false))) => self.deactivate(name),
            (USERS, Some(_)) => drop(self.deactivated.remove(name)),
            (SETTINGS, Some(Value::String(value))) if !value.is_empty() => {
                self.settings.insert(name.clone(), value.clone());
            }
            (SETTINGS, _) => drop(self.settings.remove(name)),
            (FEATURES, Some(Value::Bool(true))) => {
                self.switches.insert(Switch::TokenHashing);
                // Rancher's token controller converts the existing tokens too.
                for token in self.tokens.values_mut() {
                    token.hash = Some(Sha256::digest(token.bearer()).to_vec());
                }
            }
            _ => {}
        }
    }

    fn v3_token_object(&self, token: &Token) -> Value {
        let mut object = crds::v3_token(&token.name, &token.user.id, &token.secret);
        object["authProvider"] = token.user.provider.id().into();
        object["userPrincipal"] = token.user.principal();
        object["userPrincipal"]["metadata"]["name"] = token.user.principal_id().into();
        object["ttl"] = token.ttl_ms.into();
        object["expiresAt"] = token.expires_text().into();
        object["isDerived"] = (!token.is_kind("session")).into();
        object["description"] = token.description.as_str().into();
        object["enabled"] = token.revoked.is_none().into();
        if let Some(cluster) = &token.cluster {
            object["clusterName"] = json!(cluster);
        }
        if let Some(kind) = &token.kind {
            object["metadata"]["labels"]["authn.management.cattle.io/kind"] = json!(kind);
        }
        if let Some(hash) = &token.hash {
            object["token"] = format!("$2:{}", hex::encode(hash)).into();
        }
        token.add_ownership(&mut object["metadata"]);
        if let Some(used) = token.last_used.filter(|_| self.since(Generation::V2_12)) {
            object["lastUsedAt"] = json!(used);
        }
        object
    }
}
