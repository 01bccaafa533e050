//! Provider lists and login, on `/v3-public` and `/v1-public`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{Call, Reply};
use super::state::State;
use super::tokens::NewToken;
use super::{Generation, Provider, Switch, User, settings, v3_tokens};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Login {
    #[serde(rename = "type")]
    type_name: String,
    username: String,
    password: String,
    #[serde(rename = "id_token")]
    id_token: String,
    response_type: String,
    description: String,
}

pub(super) fn list_v1(state: &State) -> Reply {
    let data: Vec<_> = listed(state).map(|provider| entry(state, provider)).collect();
    Reply::json(200, &json!({"data": data}))
}

pub(super) fn list_v3(state: &State) -> Reply {
    let mut providers: Vec<_> = listed(state).collect();
    providers.sort_by_key(|provider| provider.id());
    let data: Vec<_> = providers.into_iter().map(|provider| entry_v3(state, provider)).collect();
    let own = format!("{}/v3-public/authProviders", state.url);
    let collection = json!({
        "type": "collection",
        "resourceType": "authProvider",
        "links": {"self": own},
        "actions": {},
        "pagination": {"limit": 1000, "total": data.len()},
        "sort": {
            "order": "asc",
            "reverse": format!("{own}?order=desc"),
            "links": {"type": format!("{own}?sort=type"), "uuid": format!("{own}?sort=uuid")},
        },
        "filters": {
            "created": null, "creatorId": null, "name": null, "removed": null, "type": null,
            "uuid": null, "logoutAllEnabled": null, "logoutAllForced": null,
            "logoutAllSupported": null,
        },
        "data": data,
    });
    Reply::json(200, &collection)
}

pub(super) fn log_in_v3(state: &mut State, call: &Call, collection: &str, id: &str) -> Reply {
    state.login_attempts += 1;
    let provider = collection.strip_suffix('s').and_then(Provider::from_type_name);
    let Some(provider) = provider.filter(|provider| provider.id() == id) else {
        return Reply::api_error(404, "NotFound", "failed to find schema");
    };
    match serde_json::from_slice(&call.body) {
        Ok(login) => log_in(state, provider, login),
        Err(_) => invalid_body(state),
    }
}

pub(super) fn log_in_v1(state: &mut State, call: &Call) -> Reply {
    state.login_attempts += 1;
    let Ok(login) = serde_json::from_slice::<Login>(&call.body) else { return invalid_body(state) };
    match Provider::from_type_name(&login.type_name) {
        Some(provider) => log_in(state, provider, login),
        None => invalid_body(state),
    }
}

fn log_in(state: &mut State, provider: Provider, login: Login) -> Reply {
    if is_hidden(state, provider) {
        return failure(state, 404, "NotFound", "");
    }
    let takes_this_login = Provider::PASSWORD.contains(&provider) || provider == Provider::AzureAd;
    if !takes_this_login || !state.providers.contains(&provider) {
        return failure(state, 500, "ServerError", "Server error while authenticating");
    }
    let Some(user) = identify(state, provider, &login) else {
        let local = provider == Provider::Local;
        let message = if local { "authentication failed" } else { "Unauthorized" };
        return Reply::api_error(401, "Unauthorized", message);
    };
    if state.deactivated.contains(&user.id) {
        return failure(state, 403, "PermissionDenied", "Permission Denied");
    }

    let token = if let Some(rest) = login.response_type.strip_prefix("kubeconfig") {
        state.issue_kubeconfig_token(&user, rest.strip_prefix('_'))
    } else {
        let session = NewToken {
            kind: Some("session".to_owned()),
            description: login.description,
            ttl_ms: state.ttl_setting(settings::SESSION_TTL),
            ..NewToken::default()
        };
        state.issue(&user, session)
    };
    if login.response_type == "cookie" {
        let cookie = format!("R_SESS={}; Path=/; HttpOnly; Secure", token.bearer());
        return Reply::untyped(200, "").with_header("set-cookie", &cookie);
    }
    let mut body = if state.since(Generation::V2_13) {
        let expires = token.expires_text();
        json!({"id": token.name, "type": "token", "baseType": "token", "expiresAt": expires})
    } else {
        let mut full = v3_tokens::render(state, &token, token.issued);
        full["links"] = json!({"self": format!("{}/v3-public/tokens/{}", state.url, token.name)});
        full
    };
    body["token"] = token.bearer().into();
    Reply::json(201, &body)
}

fn identify(state: &State, provider: Provider, login: &Login) -> Option<User> {
    let mut users = state.users.iter().filter(|user| user.provider == provider);
    if provider == Provider::AzureAd {
        let object_id = state.azure.verify(&login.id_token, state.now())?;
        return users.find(|user| user.id == object_id).cloned();
    }
    users.find(|user| user.name == login.username && user.password == login.password).cloned()
}

fn invalid_body(state: &State) -> Reply {
    failure(state, 422, "InvalidBodyContent", "")
}

fn failure(state: &State, status: u16, code: &str, message: &str) -> Reply {
    if state.since(Generation::V2_13) {
        Reply::api_error_without_message(status, code)
    } else {
        Reply::api_error(status, code, message)
    }
}

fn is_hidden(state: &State, provider: Provider) -> bool {
    provider == Provider::Local && state.is_on(Switch::HideLocalProvider)
}

fn listed(state: &State) -> impl Iterator<Item = Provider> {
    state.providers.iter().copied().filter(|&provider| !is_hidden(state, provider))
}

fn entry(state: &State, provider: Provider) -> Value {
    let mut entry = match provider {
        Provider::AzureAd => state.azure.provider_fields(),
        _ => json!({}),
    };
    entry["id"] = provider.id().into();
    entry["type"] = match (provider, state.generation) {
        (Provider::Google, Generation::V2_8) => "googleOauthProvider".into(),
        _ => provider.type_name().into(),
    };
    let is_saml = Provider::SAML.contains(&provider);
    entry["logoutAllEnabled"] = false.into();
    entry["logoutAllForced"] = false.into();
    entry["logoutAllSupported"] = is_saml.into();
    if is_saml {
        entry["redirectUrl"] = format!("{}/v1-saml/{}/login", state.url, provider.id()).into();
    }
    entry
}

fn entry_v3(state: &State, provider: Provider) -> Value {
    let own = format!("{}/v3-public/{}s/{}", state.url, provider.type_name(), provider.id());
    let mut entry = entry(state, provider);
    entry["baseType"] = "authProvider".into();
    entry["creatorId"] = Value::Null;
    entry["actions"] = json!({"login": format!("{own}?action=login")});
    entry["links"] = json!({"self": own});
    entry
}
