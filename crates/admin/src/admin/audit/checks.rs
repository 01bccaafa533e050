//! The checks that an audit makes. Their ids are part of the JSON output.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    NeverExpiring,
    Unhashed,
    OutlivesMaximum,
    UnreadableSetting,
    ContradictorySettings,
    NoMaximum,
    MustMove,
    DownloadedKubeconfigs,
    LongLease,
    InactiveUser,
    Unused,
    ManyTokens,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Serious,
    Warning,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    /// Nothing was found, but some of what the check covers could not be read or judged.
    Unknown,
}

#[derive(Serialize)]
pub struct CheckResult {
    id: Check,
    severity: Severity,
    requirement: &'static str,
    result: Outcome,
}

impl Check {
    /// The worst first.
    pub const ALL: [Self; 12] = [
        Self::NeverExpiring,
        Self::Unhashed,
        Self::OutlivesMaximum,
        Self::UnreadableSetting,
        Self::ContradictorySettings,
        Self::NoMaximum,
        Self::MustMove,
        Self::DownloadedKubeconfigs,
        Self::LongLease,
        Self::InactiveUser,
        Self::Unused,
        Self::ManyTokens,
    ];

    pub fn severity(self) -> Severity {
        match self {
            Self::NeverExpiring
            | Self::Unhashed
            | Self::OutlivesMaximum
            | Self::UnreadableSetting
            | Self::ContradictorySettings => Severity::Serious,
            Self::NoMaximum
            | Self::MustMove
            | Self::DownloadedKubeconfigs
            | Self::LongLease
            | Self::InactiveUser
            | Self::Unused
            | Self::ManyTokens => Severity::Warning,
        }
    }

    pub fn with_result(self, result: Outcome) -> CheckResult {
        CheckResult { id: self, severity: self.severity(), requirement: self.requirement(), result }
    }

    fn requirement(self) -> &'static str {
        match self {
            Self::NeverExpiring => "Every working token expires",
            Self::Unhashed => "Every unexpired token's secret is stored as a hash",
            Self::OutlivesMaximum => "No working token has a life above today's maximum",
            Self::UnreadableSetting => "Every lifetime setting is a number of minutes",
            Self::ContradictorySettings => "No setting is above the setting that limits it",
            Self::NoMaximum => "New tokens have a maximum life",
            Self::MustMove => "No kubeconfig token or API key was used lately outside kubecred",
            Self::DownloadedKubeconfigs => "A downloaded kubeconfig holds no token",
            Self::LongLease => "No working token that kubecred handed out lasts over a day",
            Self::InactiveUser => "No deactivated or deleted user has a token",
            Self::Unused => "Every working token was used or created lately",
            Self::ManyTokens => "No user has very many tokens",
        }
    }
}
