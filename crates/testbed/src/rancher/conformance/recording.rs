//! A file of recorded exchanges, and sending one of its requests to the double.
//!
//! The file has one JSON object a line: `case`, `request` (`method`, `path`, `bearer` as a token
//! name, `body`) and `response` (`status`, `contentType`, `body`). Its host is
//! `rancher.example.com`, and its secrets read `SECRET`.

use std::path::Path;

use anyhow::Context;
use reqwest::blocking::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{PATIENCE, Rancher};

pub const RECORDED_HOST: &str = "rancher.example.com";
/// The length of the random end of a token's name.
const NAME_SUFFIX: usize = 5;

#[derive(Deserialize)]
pub struct Exchange {
    pub case: String,
    pub request: Request,
    pub response: Value,
}

#[derive(Deserialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub bearer: Option<String>,
    pub body: Value,
}

pub fn read(file: &Path) -> anyhow::Result<Vec<Exchange>> {
    let text = std::fs::read_to_string(file).with_context(|| format!("read {}", file.display()))?;
    let exchanges: Result<Vec<Exchange>, _> =
        serde_json::Deserializer::from_str(&text).into_iter().collect();
    let exchanges = exchanges.with_context(|| format!("parse {}", file.display()))?;
    anyhow::ensure!(!exchanges.is_empty(), "{} holds no exchange", file.display());
    Ok(exchanges)
}

impl Exchange {
    pub fn says(&self, words: &str) -> bool {
        self.case.contains(words)
    }

    /// The last segment of the path, which is a token's name in a request about one token.
    pub fn subject(&self) -> &str {
        self.request.path.rsplit('/').next().unwrap_or_default()
    }

    /// The recorded method and body at `path`, with no credential.
    pub fn request_to(&self, rancher: &Rancher, path: &str) -> anyhow::Result<RequestBuilder> {
        anyhow::ensure!(path.starts_with('/'), "the path must begin with a slash");
        let client = Client::builder()
            .tls_certs_only([rancher.pki().root()])
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .timeout(PATIENCE)
            .build()?;
        let request = client.request(self.request.method.parse()?, rancher.url() + path);
        Ok(match &self.request.body {
            Value::Null => request,
            Value::String(raw) => request.body(raw.clone()),
            body => request.json(body),
        })
    }
}

/// The response in the recording's form.
pub fn send(request: RequestBuilder) -> anyhow::Result<Value> {
    let response = request.send()?;
    let status = response.status().as_u16();
    let content_type = response.headers().get("content-type").cloned();
    let content_type = content_type.as_ref().map(|value| value.to_str()).transpose()?;
    let text = response.text()?;
    let body = text.parse().unwrap_or(Value::String(text));
    Ok(json!({"status": status, "contentType": content_type, "body": body}))
}

/// A token's name without its random end.
pub fn stem(name: &str) -> Option<&str> {
    name.get(..name.len().checked_sub(NAME_SUFFIX)?)
}
