//! Runs the 2.12 recording in order against one double. Its user is `ann`, with password `pw-ann`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;

use super::recording::{self, Exchange, RECORDED_HOST, stem};
use crate::rancher::{ApiKey, Cluster, Generation, Provider, Rancher, TokenInfo, User, settings};

pub struct Script {
    rancher: Rancher,
    ann: User,
    /// The double's counterpart of each recorded token name.
    tokens: HashMap<String, TokenInfo>,
}

impl Script {
    pub fn new() -> Self {
        let rancher = Rancher::start(Generation::V2_12);
        let ann = rancher.add_user_with("ann", "pw-ann", Provider::Local);
        Self { rancher, ann, tokens: HashMap::new() }
    }

    /// The double's response, with the recording's host and token names.
    pub fn run(&mut self, exchange: &Exchange) -> anyhow::Result<Value> {
        self.prepare(exchange)?;
        let response = self.send(exchange)?;
        let ids = (exchange.response["body"]["id"].as_str(), response["body"]["id"].as_str());
        if let (Some(recorded), Some(ours)) = ids
            && stem(recorded) == stem(ours)
            && let Some(token) = self.rancher.token(ours)
        {
            self.tokens.entry(recorded.to_owned()).or_insert(token);
        }

        let mut text = response.to_string().replace(&self.rancher.host(), RECORDED_HOST);
        for (recorded, token) in &self.tokens {
            text = text.replace(&token.bearer, &format!("{recorded}:SECRET"));
            text = text.replace(&token.name, recorded);
        }
        Ok(text.parse()?)
    }

    fn prepare(&mut self, exchange: &Exchange) -> anyhow::Result<()> {
        let rancher = &self.rancher;
        let says = |words| exchange.says(words);
        let subject = exchange.subject();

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

    fn send(&self, exchange: &Exchange) -> anyhow::Result<Value> {
        let Exchange { case, request, .. } = exchange;
        let segments = request.path.split('/');
        let path: Vec<_> =
            segments.map(|part| self.tokens.get(part).map_or(part, |token| &token.name)).collect();
        let mut builder = exchange.request_to(&self.rancher, &path.join("/"))?;
        if let Some(name) = &request.bearer {
            let spoiler = if case.contains("wrong secret") { "x" } else { "" };
            builder = builder.bearer_auth(format!("{}{spoiler}", self.known(name)?.bearer));
        }
        if case.contains("Mozilla") {
            builder = builder.header("user-agent", "Mozilla/5.0");
        }
        recording::send(builder)
    }

    fn known(&self, name: &str) -> anyhow::Result<&TokenInfo> {
        self.tokens.get(name).with_context(|| format!("no earlier case created {name}"))
    }
}
