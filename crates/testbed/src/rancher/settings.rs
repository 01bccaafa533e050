//! The names of the server's settings, and their API.

use serde_json::{Value, json};

use super::Generation;
use super::http::Reply;
use super::state::State;

pub const SESSION_TTL: &str = "auth-user-session-ttl-minutes";
pub const SESSION_IDLE_TTL: &str = "auth-user-session-idle-ttl-minutes";
pub const KUBECONFIG_TTL: &str = "kubeconfig-default-token-ttl-minutes";
pub const MAX_TTL: &str = "auth-token-max-ttl-minutes";
pub const GENERATE_TOKEN: &str = "kubeconfig-generate-token";
pub const CACERTS: &str = "cacerts";
pub const SERVER_URL: &str = "server-url";

/// Name, default, and the first generation that has the setting.
const KNOWN: [(&str, &str, Generation); 7] = [
    (SESSION_TTL, "960", Generation::V2_8),
    (SESSION_IDLE_TTL, "960", Generation::V2_12),
    (KUBECONFIG_TTL, "43200", Generation::V2_8),
    (MAX_TTL, "129600", Generation::V2_8),
    (GENERATE_TOKEN, "true", Generation::V2_8),
    (CACERTS, "", Generation::V2_8),
    (SERVER_URL, "", Generation::V2_8),
];

impl State {
    pub(super) fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or(self.default_of(name).unwrap_or(""), String::as_str)
    }

    /// A setting in minutes, as milliseconds.
    pub(super) fn ttl_setting(&self, name: &str) -> i64 {
        self.setting(name).parse::<i64>().expect("a setting in whole minutes") * 60_000
    }

    /// The ttl granted for `asked` milliseconds, where 0 asks for the most and means never.
    pub(super) fn clamp_ttl(&self, asked: i64) -> i64 {
        match (asked, self.ttl_setting(MAX_TTL)) {
            (asked, 0) => asked,
            (0, maximum) => maximum,
            (asked, maximum) => asked.min(maximum),
        }
    }

    fn default_of(&self, name: &str) -> Option<&'static str> {
        KNOWN.iter().find(|known| known.0 == name && self.since(known.2)).map(|known| known.1)
    }
}

pub(super) fn get(state: &State, name: &str) -> Reply {
    match render(state, name) {
        Some(setting) => Reply::json(200, &setting),
        None => Reply::missing_object("settings", name),
    }
}

pub(super) fn list(state: &State) -> Reply {
    let data: Vec<_> = KNOWN.iter().filter_map(|known| render(state, known.0)).collect();
    Reply::json(200, &json!({"type": "collection", "resourceType": "setting", "data": data}))
}

fn render(state: &State, name: &str) -> Option<Value> {
    let customized = state.settings.contains_key(name);
    Some(json!({
        "id": name,
        "name": name,
        "type": "setting",
        "baseType": "setting",
        "value": state.setting(name),
        "default": state.default_of(name)?,
        "customized": customized,
        "source": if customized { "db" } else { "default" },
    }))
}
