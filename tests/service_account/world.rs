//! A control plane, a person, and the objects that these tests make.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_testbed::lab::Options;
use kubecred_testbed::{Lab, Outcome, PATIENCE, Person, Tool, tools, wait_until};
use serde_json::{Value, json};

use crate::support::person;

pub const NAMESPACE: &str = "/api/v1/namespaces/default";
/// The time within which a lease in use must move to a new key.
pub const A_MINUTE: Duration = Duration::from_mins(1);

pub struct World {
    pub person: Person,
    pub lab: Lab,
    users: Vec<(String, Value)>,
}

impl World {
    /// Its kubeconfig starts with the context `admin`, which is the current one.
    pub fn start(flags: &[&str]) -> Option<Self> {
        tools::require(Tool::Kubectl)?;
        let api_server_flags = flags.iter().map(|&flag| flag.into()).collect();
        let lab = Lab::start_with(Options { controllers: true, api_server_flags, oidc_ca: None })?;
        let admin = json!({"token": lab.admin_token()});
        let mut world = Self { person: person(), lab, users: Vec::new() };
        world.add_context("admin", admin);
        Some(world)
    }

    pub fn add_context(&mut self, name: &str, user: Value) {
        self.users.push((name.into(), user));
        let authority = BASE64_STANDARD.encode(self.lab.pki().ca_pem());
        let cluster = json!({"server": self.lab.url(), "certificate-authority-data": authority});
        self.person.write_kubeconfig(&kubeconfig(&cluster, &self.users));
    }

    pub fn add_account(&self, name: &str) {
        let account = json!({"metadata": {"name": name}});
        self.lab.create(&format!("{NAMESPACE}/serviceaccounts"), &account);
    }

    /// An account that may make its own tokens, with a legacy Secret of the same name.
    pub fn add_self_renewing(&self, name: &str) -> String {
        self.add_account(name);
        let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
        let grant = json!({
            "apiGroups": [""], "resources": ["serviceaccounts/token"],
            "resourceNames": [name], "verbs": ["create"],
        });
        let role = json!({"metadata": {"name": name}, "rules": [grant]});
        self.lab.create(&format!("{rbac}/roles"), &role);
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        });
        self.lab.create(&format!("{rbac}/rolebindings"), &binding);
        let token = self.add_legacy_secret(name, name);
        let path = format!("{NAMESPACE}/serviceaccounts/{name}/token");
        wait_until("the grant", PATIENCE, || {
            self.lab.request_as(&token, "POST", &path, Some(&json!({}))).0 == 201
        });
        token
    }

    pub fn add_legacy_secret(&self, name: &str, account: &str) -> String {
        let annotations = json!({"kubernetes.io/service-account.name": account});
        let secret = json!({
            "metadata": {"name": name, "annotations": annotations},
            "type": "kubernetes.io/service-account-token",
        });
        self.lab.create(&format!("{NAMESPACE}/secrets"), &secret);
        wait_until("the Secret's token", PATIENCE, || !self.secret_token(name).is_empty());
        self.secret_token(name)
    }

    pub fn secret_token(&self, name: &str) -> String {
        let (_, secret) = self.lab.request("GET", &format!("{NAMESPACE}/secrets/{name}"), None);
        let encoded = secret["data"]["token"].as_str().unwrap_or_default();
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    }

    /// Deletes something in the namespace, such as `secrets/name`.
    pub fn delete(&self, path: &str) {
        assert_eq!(self.lab.request("DELETE", &format!("{NAMESPACE}/{path}"), None).0, 200);
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.lab.request_as(token, "GET", "/api", None).0 == 200
    }

    pub fn call(&self, arguments: &str) -> Outcome {
        call(&self.person, arguments)
    }

    #[track_caller]
    pub fn token(&self, arguments: &str) -> String {
        self.call(arguments).success().token()
    }

    #[track_caller]
    pub fn whoami(&self, context: &str) -> Value {
        let outcome = self.person.kubectl(&["--context", context, "auth", "whoami", "-o", "json"]);
        outcome.success().json()["status"]["userInfo"]["username"].take()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.person.kubecred(&["status", "-o", "json"]).success().json()
    }
}

/// Calls the plugin with `service-account` and these words.
pub fn call(person: &Person, arguments: &str) -> Outcome {
    person.plugin(&words(&format!("service-account {arguments}")))
}

pub fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// A user whose exec entry is this command line.
pub fn exec(command: &str) -> Value {
    let words = words(command);
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "provideClusterInfo": true, "command": words[0], "args": words[1..],
    }})
}

/// A context for each user. The first is the current one.
pub fn kubeconfig(cluster: &Value, users: &[(String, Value)]) -> String {
    let context = |name| json!({"name": name, "context": {"cluster": "lab", "user": name}});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": users[0].0,
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": users.iter().map(|(name, it)| json!({"name": name, "user": it})).collect::<Value>(),
        "contexts": users.iter().map(|(name, _)| context(name)).collect::<Value>(),
    });
    format!("{config:#}")
}

pub fn claims(token: &str) -> Value {
    part(token, 1)
}

pub fn key_of(token: &str) -> Value {
    part(token, 0)["kid"].take()
}

/// The seconds from a token's issue to its expiry.
pub fn life(token: &str) -> i64 {
    claims(token)["exp"].as_i64().unwrap() - claims(token)["iat"].as_i64().unwrap()
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn part(token: &str, index: usize) -> Value {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(index).unwrap()).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}
