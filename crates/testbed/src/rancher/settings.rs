//! The names of the server's settings, and their API.

use serde_json::{Value, json};

use super::Generation;
use super::http::{Call, Reply, collection};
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
/// This setting and the next are Go durations, such as `720h`.
pub const DISABLE_INACTIVE_AFTER: &str = "disable-inactive-user-after";
pub const DELETE_INACTIVE_AFTER: &str = "delete-inactive-user-after";
pub const CACERTS: &str = "cacerts";
pub const SERVER_URL: &str = "server-url";
pub const SERVER_VERSION: &str = "server-version";

/// Name, default, and the first generation that has the setting.
const KNOWN: [(&str, &str, Generation); 10] = [
    (SESSION_TTL, "960", Generation::V2_8),
    (SESSION_IDLE_TTL, "960", Generation::V2_12),
    (KUBECONFIG_TTL, "43200", Generation::V2_8),
    (MAX_TTL, "129600", Generation::V2_8),
    (GENERATE_TOKEN, "true", Generation::V2_8),
    (DISABLE_INACTIVE_AFTER, "", Generation::V2_8),
    (DELETE_INACTIVE_AFTER, "", Generation::V2_8),
    (CACERTS, "", Generation::V2_8),
    (SERVER_URL, "", Generation::V2_8),
    (SERVER_VERSION, "dev", Generation::V2_8),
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

pub(super) fn clamp(asked: i64, maximum: i64) -> i64 {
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

/// The double refuses every `PUT`. A test changes a setting with a control, or in a lab.
pub(super) fn refuse_update(state: &State, name: &str) -> Reply {
    if state.settings_from_env.contains(name) {
        let message = format!("{name} is readOnly because its value is from environment variable");
        Reply::api_error(405, "MethodNotAllow", &message)
    } else {
        Reply::api_error(403, "PermissionDenied", "can not update setting")
    }
}

pub(super) fn list(state: &State, call: &Call) -> Reply {
    let mut names: Vec<_> = defaults(state).map(|(name, _)| name).collect();
    names.sort_unstable();
    let mut data: Vec<_> = names.into_iter().filter_map(|name| render(state, name)).collect();
    let mut pagination = json!({"limit": 1000});
    match state.settings_list {
        ListBehavior::Filters => {
            let parameters = call.head.uri.query().unwrap_or_default().split('&');
            let asked: Vec<_> = parameters.filter_map(|it| it.strip_prefix("name_in=")).collect();
            data.retain(|setting| asked.is_empty() || asked.iter().any(|&it| setting["id"] == it));
        }
        ListBehavior::IgnoresFilter => {}
        ListBehavior::MatchesNothing => data.clear(),
        ListBehavior::Refuses(status) => return Reply::api_error(status, "Refused", "refused"),
        ListBehavior::Pages => {
            let last = data.pop().expect("every server has settings");
            let marker = last["id"].as_str().expect("a setting has an id");
            pagination["next"] = format!("{}/v3/settings?marker={marker}", state.url).into();
        }
    }
    pagination["total"] = data.len().into();
    let mut list = collection(&state.url, "setting", data);
    list["pagination"] = pagination;
    Reply::json(200, &list)
}

fn render(state: &State, name: &str) -> Option<Value> {
    let source = if state.settings_from_env.contains(name) {
        "env"
    } else if state.settings.contains_key(name) {
        "db"
    } else {
        "default"
    };
    let own = format!("{}/v3/settings/{name}", state.url);
    Some(json!({
        "id": name,
        "name": name,
        "type": "setting",
        "baseType": "setting",
        "uuid": "00000000-0000-4000-a000-000000000000",
        "created": "2020-01-01T00:00:00Z",
        "createdTS": 1_577_836_800_000_i64,
        "creatorId": null,
        "links": {"self": own, "remove": own},
        "value": state.setting(name),
        "default": state.default_of(name)?,
        "customized": source == "db",
        "source": source,
    }))
}
