//! Turning the tally and the settings into findings, the worst first.

use kubecred_api::rancher::settings::{GENERATE_TOKEN, MAX_TTL, Setting, TOKEN_HASHING};
use kubecred_console::output::{count, duration};
use serde::Serialize;

use super::tally::{Tally, UserTally};
use crate::admin::lifetimes::{
    Contradiction, HASHING_BREAKS_ISSUER, Lifetimes, command_to_reset, describe_unreadable,
};
use crate::admin::target::Target;
use crate::admin::users::{UserCount, Users, summarize};

/// A person who downloads a kubeconfig every working day has about 22 unexpired tokens.
const MANY_TOKENS: usize = 100;
/// Up to four leases for each cluster are normal, because expired ones are purged only hourly.
const MANY_LEASES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Serious,
    Warning,
}

#[derive(Serialize)]
pub struct Finding {
    id: &'static str,
    pub severity: Severity,
    /// How many tokens, users or settings the summary speaks of.
    count: usize,
    pub summary: String,
    pub users: Vec<UserCount>,
    pub command: String,
    /// What to know before running the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caution: Option<&'static str>,
}

pub struct Audit<'a> {
    pub target: &'a Target,
    pub users: Users,
    pub lifetimes: Lifetimes,
    pub is_hashing_on: bool,
    pub tally: Tally,
}

impl Audit<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        findings.extend([self.never_expiring(), self.unhashed(), self.outliving_maximum()]);
        findings.extend(self.lifetimes.unreadable().map(|it| Some(self.unreadable(it))));
        let contradictions = self.lifetimes.contradictions(None);
        findings.extend(contradictions.iter().map(|it| Some(self.contradiction(it))));
        findings.extend([
            self.no_maximum(),
            self.downloaded_kubeconfigs(),
            self.inactive_users(),
            self.unused(),
            self.many_tokens(),
        ]);
        findings.into_iter().flatten().collect()
    }

    /// What the audit could not judge.
    pub fn notes(&self) -> Vec<String> {
        let period = &self.tally.period;
        let unknown: usize = self.tally.by_user.values().map(|it| it.with_unrecorded_use).sum();
        let mut notes = Vec::new();
        if unknown > 0 && !period.is_recorded_throughout() {
            notes.push(period.explain_unrecorded(unknown));
        }
        let owned = self.count(|it| it.with_owner);
        if !owned.is_empty() {
            notes.push(format!(
                "Ext tokens that name an owning object are not judged, though a user can write \
                 that: {}.",
                summarize(&owned)
            ));
        }
        notes
    }

    fn never_expiring(&self) -> Option<Finding> {
        let (users, filter) = (self.count(|it| it.never_expiring), ["--never-expiring"]);
        self.to_revoke(
            "never-expiring",
            Severity::Serious,
            users,
            "that will never expire",
            &filter,
        )
    }

    fn outliving_maximum(&self) -> Option<Finding> {
        let (users, what) =
            (self.count(|it| it.outliving_maximum), "with a life above today's maximum");
        self.to_revoke("outlives-maximum", Severity::Serious, users, what, &["--outlives-maximum"])
    }

    fn inactive_users(&self) -> Option<Finding> {
        let (users, what) =
            (self.count(|it| it.while_inactive), "whose user is deactivated or deleted");
        self.to_revoke("inactive-user", Severity::Warning, users, what, &["--inactive-user"])
    }

    fn unused(&self) -> Option<Finding> {
        let period = &self.tally.period;
        let is_recorded = period.is_recorded_throughout();
        let users =
            self.count(|it| it.unused + if is_recorded { it.with_unrecorded_use } else { 0 });
        let length = duration(period.length);
        let (what, filter) = (format!("unused for {length}"), ["--unused-for", &length]);
        self.to_revoke("unused", Severity::Warning, users, &what, &filter)
    }

    fn unhashed(&self) -> Option<Finding> {
        let tokens = count(self.tally.unhashed, "token");
        let (remark, command) = if self.is_hashing_on {
            (
                "; hashing is on, so wait for Rancher to convert them",
                self.target.command("audit", &[]),
            )
        } else {
            ("", self.target.command("set", &[TOKEN_HASHING, "true"]))
        };
        (self.tally.unhashed > 0).then(|| Finding {
            id: "unhashed",
            severity: Severity::Serious,
            count: self.tally.unhashed,
            summary: format!("{tokens} with the secret stored unhashed{remark}"),
            users: Vec::new(),
            command,
            caution: (!self.is_hashing_on).then_some(HASHING_BREAKS_ISSUER),
        })
    }

    fn unreadable(&self, setting: &Setting) -> Finding {
        Finding {
            id: "unreadable-setting",
            severity: Severity::Serious,
            count: 1,
            summary: describe_unreadable(setting),
            users: Vec::new(),
            command: command_to_reset(setting, self.target),
            caution: None,
        }
    }

    fn contradiction(&self, contradiction: &Contradiction) -> Finding {
        Finding {
            id: "contradictory-settings",
            severity: Severity::Serious,
            count: 1,
            summary: contradiction.describe("is"),
            users: Vec::new(),
            command: contradiction.command_to_lower(self.target),
            caution: None,
        }
    }

    fn no_maximum(&self) -> Option<Finding> {
        let maximum = &self.lifetimes.find(MAX_TTL)?.setting;
        (maximum.is_in_minutes() && maximum.limit().is_none()).then(|| Finding {
            id: "no-maximum",
            severity: Severity::Warning,
            count: 1,
            summary: format!(
                "{MAX_TTL} sets no limit, so anyone can make a token that never expires"
            ),
            users: Vec::new(),
            command: self.target.command("set", &[MAX_TTL, "90d"]),
            caution: None,
        })
    }

    fn downloaded_kubeconfigs(&self) -> Option<Finding> {
        if !self.lifetimes.generates_tokens() {
            return None;
        }
        let is_recorded = self.tally.period.is_recorded_at_all();
        let users = self.count(|it| it.downloaded_kubeconfigs(is_recorded));
        let (who, length) = (count(users.len(), "user"), duration(self.tally.period.length));
        let summary = match (users.len(), is_recorded) {
            (0, _) => format!("{GENERATE_TOKEN} is true, though no downloaded token is in use"),
            (_, true) => {
                format!("{who} used a downloaded kubeconfig within {length}, and must move")
            }
            (_, false) => {
                format!("{who} with a downloaded kubeconfig's token may have to move")
            }
        };
        Some(Finding {
            id: "downloaded-kubeconfigs",
            severity: Severity::Warning,
            count: users.len(),
            summary,
            users,
            command: self.target.command("set", &[GENERATE_TOKEN, "false"]),
            caution: None,
        })
    }

    fn many_tokens(&self) -> Option<Finding> {
        let has_many =
            |it: &UserTally| it.stored - it.leases > MANY_TOKENS || it.leases > MANY_LEASES;
        let users = self.count(|it| if has_many(it) { it.stored } else { 0 });
        let filter = if self.tally.period.is_recorded_at_all() {
            ["--unused-for", "1d"]
        } else {
            ["--kind", "kubeconfig"]
        };
        let filters = [["--user", &users.first()?.id], filter].concat();
        Some(Finding {
            id: "many-tokens",
            severity: Severity::Warning,
            count: users.len(),
            summary: format!("{} with over {MANY_TOKENS} tokens", count(users.len(), "user")),
            command: self.target.command("revoke", &filters),
            caution: None,
            users,
        })
    }

    fn count(&self, of_user: impl Fn(&UserTally) -> usize) -> Vec<UserCount> {
        self.users.ranked(self.tally.by_user.iter().map(|(id, it)| (id.as_str(), of_user(it))))
    }

    /// A finding about the tokens that `admin revoke` takes with this filter, if there are any.
    fn to_revoke(
        &self,
        id: &'static str,
        severity: Severity,
        users: Vec<UserCount>,
        what: &str,
        filter: &[&str],
    ) -> Option<Finding> {
        let total = users.iter().map(|user| user.count).sum();
        let summary = format!("{} {what}", count(total, "token"));
        let command = self.target.command("revoke", filter);
        (total > 0).then_some(Finding {
            id,
            severity,
            count: total,
            summary,
            users,
            command,
            caution: None,
        })
    }
}
