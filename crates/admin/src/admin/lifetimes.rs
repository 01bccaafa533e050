//! The server's token settings, and how they limit each other and the tokens.

use std::time::Duration;

use jiff::SignedDuration;
use kubecred_api::rancher::settings::{
    self, DEFAULT_TTL, GENERATE_TOKEN, KUBECONFIG_MAX_TTL, KUBECONFIG_TTL, MAX_TTL, SESSION_IDLE,
    SESSION_TTL, Setting,
};
use kubecred_api::rancher::{TokenKind, TokenRecord};
use kubecred_console::output;
use kubecred_protocol::{Error, Result};
use kubecred_sources::LONGEST_DURATION;

use super::target::Target;
use crate::api::{RETENTION_SETTINGS, SettingObject};

/// Said both by `admin set` and by the audit, which advises hashing.
pub const HASHING_BREAKS_ISSUER: &str = "On Rancher 2.14 and 2.15, hashing breaks new logins with \
    the `issuer` flow. Its users will need `--auth-flow window` or `paste`.";

#[derive(Default)]
pub struct Lifetimes(pub Vec<SettingObject>);

/// A setting that is above the setting which limits it.
pub struct Contradiction {
    pub setting: Setting,
    pub ceiling_name: String,
    pub ceiling: Duration,
}

impl Lifetimes {
    /// Reads the settings only for a command that needs them, so that others need no right to.
    pub async fn load_if(is_needed: bool, target: &Target) -> Result<Self> {
        Ok(if is_needed { Self(target.cluster.settings().await?) } else { Self::default() })
    }

    pub fn find(&self, name: &str) -> Option<&SettingObject> {
        self.0.iter().find(|object| object.setting.id == name)
    }

    /// `None` if the setting is 0 or [unreadable](Self::unreadable), or the server lacks it.
    pub fn limit(&self, name: &str) -> Option<Duration> {
        self.find(name)?.setting.limit()
    }

    /// The lifetime settings whose values are not numbers of minutes.
    pub fn unreadable(&self) -> impl Iterator<Item = &Setting> {
        let lifetimes = settings::ALL.into_iter().filter(|name| *name != GENERATE_TOKEN);
        let present = lifetimes.filter_map(|name| self.find(name)).map(|object| &object.setting);
        present.filter(|setting| !setting.is_in_minutes())
    }

    pub fn is_unreadable(&self, name: &str) -> bool {
        self.unreadable().any(|setting| setting.id == name)
    }

    pub fn unreadable_maximum(&self) -> Option<&Setting> {
        let maximums = [SESSION_TTL, MAX_TTL, KUBECONFIG_MAX_TTL];
        self.unreadable().find(|setting| maximums.contains(&setting.id.as_str()))
    }

    /// Fails if [`Self::is_outlived_by`] would take an unreadable setting for no limit.
    pub fn require_readable_maximums(&self, target: &Target) -> Result<()> {
        let Some(setting) = self.unreadable_maximum() else { return Ok(()) };
        Err(Error::permanent(describe_unreadable(setting))
            .hint(format!("first run `{}`", command_to_reset(setting, target))))
    }

    /// The value of a setting, unless it is empty or the server lacks it.
    pub fn value(&self, name: &str) -> Option<&str> {
        Some(self.find(name)?.setting.value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn generates_tokens(&self) -> bool {
        self.find(GENERATE_TOKEN).is_none_or(|it| !it.setting.value.eq_ignore_ascii_case("false"))
    }

    /// The name of the setting that is the maximum for kubeconfig tokens.
    pub fn kubeconfig_ceiling(&self) -> &'static str {
        if self.find(KUBECONFIG_MAX_TTL).is_some() { KUBECONFIG_MAX_TTL } else { MAX_TTL }
    }

    /// Whether an unexpired token has a longer life than the server would give it today. A token
    /// that never expires is a finding of its own.
    pub fn is_outlived_by(&self, token: &TokenRecord) -> bool {
        let maximum = self.limit(match token.kind {
            // Rancher does not hold sessions to the maximum.
            TokenKind::Session => SESSION_TTL,
            TokenKind::Kubeconfig => self.kubeconfig_ceiling(),
            _ => MAX_TTL,
        });
        !token.expired && token.ttl.zip(maximum).is_some_and(|(ttl, maximum)| ttl > maximum)
    }

    /// The shorter life that any change would give this token. Whenever Rancher updates an ext
    /// token, it cuts the life to today's maximum, counted from the token's creation.
    pub fn life_after_update(&self, token: &TokenRecord) -> Option<Duration> {
        if !token.is_ext() || token.expired {
            return None;
        }
        let maximum = self.limit(MAX_TTL)?;
        lasts_over(token, maximum).then_some(maximum)
    }

    /// The contradictions that there are, or would be if one setting had the `changed` value.
    pub fn contradictions(&self, changed: Option<&Setting>) -> Vec<Contradiction> {
        let value_of = |name: &str| {
            changed.filter(|it| it.id == name).or_else(|| Some(&self.find(name)?.setting))
        };
        let pairs = [
            (SESSION_IDLE, SESSION_TTL),
            (SESSION_TTL, RETENTION_SETTINGS[0]),
            (SESSION_TTL, RETENTION_SETTINGS[1]),
            (KUBECONFIG_TTL, self.kubeconfig_ceiling()),
            (DEFAULT_TTL, MAX_TTL),
        ];
        let check =
            |(setting, ceiling)| Contradiction::find(value_of(setting)?, value_of(ceiling)?);
        pairs.into_iter().filter_map(check).collect()
    }
}

impl Contradiction {
    fn find(setting: &Setting, ceiling: &Setting) -> Option<Self> {
        // Rancher lets a session be shorter than the default idle time, which then never applies.
        let is_default_idle = setting.id == SESSION_IDLE && setting.value == setting.default;
        if is_default_idle || !setting.is_in_minutes() {
            return None;
        }
        let (length, limit) = if RETENTION_SETTINGS.contains(&ceiling.id.as_str()) {
            // Rancher's webhook compares the numbers, so it accepts a session with no limit.
            (setting.limit()?, go_duration(&ceiling.value)?)
        } else {
            (setting.limit().unwrap_or(Duration::MAX), ceiling.limit()?)
        };
        let ceiling_name = ceiling.id.clone();
        (length > limit).then(|| Self { setting: setting.clone(), ceiling_name, ceiling: limit })
    }

    /// `verb` is `is` or `would be`.
    pub fn describe(&self, verb: &str) -> String {
        let Self { setting, ceiling_name, ceiling } = self;
        let value = setting.limit().map_or("no limit".into(), output::duration);
        let ceiling = output::duration(*ceiling);
        format!("{} ({value}) {verb} above {ceiling_name} ({ceiling})", setting.id)
    }

    /// The command that lowers the setting to its ceiling.
    pub fn command_to_lower(&self, target: &Target) -> String {
        target.command("set", &[&self.setting.id, &as_argument(Some(self.ceiling))])
    }
}

/// Whether the token's whole life is longer than `limit`, or has no end.
pub fn lasts_over(token: &TokenRecord, limit: Duration) -> bool {
    token.ttl.is_none_or(|ttl| ttl > limit)
}

pub fn describe_unreadable(setting: &Setting) -> String {
    format!("{} is `{}`, which is not a number of minutes", setting.id, setting.value)
}

/// The command that gives a setting its default value.
pub fn command_to_reset(setting: &Setting, target: &Target) -> String {
    let default = Setting { value: setting.default.clone(), ..setting.clone() };
    target.command("set", &[&setting.id, &as_argument(default.limit())])
}

/// A limit as `admin set` takes it, such as `8h`. A limit above the longest that `admin set` takes
/// becomes that longest value.
pub fn as_argument(limit: Option<Duration>) -> String {
    match limit.map(|limit| limit.min(LONGEST_DURATION).as_secs() / 60) {
        None => "0".into(),
        Some(minutes) if minutes % (24 * 60) == 0 => format!("{}d", minutes / (24 * 60)),
        Some(minutes) if minutes % 60 == 0 => format!("{}h", minutes / 60),
        Some(minutes) => format!("{minutes}m"),
    }
}

/// Reads a value such as `336h`. Rancher's webhook ignores one that is zero or invalid.
fn go_duration(text: &str) -> Option<Duration> {
    let length = text.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive)?;
    Some(length.unsigned_abs())
}
