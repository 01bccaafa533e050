//! Asking the API server who a credential belongs to, and what that user may do.

use std::collections::BTreeMap;

use kubecred_api::http::{Method, Response, StatusCode};
use kubecred_api::kubernetes::KubeClient;
use kubecred_protocol::Result;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl UserInfo {
    /// Reads the response to [`self_subject_review`].
    pub fn from_review(response: &Response) -> Result<Self> {
        let user = Self::deserialize(&response.json::<Value>()?["status"]["userInfo"]).ok();
        user.filter(|user| !user.username.is_empty()).ok_or_else(|| response.to_error())
    }
}

/// What a `SelfSubjectRulesReview` says about the user's permissions in one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RulesReview {
    HasPermissions,
    NoPermissions,
    /// The server listed no permission, but could not list them all.
    Incomplete,
}

/// Returns a response of any status. A cluster older than Kubernetes 1.27 answers 404.
pub async fn self_subject_review(client: &KubeClient) -> Result<Response> {
    let review = |version| post_review(client, version, "SelfSubjectReview", json!({}));
    let response = review("authentication.k8s.io/v1").await?;
    if response.status == StatusCode::NOT_FOUND {
        return review("authentication.k8s.io/v1beta1").await;
    }
    Ok(response)
}

pub async fn self_subject_rules_review(
    client: &KubeClient,
    namespace: &str,
) -> Result<RulesReview> {
    let body = json!({"spec": {"namespace": namespace}});
    let response = post_review(client, "authorization.k8s.io/v1", "SelfSubjectRulesReview", body);
    let review: Value = response.await?.json().unwrap_or_default();
    let rules = review["status"]["resourceRules"].as_array().into_iter().flatten();
    let resources = rules.filter_map(|rule| rule["resources"].as_array()).flatten();
    // Every user may create the `selfsubject*` reviews, so those do not count.
    Ok(if resources.filter_map(Value::as_str).any(|name| !name.starts_with("selfsubject")) {
        RulesReview::HasPermissions
    } else if review["status"]["incomplete"] == false {
        RulesReview::NoPermissions
    } else {
        RulesReview::Incomplete
    })
}

async fn post_review(
    client: &KubeClient,
    version: &str,
    kind: &str,
    mut body: Value,
) -> Result<Response> {
    body["apiVersion"] = version.into();
    body["kind"] = kind.into();
    let url = client.endpoint.url(&format!("apis/{version}/{}s", kind.to_lowercase()), &[]);
    client.send(Method::POST, url, |request| request.json(&body)).await
}
