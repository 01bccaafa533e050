//! Reading and changing cluster-scoped objects in bulk. Requests are retried, keep to
//! `Retry-After`, and get a new credential when the old one has expired.
//!
//! Objects may hold secrets, so a successful response is only ever parsed into the caller's type,
//! which skips the fields that it does not name.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kubecred_api::http::{Method, RequestBuilder, Response, StatusCode, retry};
use kubecred_api::kubernetes::{KubeClient, is_unauthenticated};
use kubecred_protocol::{Credential, Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use url::Url;

const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(600), Duration::from_secs(2)];
/// How many times one request waits for a `Retry-After`.
const MAX_PAUSES: usize = 8;
/// A longer `Retry-After` fails the request, because a person is waiting for the command.
const MAX_PAUSE: Duration = Duration::from_mins(5);

const ACCESS_REVIEWS: Resource = Resource {
    group: "authorization.k8s.io",
    version: "v1",
    plural: "selfsubjectaccessreviews",
    page_size: 1,
};

/// A kind of cluster-scoped object. It displays as RBAC names it.
#[derive(Clone, Copy)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    /// How many objects to ask for at a time, so that a page is a few megabytes.
    pub page_size: usize,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.plural, self.group)
    }
}

/// What the server said about one object.
pub enum Lookup<T> {
    Found(T),
    /// The API itself said that it has no object of that name.
    NoObject,
    /// Any other 404: the server lacks the resource, or a gateway answered.
    NoResource,
}

/// Gets a current credential. It may block, so it is called on another thread.
pub type CredentialSource = Arc<dyn Fn() -> Result<Credential> + Send + Sync>;

pub struct ResourceClient {
    /// Locked while the credential is replaced, so that concurrent requests replace it once.
    client: Mutex<Arc<KubeClient>>,
    credential_source: CredentialSource,
    /// Called when the server makes all requests wait.
    report_pause: fn(Duration),
    paused_until: Cell<Instant>,
    server_time: Cell<Option<jiff::Timestamp>>,
}

impl ResourceClient {
    pub fn new(client: KubeClient, source: CredentialSource, report_pause: fn(Duration)) -> Self {
        Self {
            client: Mutex::new(Arc::new(client)),
            credential_source: source,
            report_pause,
            paused_until: Cell::new(Instant::now()),
            server_time: Cell::new(None),
        }
    }

    /// The server's clock at its latest response, which the local clock cannot skew.
    pub fn server_time(&self) -> jiff::Timestamp {
        self.server_time.get().unwrap_or_else(jiff::Timestamp::now)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
    ) -> Result<Lookup<T>> {
        let response = self.send_for("get", resource, Method::GET, name, None).await?;
        if response.is_true_miss(name) {
            Ok(Lookup::NoObject)
        } else if response.status == StatusCode::NOT_FOUND {
            Ok(Lookup::NoResource)
        } else {
            self.read("get", resource, &response).await.map(Lookup::Found)
        }
    }

    /// Returns whether the object existed.
    pub async fn delete(&self, resource: Resource, name: &str) -> Result<bool> {
        let response = self.send_for("delete", resource, Method::DELETE, name, None).await?;
        if response.confirms_deletion(name) {
            Ok(true)
        } else if response.is_true_miss(name) {
            Ok(false)
        } else {
            Err(self.explain("delete", resource, &response).await)
        }
    }

    /// Applies a merge patch, and returns the changed object. `None` if there is no such object.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
        patch: &Value,
    ) -> Result<Option<T>> {
        let response = self.send_for("patch", resource, Method::PATCH, name, Some(patch)).await?;
        self.read_changed("patch", resource, name, &response).await
    }

    /// Replaces an object that was read before. Returns what [`Self::patch`] does.
    pub async fn update<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
        object: &Value,
    ) -> Result<Option<T>> {
        let response = self.send_for("update", resource, Method::PUT, name, Some(object)).await?;
        self.read_changed("update", resource, name, &response).await
    }

    /// Whether RBAC grants `verb` on the object `name`, or on all objects if that is empty.
    pub async fn is_allowed(&self, verb: &str, resource: Resource, name: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Review {
            status: ReviewStatus,
        }
        #[derive(Deserialize)]
        struct ReviewStatus {
            allowed: bool,
        }
        let attributes = json!({"verb": verb, "group": resource.group, "resource": resource.plural, "name": name});
        let body = json!({"spec": {"resourceAttributes": attributes}});
        let url = self.url(ACCESS_REVIEWS, &[]).await;
        let response =
            self.send("create", ACCESS_REVIEWS, Method::POST, |_| url.clone(), Some(&body)).await?;
        let review: Review = self.read("create", ACCESS_REVIEWS, &response).await?;
        Ok(review.status.allowed)
    }

    async fn send_for(
        &self,
        verb: &str,
        resource: Resource,
        method: Method,
        name: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let url = self.url(resource, &[name]).await;
        self.send(verb, resource, method, |_| url.clone(), body).await
    }

    async fn read_changed<T: DeserializeOwned>(
        &self,
        verb: &str,
        resource: Resource,
        name: &str,
        response: &Response,
    ) -> Result<Option<T>> {
        match response.status {
            _ if response.is_true_miss(name) => Ok(None),
            StatusCode::CONFLICT => {
                Err(Error::permanent(format!("somebody else changed {name} meanwhile"))
                    .hint("run the command again"))
            }
            // The API server's message for an invalid change can quote the whole object.
            StatusCode::UNPROCESSABLE_ENTITY => {
                Err(Error::permanent(format!("cannot {verb} {resource}: {name} would be invalid"))
                    .hint("the API server's log or Rancher's should say why"))
            }
            _ => self.read(verb, resource, response).await.map(Some),
        }
    }

    pub(super) async fn url(&self, resource: Resource, names: &[&str]) -> Url {
        let Resource { group, version, plural, .. } = resource;
        self.current().await.endpoint.url(&format!("apis/{group}/{version}/{plural}"), names)
    }

    /// The body of a success, or else an error that names the verb and the resource.
    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        verb: &str,
        resource: Resource,
        response: &Response,
    ) -> Result<T> {
        if response.status.is_success()
            && let Some(body) = response.parse()
        {
            return Ok(body);
        }
        Err(self.explain(verb, resource, response).await)
    }

    /// The error for a response that is not the expected one.
    async fn explain(&self, verb: &str, resource: Resource, response: &Response) -> Error {
        let client = self.current().await;
        let error = if response.status.is_success() {
            Error::transient("the response is not from the Kubernetes API")
                .hint("check the server; a proxy or sign-in page may be in the way")
        } else if is_empty_refusal(response) && !is_unauthenticated(response) {
            let user = &client.description;
            Error::permanent(format!("Rancher does not let {user} into the cluster `local`")).hint(
                "grant `get` on clusters.management.cattle.io, for the name `local`; with that \
                 right, this answer means that Rancher refuses the token",
            )
        } else {
            client.explain_failure(response, &format!("`{verb}` on {resource}"))
        };
        error.context(format!("cannot {verb} {resource}"))
    }

    /// Returns the first response that is not a transient failure. `url` is told how many attempts
    /// have failed.
    pub(super) async fn send(
        &self,
        verb: &str,
        resource: Resource,
        method: Method,
        url: impl Fn(usize) -> Url,
        body: Option<&Value>,
    ) -> Result<Response> {
        let mut attempts = 0;
        let attempt = || {
            let url = url(attempts);
            attempts += 1;
            self.send_when_allowed(&method, url, body)
        };
        let is_transient = |error: &Error| error.kind == ErrorKind::Transient;
        let result = retry(&RETRY_DELAYS, is_transient, attempt).await;
        result.map_err(|error| error.context(format!("cannot {verb} {resource}")))
    }

    /// Waits as `Retry-After` asks, and replaces a refused credential. A 5xx status is an error.
    async fn send_when_allowed(
        &self,
        method: &Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Response> {
        let with_body = |mut request: RequestBuilder| {
            if *method == Method::PATCH {
                request = request.header("content-type", "application/merge-patch+json");
            }
            body.into_iter().fold(request, RequestBuilder::json)
        };
        let mut pauses = 0;
        let mut has_renewed = false;
        loop {
            self.wait_for_pause().await?;
            let client = self.current().await;
            let response = client.send(method.clone(), url.clone(), with_body).await?;
            if may_be_unauthenticated(&response) && !has_renewed {
                has_renewed = true;
                self.replace_credential(&client).await?;
                continue;
            }
            if !response.status.is_server_error() && response.status != 429 {
                self.server_time.set(response.server_time());
                return Ok(response);
            }
            let error = response.to_error();
            let ErrorKind::Throttled(seconds) = error.kind else { return Err(error) };
            self.pause(Duration::from_secs(seconds));
            pauses += 1;
            if pauses > MAX_PAUSES {
                return Err(error);
            }
        }
    }

    async fn current(&self) -> Arc<KubeClient> {
        self.client.lock().await.clone()
    }

    async fn replace_credential(&self, refused: &Arc<KubeClient>) -> Result<()> {
        let mut client = self.client.lock().await;
        if Arc::ptr_eq(&client, refused) {
            let source = self.credential_source.clone();
            let credential = tokio::task::spawn_blocking(move || source()).await;
            let credential = credential.map_err(|error| Error::permanent(error.to_string()))??;
            Arc::make_mut(&mut client).credential = credential;
        }
        Ok(())
    }

    fn pause(&self, length: Duration) {
        let now = Instant::now();
        if self.paused_until.get() <= now && length <= MAX_PAUSE {
            (self.report_pause)(length);
        }
        // The limit keeps an absurd `Retry-After` from overflowing the clock.
        let until = now + length.min(Duration::from_hours(24));
        self.paused_until.set(self.paused_until.get().max(until));
    }

    async fn wait_for_pause(&self) -> Result<()> {
        loop {
            let left = self.paused_until.get().saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            if left > MAX_PAUSE {
                let minutes = left.as_secs().div_ceil(60);
                let message = format!("the server asks for no requests for {minutes} minutes");
                return Err(Error::new(ErrorKind::Throttled(left.as_secs()), message)
                    .hint("run the command again after that"));
            }
            sleep_until(self.paused_until.get()).await;
        }
    }
}

/// Rancher's answer for its own objects on `local`, both to a token that it refuses and to a user
/// who may not `get` that cluster.
fn is_empty_refusal(response: &Response) -> bool {
    response.status == StatusCode::FORBIDDEN && response.text().is_empty()
}

fn may_be_unauthenticated(response: &Response) -> bool {
    is_unauthenticated(response) || is_empty_refusal(response)
}
