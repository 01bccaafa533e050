//! The server's token settings, and how they limit each other and the tokens.

use std::time::Duration;

use kubecred_api::rancher::settings::{
    DEFAULT_TTL, GENERATE_TOKEN, KUBECONFIG_MAX_TTL, KUBECONFIG_TTL, MAX_TTL, SESSION_IDLE,
    SESSION_TTL, Setting,
};
use kubecred_api::rancher::{SettingObject, TokenKind, TokenRecord};
use kubecred_sources::LONGEST_DURATION;

use crate::output;

#[derive(Default)]
pub struct Lifetimes(pub Vec<SettingObject>);

/// A setting that is above the setting which limits it.
pub struct Contradiction {
    pub setting: Setting,
    pub ceiling: Setting,
}

impl Lifetimes {
    pub fn find(&self, name: &str) -> Option<&SettingObject> {
        self.0.iter().find(|object| object.setting.id == name)
    }

    /// `None` if the setting is 0, or the server does not have it.
    pub fn limit(&self, name: &str) -> Option<Duration> {
        self.find(name)?.setting.limit()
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

    /// The contradictions that there are, or would be if one setting had the `changed` value.
    pub fn contradictions(&self, changed: Option<&Setting>) -> Vec<Contradiction> {
        let value_of = |name| {
            changed.filter(|it| it.id == name).or_else(|| Some(&self.find(name)?.setting)).cloned()
        };
        let pairs = [
            (SESSION_IDLE, SESSION_TTL),
            (KUBECONFIG_TTL, self.kubeconfig_ceiling()),
            (DEFAULT_TTL, MAX_TTL),
        ];
        let check = |(setting, ceiling)| {
            let (setting, ceiling) = (value_of(setting)?, value_of(ceiling)?);
            let is_above = setting.limit().unwrap_or(Duration::MAX) > ceiling.limit()?;
            is_above.then_some(Contradiction { setting, ceiling })
        };
        pairs.into_iter().filter_map(check).collect()
    }
}

impl Contradiction {
    /// `verb` is `is` or `would be`.
    pub fn describe(&self, verb: &str) -> String {
        let [setting, ceiling] = [&self.setting, &self.ceiling].map(|it| {
            format!("{} ({})", it.id, it.limit().map_or("no limit".into(), output::duration))
        });
        format!("{setting} {verb} above {ceiling}")
    }
}

/// A setting's value as `admin set` takes it, such as `8h`. A value above the longest that
/// `admin set` takes becomes that longest value.
pub fn as_argument(setting: &Setting) -> String {
    match setting.limit().map(|limit| limit.min(LONGEST_DURATION).as_secs() / 60) {
        None => "0".into(),
        Some(minutes) if minutes % (24 * 60) == 0 => format!("{}d", minutes / (24 * 60)),
        Some(minutes) if minutes % 60 == 0 => format!("{}h", minutes / 60),
        Some(minutes) => format!("{minutes}m"),
    }
}
