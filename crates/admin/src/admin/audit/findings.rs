//! Turning the tally and the settings into findings, the worst first.

use kubecred_api::rancher::TokenKind;
use kubecred_api::rancher::settings::{GENERATE_TOKEN, MAX_TTL, Setting, TOKEN_HASHING};
use kubecred_console::output::{count, duration};
use serde::Serialize;

use super::checks::{Check, CheckResult, Outcome, Severity};
use super::tally::{LONG_LEASE, Tally, UserTally};
use crate::admin::lifetimes::{
    Contradiction, HASHING_BREAKS_ISSUER, Lifetimes, command_to_reset, describe_unreadable,
};
use crate::admin::target::Target;
use crate::admin::users::{UserCount, Users, summarize};

/// A person who downloads a kubeconfig every working day has about 22 unexpired tokens.
const MANY_TOKENS: usize = 100;
/// Up to four leases for each cluster are normal, because expired ones are purged only hourly.
const MANY_LEASES: usize = 1000;

const HOW_TO_MOVE: &str = "First have people run `kubecred kubeconfig convert`, and give CI jobs a \
    password. `--enable` undoes the fix.";
const HOW_TO_LIMIT_LEASES: &str = "To prevent such tokens, set `max-token-ttl` in the policy file.";

#[derive(Serialize)]
pub struct Finding {
    id: Check,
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

impl Finding {
    fn new(check: Check, count: usize, summary: String, command: String) -> Self {
        let severity = check.severity();
        Self { id: check, severity, count, summary, users: Vec::new(), command, caution: None }
    }
}

pub struct Audit<'a> {
    pub target: &'a Target,
    pub users: Users,
    pub lifetimes: Lifetimes,
    pub is_hashing_on: bool,
    pub tally: Tally,
    /// Whether the ext tokens could be read.
    pub is_complete: bool,
}

impl Audit<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        Check::ALL.into_iter().flat_map(|check| self.findings_of(check)).collect()
    }

    pub fn results(&self, findings: &[Finding]) -> [CheckResult; Check::ALL.len()] {
        Check::ALL.map(|check| {
            let outcome = if findings.iter().any(|finding| finding.id == check) {
                Outcome::Failed
            } else if self.can_judge(check) {
                Outcome::Passed
            } else {
                Outcome::Unknown
            };
            check.with_result(outcome)
        })
    }

    fn findings_of(&self, check: Check) -> Vec<Finding> {
        let finding = match check {
            Check::UnreadableSetting => {
                return self.lifetimes.unreadable().map(|it| self.unreadable(it)).collect();
            }
            Check::ContradictorySettings => {
                let contradictions = self.lifetimes.contradictions(None);
                return contradictions.iter().map(|it| self.contradiction(it)).collect();
            }
            Check::NeverExpiring => self.never_expiring(),
            Check::Unhashed => self.unhashed(),
            Check::OutlivesMaximum => self.outliving_maximum(),
            Check::NoMaximum => self.no_maximum(),
            Check::MustMove => self.must_move(),
            Check::DownloadedKubeconfigs => self.downloaded_kubeconfigs(),
            Check::LongLease => self.long_leases(),
            Check::InactiveUser => self.inactive_users(),
            Check::Unused => self.unused(),
            Check::ManyTokens => self.many_tokens(),
        };
        Vec::from_iter(finding)
    }

    /// Whether the lack of a finding shows that the check passed.
    fn can_judge(&self, check: Check) -> bool {
        match check {
            // Ext tokens are always hashed.
            Check::Unhashed | Check::UnreadableSetting | Check::DownloadedKubeconfigs => true,
            Check::ContradictorySettings => self.lifetimes.unreadable().next().is_none(),
            Check::NoMaximum => self.lifetimes.limit(MAX_TTL).is_some(),
            Check::OutlivesMaximum => {
                self.is_complete && self.lifetimes.unreadable_maximum().is_none()
            }
            Check::MustMove | Check::Unused => self.is_complete && self.with_unknown_use() == 0,
            Check::NeverExpiring | Check::LongLease | Check::InactiveUser | Check::ManyTokens => {
                self.is_complete
            }
        }
    }

    /// How many tokens may or may not have been used within the period.
    fn with_unknown_use(&self) -> usize {
        if self.tally.period.is_recorded_throughout() {
            return 0;
        }
        self.tally.by_user.values().map(|it| it.with_unrecorded_use).sum()
    }

    /// What the audit could not judge.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let unknown = self.with_unknown_use();
        if unknown > 0 {
            notes.push(self.tally.period.explain_unrecorded(unknown));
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
        self.to_revoke(Check::NeverExpiring, users, "that will never expire", &filter)
    }

    fn outliving_maximum(&self) -> Option<Finding> {
        let (users, what) =
            (self.count(|it| it.outliving_maximum), "with a life above today's maximum");
        self.to_revoke(Check::OutlivesMaximum, users, what, &["--outlives-maximum"])
    }

    fn inactive_users(&self) -> Option<Finding> {
        let (users, what) =
            (self.count(|it| it.while_inactive), "whose user is deactivated or deleted");
        self.to_revoke(Check::InactiveUser, users, what, &["--inactive-user"])
    }

    fn unused(&self) -> Option<Finding> {
        let period = &self.tally.period;
        let is_recorded = period.is_recorded_throughout();
        let users =
            self.count(|it| it.unused + if is_recorded { it.with_unrecorded_use } else { 0 });
        let length = duration(period.length);
        let (what, filter) = (format!("unused for {length}"), ["--unused-for", &length]);
        self.to_revoke(Check::Unused, users, &what, &filter)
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
        let summary = format!("{tokens} with the secret stored unhashed{remark}");
        (self.tally.unhashed > 0).then(|| Finding {
            caution: (!self.is_hashing_on).then_some(HASHING_BREAKS_ISSUER),
            ..Finding::new(Check::Unhashed, self.tally.unhashed, summary, command)
        })
    }

    fn unreadable(&self, setting: &Setting) -> Finding {
        let command = command_to_reset(setting, self.target);
        Finding::new(Check::UnreadableSetting, 1, describe_unreadable(setting), command)
    }

    fn contradiction(&self, contradiction: &Contradiction) -> Finding {
        let command = contradiction.command_to_lower(self.target);
        Finding::new(Check::ContradictorySettings, 1, contradiction.describe("is"), command)
    }

    fn no_maximum(&self) -> Option<Finding> {
        let maximum = &self.lifetimes.find(MAX_TTL)?.setting;
        let summary =
            format!("{MAX_TTL} sets no limit, so anyone can make a token that never expires");
        let command = self.target.command("set", &[MAX_TTL, "90d"]);
        (maximum.is_in_minutes() && maximum.limit().is_none())
            .then(|| Finding::new(Check::NoMaximum, 1, summary, command))
    }

    fn must_move(&self) -> Option<Finding> {
        let period = &self.tally.period;
        let users = self.count(|it| it.used_outside_kubecred(period).count());
        if users.is_empty() {
            return None;
        }
        let (who, length) = (count(users.len(), "user"), duration(period.length));
        let summary = if period.is_recorded_at_all() {
            format!("{who} used a token that is not kubecred's within {length}, and must move")
        } else {
            format!("{who} with a token that is not kubecred's may have to move")
        };
        let command = self.target.command("revoke", &["--not-kubecred", "--disable"]);
        let finding = Finding::new(Check::MustMove, users.len(), summary, command);
        Some(Finding { users, caution: Some(HOW_TO_MOVE), ..finding })
    }

    fn downloaded_kubeconfigs(&self) -> Option<Finding> {
        if !self.lifetimes.generates_tokens() {
            return None;
        }
        let users = self.count(|it| {
            let kinds = it.used_outside_kubecred(&self.tally.period);
            kinds.filter(|kind| *kind == TokenKind::Kubeconfig).count()
        });
        let summary = if users.is_empty() {
            format!("{GENERATE_TOKEN} is true, though no downloaded token is in use")
        } else {
            format!("{GENERATE_TOKEN} is true, and {} may rely on it", count(users.len(), "user"))
        };
        let command = self.target.command("set", &[GENERATE_TOKEN, "false"]);
        let finding = Finding::new(Check::DownloadedKubeconfigs, users.len(), summary, command);
        Some(Finding { users, ..finding })
    }

    fn long_leases(&self) -> Option<Finding> {
        let (users, limit) = (self.count(|it| it.long_leases), duration(LONG_LEASE));
        let what = format!("that kubecred handed out with a life of over {limit}");
        let filter = ["--kind", TokenKind::KubecredLease.name(), "--lasts-over", &limit];
        let finding = self.to_revoke(Check::LongLease, users, &what, &filter)?;
        Some(Finding { caution: Some(HOW_TO_LIMIT_LEASES), ..finding })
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
        let summary = format!("{} with over {MANY_TOKENS} tokens", count(users.len(), "user"));
        let command = self.target.command("revoke", &filters);
        let finding = Finding::new(Check::ManyTokens, users.len(), summary, command);
        Some(Finding { users, ..finding })
    }

    fn count(&self, of_user: impl Fn(&UserTally) -> usize) -> Vec<UserCount> {
        self.users.ranked(self.tally.by_user.iter().map(|(id, it)| (id.as_str(), of_user(it))))
    }

    /// A finding about the tokens that `admin revoke` takes with this filter, if there are any.
    fn to_revoke(
        &self,
        check: Check,
        users: Vec<UserCount>,
        what: &str,
        filter: &[&str],
    ) -> Option<Finding> {
        let total = users.iter().map(|user| user.count).sum();
        let summary = format!("{} {what}", count(total, "token"));
        let command = self.target.command("revoke", filter);
        (total > 0).then(|| Finding { users, ..Finding::new(check, total, summary, command) })
    }
}
