//! Requests as the handlers read them, and Rancher's several shapes of reply.

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use url::form_urlencoded;

const BODY_LIMIT: usize = 16 << 20;

pub(super) struct Call {
    pub head: Parts,
    pub body: Bytes,
}

impl Call {
    pub async fn read(request: Request) -> Self {
        let (head, body) = request.into_parts();
        Self { head, body: axum::body::to_bytes(body, BODY_LIMIT).await.unwrap_or_default() }
    }

    pub fn method(&self) -> &str {
        self.head.method.as_str()
    }

    /// The path with its query.
    pub fn target(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |target| target.as_str())
    }

    pub fn segments(&self) -> Vec<&str> {
        self.head.uri.path().split('/').filter(|segment| !segment.is_empty()).collect()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        form_value(self.head.uri.query()?.as_bytes(), name)
    }

    pub fn form(&self, name: &str) -> Option<String> {
        form_value(&self.body, name)
    }

    pub fn is_action(&self, action: &str) -> bool {
        self.query("action").is_some_and(|asked| asked == action)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        let mut cookies = self.header("cookie")?.split(';');
        cookies.find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
    }

    /// The token sent as Bearer, as Basic or, failing both, in the session cookie.
    pub fn bearer(&self) -> Option<String> {
        let Some(authorization) = self.header("authorization") else {
            return self.cookie("R_SESS").map(str::to_owned);
        };
        let (scheme, value) = authorization.split_once(' ')?;
        match scheme.to_lowercase().as_str() {
            "bearer" => Some(value.trim().to_owned()),
            "basic" => String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok(),
            _ => None,
        }
    }
}

fn form_value(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub(super) struct Reply(pub Response);

impl Reply {
    pub fn new(status: u16, content_type: &str, body: impl Into<Body>) -> Self {
        Self::untyped(status, body).with_header("content-type", content_type)
    }

    /// A reply with no `Content-Type`.
    pub fn untyped(status: u16, body: impl Into<Body>) -> Self {
        let mut response = Response::new(body.into());
        *response.status_mut() = StatusCode::from_u16(status).expect("a valid status");
        Self(response)
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        let value = HeaderValue::from_str(value).expect("a valid header value");
        self.0.headers_mut().insert(HeaderName::from_static(name), value);
        self
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    /// Rancher calls even an empty body JSON.
    pub fn empty(status: u16) -> Self {
        Self::new(status, "application/json", "")
    }

    pub fn text(status: u16, body: impl Into<Body>) -> Self {
        Self::new(status, "text/plain; charset=utf-8", body)
    }

    pub fn html(status: u16, heading: &str) -> Self {
        let page = format!(
            "<!DOCTYPE html>\n<html>\n<head><title>{heading}</title></head>\n\
             <body><h1>{heading}</h1></body>\n</html>\n"
        );
        Self::new(status, "text/html", page)
    }

    /// With the page that Go's server writes.
    pub fn redirect(status: u16, location: &str) -> Self {
        let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let link = location.replace('&', "&amp;");
        let page = format!("<a href=\"{link}\">{}</a>.\n\n", reason.unwrap_or_default());
        Self::new(status, "text/html; charset=utf-8", page).with_header("location", location)
    }

    pub fn no_route() -> Self {
        Self::text(404, "404 page not found\n")
    }

    /// From the authentication filter, whose status is a string.
    pub fn must_authenticate() -> Self {
        let message = "Unauthorized 401: must authenticate";
        Self::json(401, &json!({"type": "error", "status": "401", "message": message}))
    }

    /// From an API handler, whose status is a number.
    pub fn api_error(status: u16, code: &str, message: &str) -> Self {
        let error = json!({
            "type": "error", "baseType": "error", "status": status, "code": code, "message": message,
        });
        Self::json(status, &error)
    }

    /// From a login handler of 2.13 or later, for most failures.
    pub fn api_error_without_message(status: u16, code: &str) -> Self {
        let error = json!({"type": "error", "baseType": "error", "status": status, "code": code});
        Self::json(status, &error)
    }

    pub fn missing_object(resource: &str, name: &str) -> Self {
        let message = format!("{resource}.management.cattle.io \"{name}\" not found");
        Self::api_error(404, "NotFound", &message)
    }

    /// From the cluster proxy.
    pub fn proxy_error(status: u16, code: &str, message: &str) -> Self {
        let error = json!({
            "Code": {"Code": code, "Status": status},
            "Message": message,
            "Cause": null,
            "FieldName": "",
        });
        Self::json(status, &error)
    }

    pub fn kubernetes_error(status: u16, reason: &str, message: &str) -> Self {
        Self::json(status, &failure(status, reason, message))
    }

    /// A Kubernetes error whose `details` name the resource that it is about.
    pub fn resource_error(status: u16, reason: &str, message: &str, details: Value) -> Self {
        let mut error = failure(status, reason, message);
        error["details"] = details;
        Self::json(status, &error)
    }
}

fn failure(status: u16, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": status,
    })
}

/// A `/v3` list of `resource`, such as `token`, on the server at `url`.
pub(super) fn collection(url: &str, resource: &str, data: Vec<Value>) -> Value {
    let own = format!("{url}/v3/{resource}s");
    json!({
        "type": "collection", "resourceType": resource, "links": {"self": own},
        "createTypes": {resource: own}, "actions": {}, "pagination": {"limit": 1000},
        "data": Value::Array(data),
    })
}
