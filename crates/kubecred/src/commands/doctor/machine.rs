//! What `doctor --all` says about the machine: its policy, its store and its static tokens.

use std::path::Path;

use kubecred_kubeconfig::Kubeconfig;
use kubecred_protocol::StoreKind;
use kubecred_protocol::requests::GetStatus;
use kubecred_sources::{Feature, Policy};
use serde_json::{Map, Value, json};

use super::report::{Report, Step, StepError};
use super::static_tokens::StaticTokens;
use super::token_warnings::warnings;
use crate::client;

pub struct Machine {
    pub report: Report,
    /// `Null` if the policy cannot be read.
    policy: Value,
    /// `None` if the store cannot be opened.
    store: Option<StoreKind>,
}

impl Machine {
    /// `config` is the kubeconfig that was loaded with `flag`, the value of `--kubeconfig`.
    pub fn check(config: Option<&Kubeconfig>, flag: Option<&Path>) -> Self {
        let mut report = Report::new(false);
        report.context = Some("(this machine)".into());
        let policy = report.ok_or_fail(Step::Policy.check(Policy::load()));
        let status = report.ok_or_fail(Step::Daemon.check(client::send(GetStatus)));
        let store = status.as_ref().map(|status| status.daemon.store);
        if let (Some(policy), Some(store)) = (&policy, store) {
            report.ok_or_fail(Step::Store.check(policy.check_store(store)));
        }
        let StaticTokens { tokens, errors, .. } = StaticTokens::find(config, flag);
        let logins = status.map(|status| status.logins).unwrap_or_default();
        for error in errors.into_iter().chain(warnings(&tokens, &logins)) {
            report.warn(StepError(Step::Token, error));
        }
        Self { report, policy: policy.map_or(Value::Null, |it| policy_json(&it)), store }
    }

    pub fn add_to_json(&self, json: &mut Value) {
        let store = self
            .store
            .map(|kind| json!({"kind": kind.name(), "sealed": kind == StoreKind::Keyring}));
        json["version"] = env!("CARGO_PKG_VERSION").into();
        json["policy"] = self.policy.clone();
        json["store"] = store.into();
        json["machine"] = self.report.to_json()["steps"].take();
    }
}

/// Every key's value, and under `set_by` the files that limit each.
fn policy_json(policy: &Policy) -> Value {
    let (mut values, mut set_by) = (Map::new(), Map::new());
    let mut add = |key: &str, value: Value, files: Vec<&Path>| {
        values.insert(key.into(), value);
        if !files.is_empty() {
            set_by.insert(key.into(), files.iter().map(|file| file.to_string_lossy()).collect());
        }
    };
    for feature in Feature::ALL {
        let file = policy.forbidding_file(feature);
        add(feature.key(), file.is_none().into(), Vec::from_iter(file));
    }
    let (ttl, file) = policy.max_token_ttl().unzip();
    let ttl = ttl.map(|ttl| format!("{}s", ttl.as_secs()));
    add("max-token-ttl", ttl.into(), Vec::from_iter(file));
    let (patterns, mut files): (Vec<_>, Vec<_>) = policy.confirm().unzip();
    files.dedup();
    add("confirm", patterns.into(), files);
    let file = policy.record_to_syslog();
    add("record-to-syslog", file.is_some().into(), Vec::from_iter(file));
    let files: Value = Policy::paths().iter().map(|file| file.to_string_lossy()).collect();
    json!({"files": files, "values": values, "set_by": set_by})
}
