//! The names of the server's settings, and their API.

use serde_json::{Value, json};

use super::Generation;
use super::http::Reply;
pub use super::state::ListBehavior;
use super::state::State;

pub const SESSION_TTL: &str = "auth-user-session-ttl-minutes";
pub const SESSION_IDLE_TTL: &str = "auth-user-session-idle-ttl-minutes";
pub const KUBECONFIG_TTL: &str = "kubeconfig-default-token-ttl-minutes";
pub const MAX_TTL: &str = "auth-token-max-ttl-minutes";
pub const GENERATE_TOKEN: &str = "kubeconfig-generate-token";
/// No release has this setting or the next. The double has each from when a test sets it.
pub const DEFAULT_TTL: &str = "auth-token-default-ttl-minutes";
pub const KUBECONFIG_MAX_TTL: &str = "kubeconfig-max-token-ttl-minutes";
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
        let is_default = asked == 0 && self.default_of(DEFAULT_TTL).is_some();
        let asked = if is_default { self.ttl_setting(DEFAULT_TTL) } else { asked };
        clamp(asked, self.ttl_setting(MAX_TTL))
    }

    /// The ttl of a new kubeconfig token.
    pub(super) fn kubeconfig_ttl(&self) -> i64 {
        let ceiling = self.default_of(KUBECONFIG_MAX_TTL).map_or(MAX_TTL, |_| KUBECONFIG_MAX_TTL);
        clamp(self.ttl_setting(KUBECONFIG_TTL), self.ttl_setting(ceiling))
    }

    fn default_of(&self, name: &str) -> Option<&'static str> {
        defaults(self).find(|setting| setting.0 == name).map(|setting| setting.1)
    }
}

/// The name and default of each setting that the server has.
pub(super) fn defaults(state: &State) -> impl Iterator<Item = (&'static str, &'static str)> {
    let released =
        KNOWN.iter().filter(|known| state.since(known.2)).map(|known| (known.0, known.1));
    let unreleased = [DEFAULT_TTL, KUBECONFIG_MAX_TTL].into_iter();
    released.chain(
        unreleased.filter(|name| state.settings.contains_key(*name)).map(|name| (name, "129600")),
    )
}

fn clamp(asked: i64, maximum: i64) -> i64 {
    match (asked, maximum) {
        (asked, 0) => asked,
        (0, maximum) => maximum,
        (asked, maximum) => asked.min(maximum),
    }
}

pub(super) fn get(state: &State, name: &str) -> Reply {
    match render(state, name) {
        Some(setting) => Reply::json(200, &setting),
        None => Reply::missing_object("settings", name),
    }
}

pub(super) fn list(state: &State) -> Reply {
    let mut data: Vec<_> = defaults(state).filter_map(|(name, _)| render(state, name)).collect();
    let mut pagination = json!({"limit": 1000});
    match state.settings_list {
        ListBehavior::IgnoresFilter => {}
        ListBehavior::MatchesNothing => data.clear(),
        ListBehavior::Refuses(status) => return Reply::api_error(status, "Refused", "refused"),
        ListBehavior::Pages => {
            let last = data.pop().expect("every server has settings");
            let marker = last["id"].as_str().expect("a setting has an id");
            pagination["next"] = format!("{}/v3/settings?marker={marker}", state.url).into();
        }
    }
    let list = json!({
        "type": "collection", "resourceType": "setting", "pagination": pagination, "data": data,
    });
    Reply::json(200, &list)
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
