//! The Kubernetes API of the cluster `local`, in which Rancher itself runs. Rancher serves it at
//! its root as well as under `/k8s/clusters/local`.

use std::sync::Arc;

use reqwest::Method;
use serde_json::{Value, json};

use super::cluster_api::{answer, unauthorized};
use super::crds::{EXT_GROUP, EXT_TOKENS, MANAGEMENT_GROUP, SETTINGS};
use super::http::{Call, Reply};
use super::object_store::ObjectStore;
use super::state::Shared;
use super::tokens::Token;
use super::{Cluster, Generation, Switch, ext_tokens, object_sync, oidc_provider, webhook};

const PROXY_PREFIX: &str = "/k8s/clusters/local";

/// `path` holds the segments from `api` or `apis` on.
pub(super) async fn serve(shared: &Shared, call: &Call, path: &[&str]) -> Reply {
    let target = call.target().strip_prefix(PROXY_PREFIX).unwrap_or(call.target());
    let caller = {
        let mut state = shared.lock();
        let lacks_slash = path.len() == 1 && !call.head.uri.path().ends_with('/');
        if lacks_slash && state.since(Generation::V2_15) {
            // Rancher has already removed the prefix when its router adds the slash.
            let query = &target[1 + path[0].len()..];
            return Reply::redirect(307, &format!("/{}/{query}", path[0]));
        }
        state.authenticate(call).or_else(|| oidc_provider::authenticate(&state, call))
    };
    let Some(caller) = caller else {
        let refusal = match (path, call.bearer()) {
            (["apis", MANAGEMENT_GROUP, _, _, ..], _) => Reply::untyped(403, ""),
            (_, Some(_)) => unauthorized(),
            (_, None) => Reply::text(401, "not authorized\n"),
        };
        return refusal.with_header("x-api-cattle-auth", "false");
    };
    let (cluster, store) = {
        let state = shared.lock();
        let cluster = state.clusters.get("local").map(|entry| entry.cluster.clone());
        (cluster, state.object_store.clone())
    };
    let request = LocalRequest { shared, call, target, caller, cluster, store };
    request.route(path).await.with_header("x-api-cattle-auth", "true")
}

struct LocalRequest<'a> {
    shared: &'a Shared,
    call: &'a Call,
    /// The path and query, without the proxy's prefix.
    target: &'a str,
    caller: Token,
    cluster: Option<Cluster>,
    store: Option<Arc<ObjectStore>>,
}

impl LocalRequest<'_> {
    async fn route(&self, path: &[&str]) -> Reply {
        if self.shared.lock().is_on(Switch::ApiServerDown) {
            return Reply::text(502, "");
        }
        match path {
            ["apis", EXT_GROUP, "v1", "tokens", rest @ ..] => self.ext_tokens(rest).await,
            ["apis", MANAGEMENT_GROUP, _, _, ..] if !self.may_get_local().await => {
                Reply::untyped(403, "")
            }
            ["apis", MANAGEMENT_GROUP, "v3", "settings", name] if self.call.method() != "GET" => {
                object_sync::sync(self.shared, |key| key.0 == SETTINGS).await;
                let refusal = webhook::review_setting(&self.shared.lock(), name, &self.call.body);
                match refusal {
                    Some(refusal) => refusal,
                    None => self.forward(self.call, self.target).await,
                }
            }
            _ => self.forward(self.call, self.target).await,
        }
    }

    async fn forward(&self, call: &Call, target: &str) -> Reply {
        let cluster = self.cluster.clone().unwrap_or_else(|| Cluster::new("local", "local"));
        answer(&cluster, call, target, &self.caller.user).await
    }

    async fn may_get_local(&self) -> bool {
        if self.store.is_some() {
            let attributes = json!({
                "verb": "get", "group": MANAGEMENT_GROUP, "resource": "clusters", "name": "local",
            });
            return self.is_allowed(attributes).await;
        }
        let state = self.shared.lock();
        self.cluster.as_ref().is_some_and(|cluster| state.admits(cluster, &self.caller.user))
    }

    /// Under the proxy's prefix, a lab that the double runs in holds the tokens and applies RBAC.
    async fn ext_tokens(&self, path: &[&str]) -> Reply {
        {
            let mut state = self.shared.lock();
            let is_forwarded = self.store.is_some()
                && self.call.target().starts_with(PROXY_PREFIX)
                && self.call.method() != "POST"
                && ext_tokens::outage(&state).is_none();
            if !is_forwarded {
                return ext_tokens::route(&mut state, self.call, &self.caller, path);
            }
        }
        match path {
            [name] => self.stored_ext_token(name).await,
            _ if self.may_on_everyones("list").await => self.forward(self.call, self.target).await,
            _ => {
                let separator = if self.target.contains('?') { '&' } else { '?' };
                let own = format!("labelSelector=cattle.io/user-id={}", self.caller.user.id);
                self.forward(self.call, &format!("{}{separator}{own}", self.target)).await
            }
        }
    }

    async fn stored_ext_token(&self, name: &str) -> Reply {
        let object = format!("{EXT_TOKENS}/{name}");
        let stored = self.ask_store(move |store| store.send(Method::GET, &object, None)).await;
        let Some(stored) = stored else { return self.forward(self.call, self.target).await };
        let verb = match self.call.method() {
            "GET" => "get",
            "DELETE" => "delete",
            _ => "update",
        };
        if stored["spec"]["userID"] != self.caller.user.id && !self.may_on_everyones(verb).await {
            return ext_tokens::not_found(name);
        }
        let patch = serde_json::from_slice::<Value>(&self.call.body).ok().filter(Value::is_object);
        let Some(mut patch) = patch.filter(|_| verb == "update") else {
            return self.forward(self.call, self.target).await;
        };

        object_sync::sync(self.shared, |key| key.0 == SETTINGS).await;
        ext_tokens::clamp_in_patch(&self.shared.lock(), &stored, &mut patch);
        let call = Call { head: self.call.head.clone(), body: patch.to_string().into() };
        let reply = self.forward(&call, self.target).await;
        if reply.0.status().is_success() {
            ext_tokens::record_update(&mut self.shared.lock(), name);
        }
        reply
    }

    /// Rancher lets a user handle other users' ext tokens if RBAC allows `verb` on the resource `*`.
    async fn may_on_everyones(&self, verb: &str) -> bool {
        self.is_allowed(json!({"verb": verb, "resource": "*"})).await
    }

    async fn is_allowed(&self, attributes: Value) -> bool {
        let user_id = self.caller.user.id.clone();
        self.ask_store(move |store| store.is_allowed(&user_id, &attributes)).await
    }

    async fn ask_store<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&ObjectStore) -> T + Send + 'static,
    ) -> T {
        let store = self.store.clone().expect("a double that runs in a lab");
        tokio::task::spawn_blocking(move || ask(&store)).await.expect("ask the lab")
    }
}
