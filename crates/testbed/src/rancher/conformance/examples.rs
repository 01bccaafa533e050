//! Runs each exchange of the 2.15 recording against a double of its own, because the exchanges
//! come from several set-ups.

use anyhow::Context;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;
use url::Url;

use super::recorded_tokens::RecordedToken;
use super::recording::{self, Exchange, RECORDED_HOST, stem};
use crate::rancher::dashboard::pkce_challenge;
use crate::rancher::dashboard_state::Code;
use crate::rancher::tokens::name_of;
use crate::rancher::{
    Ace, ApiKey, Cluster, Generation, OidcClient, Provider, Rancher, Switch, User, settings,
};

const ANN: &str = "u-dxq8f";
const BOB: &str = "u-dkjjc";
const DEV: &str = "u-69mcx";
const ADMIN: &str = "user-6hbk4";
const PROD: &str = "c-m-abc123";
/// The bearers that no response describes, with their user and cluster. Any other such is Bob's.
const UNDESCRIBED: [(&str, &str, Option<&str>); 5] = [
    ("token-fmv2w", ADMIN, Some("local")),
    ("token-r6flj", ADMIN, Some("local")),
    ("token-p7rvh", ADMIN, None),
    ("token-z2k8s", ADMIN, None),
    ("token-mswrt", DEV, None),
];
const CLIENT_ID: &str = "client-59cj7g5n5b";

pub fn reason_to_leave_out(exchange: &Exchange) -> Option<&'static str> {
    let request = &exchange.request;
    if exchange.says("[from kube-apiserver") && exchange.response["status"] == 200 {
        Some("an object from kube-apiserver, to which the double forwards this request too")
    } else if request.path.ends_with("/kubeconfigs") || request.path.contains("/useractivities") {
        Some("kubecred never calls this API, so the double lacks it")
    } else if request.body["finalRedirectUrl"].is_string() {
        Some("only the dashboard sends this, and the double has no SAML identity provider")
    } else {
        None
    }
}

pub struct Examples<'a> {
    exchanges: &'a [Exchange],
    /// In the recording's order, so that a token's first entry is its state before any update.
    tokens: Vec<RecordedToken>,
}

impl<'a> Examples<'a> {
    pub fn new(exchanges: &'a [Exchange]) -> Self {
        let tokens = exchanges.iter().flat_map(|it| RecordedToken::all_in(&it.response)).collect();
        Self { exchanges, tokens }
    }

    /// The double's response, with the recording's hosts, token names and placeholders.
    pub fn run(&self, exchange: &Exchange) -> anyhow::Result<Value> {
        let rancher = Rancher::start(Generation::V2_15);
        add_users(&rancher, exchange);
        self.add_clusters(&rancher, exchange);
        self.plant_tokens(&rancher, exchange)?;
        let request = exchange.request_to(&rancher, &exchange.request.path)?;
        let mut request = set_up_oidc(&rancher, exchange, request)?;
        self.configure(&rancher, exchange)?;
        if let Some(name) = &exchange.request.bearer {
            let bearer = rancher.token(name_of(name)).map_or(name.clone(), |token| token.bearer);
            if exchange.says("after its logout") {
                let logout = rancher.pki().client().post(rancher.url() + "/v1/logout");
                logout.bearer_auth(&bearer).send()?.error_for_status()?;
            }
            request = request.bearer_auth(bearer);
        }
        let response = recording::send(request)?;
        Ok(as_recorded(&rancher, exchange, response.to_string()).parse()?)
    }

    fn add_clusters(&self, rancher: &Rancher, exchange: &Exchange) {
        let ann = user(rancher, ANN);
        let staging = Cluster::new("c-m-new456", "staging");
        rancher.add_cluster(staging.unprovisioned().only_for(&[&ann]));
        rancher.add_cluster(Cluster::new("local", "local").only_for(&[]));
        let prod = Cluster::new(PROD, "prod");
        rancher.add_cluster(if exchange.says("ACE") { prod.with_ace(Ace::Fqdn) } else { prod });
        let ca_pem = self.find_text("/body/data/0/localClusterAuthEndpoint/caCerts");
        let mut state = rancher.state();
        if let Some(endpoint) = state.clusters.get_mut(PROD).and_then(|it| it.endpoint.as_mut()) {
            ca_pem.unwrap_or_default().clone_into(&mut endpoint.ca_pem);
        }
    }

    /// Plants the caller, the token that the path names, and the tokens of a list.
    fn plant_tokens(&self, rancher: &Rancher, exchange: &Exchange) -> anyhow::Result<()> {
        let described = |name: &str| self.tokens.iter().find(|token| token.name == name).cloned();
        let mut tokens = Vec::new();
        let has_token = !exchange.says("bad token") && !exchange.says("OIDC access token");
        if let Some(bearer) = exchange.request.bearer.as_deref().filter(|_| has_token) {
            tokens.push(described(name_of(bearer)).unwrap_or_else(|| undescribed(bearer)));
        }
        if !exchange.says("missing") && !exchange.says("deleted") {
            tokens.extend(described(exchange.subject()));
        }
        if ["GET", "DELETE"].contains(&exchange.request.method.as_str()) {
            tokens.extend(RecordedToken::all_in(&exchange.response));
        }
        if exchange.says("ext list, first page") {
            tokens.push(undescribed("ext/token-zzzzz"));
        }
        if !exchange.says("admin") {
            // The double must leave these out of every list.
            let other = rancher.add_user("other");
            rancher.create_key(&other, &ApiKey::default());
            rancher.create_key(&other, &ApiKey { ext: true, ..ApiKey::default() });
        }
        tokens.iter().try_for_each(|token| token.plant(rancher))
    }

    fn configure(&self, rancher: &Rancher, exchange: &Exchange) -> anyhow::Result<()> {
        let cacerts = self.exchanges.iter().find(|it| it.request.path == "/v3/settings/cacerts");
        if let Some(pem) = cacerts.and_then(|it| it.response["body"]["value"].as_str()) {
            rancher.set_setting(settings::CACERTS, pem);
        }
        for (words, switch) in [
            ("token-hashing on", Switch::TokenHashing),
            ("ext API down", Switch::ExtUnavailable),
            ("v3-public turned off", Switch::NoV3Public),
            ("local hidden", Switch::HideLocalProvider),
        ] {
            if exchange.says(words) {
                rancher.switch_on(switch);
            }
        }
        if exchange.says("no maximum") {
            rancher.set_setting(settings::MAX_TTL, 0);
        } else if exchange.says("fixed by the environment") {
            rancher.set_setting_from_env(settings::MAX_TTL, 10_080);
        } else if exchange.says("kubeconfig-generate-token false") {
            rancher.set_setting(settings::GENERATE_TOKEN, false);
        } else if exchange.says("SAML result") {
            let key = self.exchanges.iter().find_map(|it| it.request.body["publicKey"].as_str());
            let parameters = [
                ("requestId", exchange.subject()),
                ("publicKey", key.context("no exchange starts a SAML login")?),
                ("responseType", "kubeconfig"),
            ];
            let page = rancher.url() + "/dashboard/auth/login";
            rancher.browse(Url::parse_with_params(&page, parameters)?.as_str());
        }
        Ok(())
    }

    /// The first text that a response has at `pointer`.
    fn find_text(&self, pointer: &str) -> Option<&str> {
        self.exchanges.iter().find_map(|exchange| exchange.response.pointer(pointer)?.as_str())
    }
}

fn add_users(rancher: &Rancher, exchange: &Exchange) {
    let add = |id: &str, name, provider| {
        rancher.add_user_with(name, "pw", provider);
        let mut state = rancher.state();
        let added = state.users.last_mut().expect("the new user");
        id.clone_into(&mut added.id);
        if id == ADMIN {
            "Default Admin".clone_into(&mut added.display_name);
        }
        added.clone()
    };
    add(ANN, "ann", Provider::Local);
    add(BOB, "bob", Provider::Local);
    add(DEV, "dev", Provider::Local);
    add("u-cxz6b6s6yh", "sam", Provider::KeyCloak);
    rancher.deactivate_user(&add("u-78xgx", "carol", Provider::Local));
    rancher.make_administrator(&add(ADMIN, "admin", Provider::Local));
    if exchange.says("OpenLDAP") {
        add("u-3ymrkrjjbn", "lee", Provider::OpenLdap);
    }
}

fn user(rancher: &Rancher, id: &str) -> User {
    rancher.state().users.iter().find(|user| user.id == id).expect("an added user").clone()
}

fn undescribed(bearer: &str) -> RecordedToken {
    let known = UNDESCRIBED.into_iter().find(|(name, ..)| *name == bearer);
    let (_, user_id, cluster) = known.unwrap_or((bearer, BOB, None));
    RecordedToken {
        name: name_of(bearer).to_owned(),
        user_id: user_id.to_owned(),
        ext: bearer.starts_with("ext/"),
        cluster: cluster.map(str::to_owned),
        ..RecordedToken::default()
    }
}

/// Gives the provider a client and a session of Ann's, for which the recording's placeholders
/// `CODE` and `JWT` are valid. Adds the credential that the title names to `request`.
fn set_up_oidc(
    rancher: &Rancher,
    exchange: &Exchange,
    request: RequestBuilder,
) -> anyhow::Result<RequestBuilder> {
    if !exchange.case.to_lowercase().contains("oidc") || exchange.says("feature off") {
        return Ok(request);
    }
    rancher.enable_oidc_provider();
    if exchange.says("no clients") {
        return Ok(request);
    }
    let session = ApiKey { kind: Some("session"), ..ApiKey::default() };
    let session = rancher.create_key(&user(rancher, ANN), &session);
    let client = OidcClient {
        id: CLIENT_ID.into(),
        secret: "SECRET".into(),
        redirect_uri: "http://localhost:8000".into(),
    };
    let code = Code {
        client: client.clone(),
        session: session.name.clone(),
        challenge: pkce_challenge("SECRET"),
        nonce: None,
        has_offline_access: exchange.case == "oidc token",
    };
    {
        let mut state = rancher.state();
        let provider = state.dashboard.oidc_provider.as_mut().expect("the feature is on");
        provider.clients.push(client);
        provider.codes.insert("CODE".into(), code.clone());
        provider.refresh_tokens.insert("JWT".into(), code);
        provider.access_tokens.insert("JWT".into(), (session.name.clone(), jiff::Timestamp::MAX));
    }
    if exchange.says("after the session's end") {
        rancher.delete_token(&session.name);
    } else if exchange.says("the same code again") {
        let first = exchange.request_to(rancher, &exchange.request.path)?;
        first.basic_auth(CLIENT_ID, Some("wrong")).send()?;
    }
    Ok(if exchange.says("wrong secret") {
        request.basic_auth(CLIENT_ID, Some("wrong"))
    } else if exchange.says("Basic") {
        request.basic_auth(CLIENT_ID, Some("SECRET"))
    } else if exchange.says("authorize") && !exchange.says("no session") {
        request.header("cookie", format!("R_SESS={}", session.bearer))
    } else {
        request
    })
}

/// Puts the recording's words in place of what the double has made up.
fn as_recorded(rancher: &Rancher, exchange: &Exchange, mut text: String) -> String {
    text = text.replace(&rancher.host(), RECORDED_HOST);
    if let Some(newest) = rancher.tokens().last()
        && let Some(recorded) = new_token_name(exchange)
        && stem(&recorded) == stem(&newest.name)
    {
        text = text.replace(&newest.name, &recorded);
    }
    let state = rancher.state();
    for token in state.tokens.values() {
        text = text.replace(&token.secret, "SECRET");
    }
    for endpoint in state.clusters.values().filter_map(|entry| entry.endpoint.as_ref()) {
        text = text.replace(&endpoint.host(), "prod.example.com:6443");
    }
    for code in state.dashboard.oidc_provider.iter().flat_map(|provider| provider.codes.keys()) {
        text = text.replace(code, "CODE");
    }
    text
}

/// The name of the token whose bearer the recorded response gives out.
fn new_token_name(exchange: &Exchange) -> Option<String> {
    let text = exchange.response.to_string();
    let (before, _) = text.split_once(":SECRET")?;
    before.rsplit(['"', '/']).next().map(str::to_owned)
}
