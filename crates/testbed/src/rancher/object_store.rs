//! The real API server that holds the double's objects.

use std::collections::HashMap;
use std::sync::Mutex;

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::backend::GROUPS;
use crate::Lab;

/// A collection's path, and an object's name in it.
pub(super) type ObjectKey = (&'static str, String);

pub(super) struct ObjectStore {
    url: String,
    admin_token: String,
    client: Client,
    /// Each object as it was when the double and the API server last agreed.
    pub agreed: Mutex<HashMap<ObjectKey, Value>>,
}

impl ObjectStore {
    pub fn new(lab: &Lab) -> Self {
        let (url, admin_token) = (lab.url(), lab.admin_token().to_owned());
        Self { url, admin_token, client: lab.pki().client(), agreed: Mutex::default() }
    }

    /// Whether RBAC lets the user do what the `resourceAttributes` describe.
    pub fn is_allowed(&self, user_id: &str, attributes: &Value) -> bool {
        let review =
            json!({"spec": {"user": user_id, "groups": GROUPS, "resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.send(Method::POST, path, Some(&review))
            .is_some_and(|it| it["status"]["allowed"] == true)
    }

    /// `None` if there is no such object.
    pub fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Option<Value> {
        let is_patch = method == Method::PATCH;
        let mut request = self.client.request(method, format!("{}{path}", self.url));
        if is_patch {
            request = request.header("content-type", "application/merge-patch+json");
        }
        let request = body.into_iter().fold(request, reqwest::blocking::RequestBuilder::json);
        let response = request.bearer_auth(&self.admin_token).send().expect("reach the lab");
        let status = response.status();
        assert!(status.is_success() || status == 404, "{path}: {status}");
        status.is_success().then(|| response.json().expect("JSON from the lab"))
    }
}
