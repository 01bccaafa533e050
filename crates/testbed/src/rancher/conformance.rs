//! Replays exchanges recorded from Rancher 2.12 against the double.
//!
//! The file has one JSON object a line: `case`, `request` (`method`, `path`, `bearer` as a token
//! name, `body`) and `response` (`status`, `contentType`, `body`). Its host is
//! `rancher.example.com`, its secrets read `SECRET`, and its user is `ann` with password `pw-ann`.
//! A recording shows no set-up, so the state that a case needs is inferred from its title.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiKey, Cluster, Generation, Provider, Rancher, TokenInfo, User, settings};

const RECORDED_URL: &str = "https://rancher.example.com";
/// Fields of which only the presence and type can agree.
const VOLATILE: [&str; 5] = ["created", "createdTS", "lastUsedAt", "lastUsedAtTS", "uuid"];
/// The length of the random end of a token's name.
const NAME_SUFFIX: usize = 5;

/// Displays as "N of M agree", and then each difference.
pub struct Report {
    pub total: usize,
    /// The title of each case that differs, with its differences.
    pub disagreements: Vec<(String, Vec<String>)>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} of {} agree", self.total - self.disagreements.len(), self.total)?;
        for (case, differences) in &self.disagreements {
            for difference in differences {
                writeln!(f, "{case}: {difference}")?;
            }
        }
        Ok(())
    }
}

/// Compares status, content type, JSON keys and every value that is not volatile. An expiry is
/// compared as its distance from the creation time.
pub fn replay(file: &Path) -> anyhow::Result<Report> {
    let text = std::fs::read_to_string(file).with_context(|| format!("read {}", file.display()))?;
    let mut replay = Replay::new();
    let mut report = Report { total: 0, disagreements: Vec::new() };
    for exchange in serde_json::Deserializer::from_str(&text).into_iter::<Exchange>() {
        let exchange = exchange.with_context(|| format!("parse {}", file.display()))?;
        let differences = replay.run(&exchange).with_context(|| exchange.case.clone())?;
        report.total += 1;
        if !differences.is_empty() {
            report.disagreements.push((exchange.case, differences));
        }
    }
    anyhow::ensure!(report.total > 0, "{} holds no exchange", file.display());
    Ok(report)
}

#[derive(Deserialize)]
struct Exchange {
    case: String,
    request: RecordedRequest,
    response: Value,
}

#[derive(Deserialize)]
struct RecordedRequest {
    method: String,
    path: String,
    bearer: Option<String>,
    body: Value,
}

struct Replay {
    rancher: Rancher,
    ann: User,
    /// The double's counterpart of each recorded token name.
    tokens: HashMap<String, TokenInfo>,
}

impl Replay {
    fn new() -> Self {
        let rancher = Rancher::start(Generation::V2_12);
        let ann = rancher.add_user_with("ann", "pw-ann", Provider::Local);
        Self { rancher, ann, tokens: HashMap::new() }
    }

    fn run(&mut self, exchange: &Exchange) -> anyhow::Result<Vec<String>> {
        self.prepare(exchange)?;
        let response = self.send(exchange)?;
        let ids = (exchange.response["body"]["id"].as_str(), response["body"]["id"].as_str());
        if let (Some(recorded), Some(ours)) = ids
            && stem(recorded) == stem(ours)
            && let Some(token) = self.rancher.token(ours)
        {
            self.tokens.entry(recorded.to_owned()).or_insert(token);
        }

        let mut text = response.to_string().replace(&self.rancher.url(), RECORDED_URL);
        for (recorded, token) in &self.tokens {
            text = text.replace(&token.bearer, &format!("{recorded}:SECRET"));
            text = text.replace(&token.name, recorded);
        }
        let (recorded, ours) = (steady(exchange.response.clone()), steady(text.parse()?));
        let mut differences = Vec::new();
        compare("", Some(&recorded), Some(&ours), &mut differences);
        Ok(differences)
    }

    fn prepare(&mut self, exchange: &Exchange) -> anyhow::Result<()> {
        let rancher = &self.rancher;
        let says = |words| exchange.case.contains(words);
        let subject = exchange.request.path.rsplit('/').next().unwrap_or_default();

        let (kubeconfig_ttl, max_ttl) = match () {
            () if says("kubeconfig default of 1 minute") => (1, 129_600),
            () if says("maximum of 1 minute") => (43_200, 1),
            () if says("maximum 0") => (43_200, 0),
            () if says("both settings 0") => (0, 0),
            () => (43_200, 129_600),
        };
        rancher.set_setting(settings::KUBECONFIG_TTL, kubeconfig_ttl);
        rancher.set_setting(settings::MAX_TTL, max_ttl);

        if says("another user's token") {
            let token = rancher.create_key(&rancher.add_user("bob"), &ApiKey::default());
            self.tokens.insert(subject.to_owned(), token);
        } else if says("read an expired token") {
            let key = ApiKey { ttl: Some(Duration::from_secs(2)), ..ApiKey::default() };
            self.tokens.insert(subject.to_owned(), rancher.create_key(&self.ann, &key));
            rancher.advance_clock(Duration::from_secs(3));
        } else if says("a second after creation") {
            // The recorded token has a `lastUsedAt`, so it had been used at its cluster.
            let token = self.known(subject)?;
            let id = token.cluster.as_deref().unwrap_or("local");
            rancher.add_cluster(Cluster::new(id, "prod"));
            let url = format!("{}/v3/clusters/{id}", rancher.url());
            rancher.pki().client().get(url).bearer_auth(&token.bearer).send()?;
            rancher.advance_clock(Duration::from_secs(1));
        } else if says("a disabled token") {
            rancher.disable_token(&self.known(subject)?.name);
        } else if says("deactivated user") {
            rancher.deactivate_user(&self.ann);
        }
        Ok(())
    }

    fn send(&self, Exchange { case, request, .. }: &Exchange) -> anyhow::Result<Value> {
        let segments = request.path.split('/');
        let path: Vec<_> =
            segments.map(|part| self.tokens.get(part).map_or(part, |token| &token.name)).collect();
        anyhow::ensure!(request.path.starts_with('/'), "the path must begin with a slash");
        let url = self.rancher.url() + &path.join("/");
        let mut builder = self.rancher.pki().client().request(request.method.parse()?, url);
        if let Some(name) = &request.bearer {
            let spoiler = if case.contains("wrong secret") { "x" } else { "" };
            builder = builder.bearer_auth(format!("{}{spoiler}", self.known(name)?.bearer));
        }
        if case.contains("Mozilla") {
            builder = builder.header("user-agent", "Mozilla/5.0");
        }
        let response = match &request.body {
            Value::Null => builder,
            Value::String(raw) => builder.body(raw.clone()),
            body => builder.json(body),
        }
        .send()?;

        let status = response.status().as_u16();
        let content_type = response.headers().get("content-type").cloned();
        let content_type = content_type.as_ref().map(|value| value.to_str()).transpose()?;
        let text = response.text()?;
        let body = text.parse().unwrap_or(Value::String(text));
        Ok(json!({"status": status, "contentType": content_type, "body": body}))
    }

    fn known(&self, name: &str) -> anyhow::Result<&TokenInfo> {
        self.tokens.get(name).with_context(|| format!("no earlier case created {name}"))
    }
}

fn stem(name: &str) -> Option<&str> {
    name.get(..name.len().checked_sub(NAME_SUFFIX)?)
}

/// Replaces what differs from run to run with what must not.
fn steady(mut response: Value) -> Value {
    let Some(body) = response["body"].as_object_mut() else { return response };
    let time = |field| body.get(field)?.as_str()?.parse::<Timestamp>().ok();
    if let (Some(created), Some(expires)) = (time("created"), time("expiresAt")) {
        body["expiresAt"] = format!("{:#} after creation", expires.duration_since(created)).into();
    }
    for field in VOLATILE {
        match body.get_mut(field) {
            Some(value @ Value::String(_)) => *value = "a string".into(),
            Some(value @ Value::Number(_)) => *value = "a number".into(),
            _ => {}
        }
    }
    response
}

fn compare(path: &str, recorded: Option<&Value>, ours: Option<&Value>, found: &mut Vec<String>) {
    if let (Some(Value::Object(recorded)), Some(Value::Object(ours))) = (recorded, ours) {
        for key in recorded.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
            compare(&format!("{path}.{key}"), recorded.get(key), ours.get(key), found);
        }
    } else if recorded != ours {
        let show = |value: Option<&Value>| value.map_or("nothing".to_owned(), Value::to_string);
        found.push(format!("{path}: recorded {}, the double gave {}", show(recorded), show(ours)));
    }
}
