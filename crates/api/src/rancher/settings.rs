//! The server's token settings.

use std::time::Duration;

use futures_util::future::try_join_all;
use kubecred_protocol::Result;
use serde::{Deserialize, Serialize};

use super::client::RancherClient;
use crate::http::{Method, Pages, StatusCode};

pub const SESSION_TTL: &str = "auth-user-session-ttl-minutes";
pub const SESSION_IDLE: &str = "auth-user-session-idle-ttl-minutes";
pub const KUBECONFIG_TTL: &str = "kubeconfig-default-token-ttl-minutes";
pub const MAX_TTL: &str = "auth-token-max-ttl-minutes";
pub const GENERATE_TOKEN: &str = "kubeconfig-generate-token";
/// Only servers newer than Rancher 2.15 have this setting and the next.
pub const DEFAULT_TTL: &str = "auth-token-default-ttl-minutes";
pub const KUBECONFIG_MAX_TTL: &str = "kubeconfig-max-token-ttl-minutes";
pub const ALL: [&str; 7] = [
    KUBECONFIG_TTL,
    MAX_TTL,
    SESSION_TTL,
    SESSION_IDLE,
    GENERATE_TOKEN,
    DEFAULT_TTL,
    KUBECONFIG_MAX_TTL,
];
/// A feature flag, not a setting.
pub const TOKEN_HASHING: &str = "token-hashing";

/// How a server, or a proxy before it, can refuse the list while it still serves each setting.
const LIST_REFUSALS: [StatusCode; 5] = [
    StatusCode::BAD_REQUEST,
    StatusCode::FORBIDDEN,
    StatusCode::NOT_FOUND,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::UNPROCESSABLE_ENTITY,
];

/// Rancher's default. It is assumed if the setting cannot be read, so that a limit still applies.
const DEFAULT_SESSION_TTL: Duration = Duration::from_hours(16);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub id: String,
    #[serde(default)]
    pub value: String,
    #[serde(default)]
    pub default: String,
}

impl Setting {
    /// Whether the value is a number of minutes, as Rancher reads one.
    pub fn is_in_minutes(&self) -> bool {
        self.value.parse::<u32>().is_ok()
    }

    /// The value of a setting that is in minutes. `None` for 0, which means no limit.
    pub fn limit(&self) -> Option<Duration> {
        let minutes: u32 = self.value.trim().parse().ok().filter(|minutes| *minutes > 0)?;
        Some(Duration::from_mins(minutes.into()))
    }
}

/// The limits of a dashboard session. `None` means no limit.
pub struct SessionLimits {
    pub lifetime: Option<Duration>,
    pub idle: Option<Duration>,
    /// From the same response.
    pub lease_settings: LeaseSettings,
}

/// The settings that govern leases. Logins store them, so the serialised names never change.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LeaseSettings {
    /// The shortest of the lifetimes that the administrator has chosen for tokens. Unlike
    /// [`MAX_TTL`], Rancher does not apply these to a client that asks for a ttl of its own.
    #[serde(rename = "ttl")]
    pub shortest_ttl: Option<Duration>,
    /// The value of [`GENERATE_TOKEN`], if it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generates_tokens: Option<bool>,
}

impl LeaseSettings {
    fn of(settings: &[Setting]) -> Self {
        let names = [KUBECONFIG_TTL, KUBECONFIG_MAX_TTL, DEFAULT_TTL];
        let lifetimes = settings.iter().filter(|setting| names.contains(&setting.id.as_str()));
        let generate_token = settings.iter().find(|setting| setting.id == GENERATE_TOKEN);
        Self {
            shortest_ttl: lifetimes.filter_map(Setting::limit).min(),
            generates_tokens: generate_token.map(|setting| setting.value != "false"),
        }
    }
}

impl RancherClient {
    /// The token settings that this version of Rancher has.
    pub async fn settings(&self) -> Result<Vec<Setting>> {
        let mut settings = if let Some(listed) = self.list_settings().await? {
            listed
        } else {
            try_join_all(ALL.map(|name| self.setting(name))).await?.into_iter().flatten().collect()
        };
        for setting in settings.iter_mut().filter(|setting| setting.value.is_empty()) {
            setting.value.clone_from(&setting.default);
        }
        Ok(settings)
    }

    /// Reads the token settings in one request. `None` if the server refuses that request or may
    /// have left a setting out, because a missing setting would be taken for no limit.
    async fn list_settings(&self) -> Result<Option<Vec<Setting>>> {
        let mut url = self.server.url("/v3/settings", &[]);
        url.query_pairs_mut().extend_pairs(ALL.map(|name| ("name_in", name)));
        let response = self.send(Method::GET, url.clone(), None).await?;
        if LIST_REFUSALS.contains(&response.status) {
            return Ok(None);
        }
        let mut pages = Pages::new(url);
        let mut settings: Vec<Setting> = pages.advance(response.json()?)?;
        // Rancher ignores a filter that it does not support.
        settings.retain(|setting| ALL.contains(&setting.id.as_str()));
        let has_next_page = pages.next_url().is_some();
        let is_listed = |name| settings.iter().any(|setting| setting.id == name);
        // Every supported Rancher has both of these settings.
        let is_complete = !has_next_page && is_listed(KUBECONFIG_TTL) && is_listed(MAX_TTL);
        Ok(is_complete.then_some(settings))
    }

    pub async fn session_limits(&self) -> Result<SessionLimits> {
        let settings = self.settings().await?;
        let find = |name| settings.iter().find(|setting| setting.id == name);
        let lifetime = match find(SESSION_TTL) {
            Some(setting) if setting.value.trim() == "0" => None,
            setting => Some(setting.and_then(Setting::limit).unwrap_or(DEFAULT_SESSION_TTL)),
        };
        let idle = find(SESSION_IDLE).and_then(Setting::limit);
        Ok(SessionLimits { lifetime, idle, lease_settings: LeaseSettings::of(&settings) })
    }

    pub async fn lease_settings(&self) -> Result<LeaseSettings> {
        Ok(LeaseSettings::of(&self.settings().await?))
    }

    /// The lifetime of kubeconfig tokens.
    pub async fn kubeconfig_ttl(&self) -> Result<Option<Duration>> {
        Ok(self.setting(KUBECONFIG_TTL).await?.and_then(|setting| setting.limit()))
    }

    /// Whether Rancher puts a new token in each kubeconfig that it generates.
    pub(super) async fn embeds_tokens(&self) -> Result<bool> {
        Ok(self.setting(GENERATE_TOKEN).await?.is_none_or(|setting| setting.value != "false"))
    }

    async fn setting(&self, name: &str) -> Result<Option<Setting>> {
        self.find("/v3/settings", name).await
    }
}
