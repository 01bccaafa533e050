//! Listing the server's tokens, and keeping those that match the filters.

use std::collections::HashMap;

use kubecred_api::rancher::{TokenKind, TokenRecord};
use kubecred_protocol::{Error, Result};

use super::filters::Filters;
use super::last_use::{Use, UsePeriod};
use super::lifetimes::Lifetimes;
use super::logins::{self, Entry, FirstToken, LoginSet};
use super::target::Target;
use super::users::Users;
use crate::output;

/// The names of the users and clusters that tokens refer to by id.
pub struct Directory {
    pub users: Users,
    pub clusters: HashMap<String, String>,
}

impl Directory {
    pub async fn load(target: &Target, filters: &Filters) -> Result<Self> {
        let users = Users::load(&target.cluster).await?;
        // Without the right to list clusters, tokens are shown with their clusters' ids.
        let clusters = target.cluster.cluster_names().await.unwrap_or_else(|error| {
            if filters.cluster.is_some() {
                output::message(&format!("note: --cluster takes only an id: {error}"));
            }
            HashMap::new()
        });
        Ok(Self { users, clusters })
    }
}

#[derive(Default)]
pub struct Selection {
    pub entries: Vec<Entry>,
    /// The logins of the credential that this command uses.
    pub own_logins: LoginSet,
    /// What the filters could not decide.
    pub notes: Vec<String>,
    pub ext_error: Option<Error>,
}

/// Selects the tokens that match the filters. It remembers the logins that it has found, so that a
/// later selection finds their successors although the tokens that led to them are gone.
pub struct Selector<'a> {
    target: &'a Target,
    directory: &'a Directory,
    filters: &'a Filters,
    user_id: Option<String>,
    lifetimes: Lifetimes,
    machine_logins: LoginSet,
    first_token: Option<FirstToken>,
    is_first_selection: bool,
}

impl<'a> Selector<'a> {
    pub async fn new(
        target: &'a Target,
        directory: &'a Directory,
        filters: &'a Filters,
    ) -> Result<Self> {
        let user_id = filters.user.as_ref().map(|it| directory.users.find_id(it)).transpose()?;
        let settings =
            if filters.outlives_maximum { target.cluster.settings().await? } else { Vec::new() };
        Ok(Self {
            target,
            directory,
            filters,
            user_id,
            lifetimes: Lifetimes(settings),
            machine_logins: LoginSet::default(),
            first_token: None,
            is_first_selection: true,
        })
    }

    pub async fn select(&mut self) -> Result<Selection> {
        let now = self.target.cluster.now();
        let mut period = self.filters.unused_for.map(|length| UsePeriod::ending(now, length));
        let mut tokens = Vec::new();
        let listing = self.target.visit_tokens(|mut token| {
            if let Some(period) = &mut period {
                period.observe(&token.record);
            }
            if self.user_id.as_ref().is_none_or(|id| *id == token.record.user) {
                self.directory.users.classify(&mut token.record);
                tokens.push(token);
            }
        });
        let mut selection = Selection { ext_error: listing.await?, ..Selection::default() };
        let mut entries = logins::link(tokens);
        if std::mem::take(&mut self.is_first_selection) && selection.ext_error.is_none() {
            self.check_names(&entries)?;
        }
        self.find_logins(&entries, &mut selection)?;
        entries.retain(|entry| self.matches(&entry.record));
        if let Some(period) = &period {
            selection.notes.extend(retain_unused(&mut entries, period));
        }
        Ok(Selection { entries, ..selection })
    }

    /// A misspelt name must not look like a user or cluster that has no tokens.
    fn check_names(&self, entries: &[Entry]) -> Result<()> {
        let Directory { users, clusters } = self.directory;
        if let Some(user) = self.user_id.as_ref().filter(|id| !users.contains(id))
            && entries.is_empty()
        {
            let hint = format!("see `{}`", self.target.command("tokens", &["--by", "user"]));
            return Err(Error::permanent(format!("there is no user named {user}")).hint(hint));
        }
        if let Some(cluster) = &self.filters.cluster
            && !clusters.is_empty()
            && !clusters.iter().any(|(id, name)| id == cluster || name == cluster)
            && !entries.iter().any(|entry| entry.record.cluster.as_ref() == Some(cluster))
        {
            return Err(Error::permanent(format!("there is no cluster named {cluster}"))
                .hint("see `kubecred clusters`"));
        }
        Ok(())
    }

    fn find_logins(&mut self, entries: &[Entry], selection: &mut Selection) -> Result<()> {
        let credential_ids = self.target.credential_ids();
        for Entry { record, .. } in entries {
            if credential_ids.contains(&record.id) {
                selection.own_logins.add_login_of(record);
            }
            let machines = self.filters.machine.as_ref().zip(record.origin());
            if machines.is_some_and(|(name, origin)| name.eq_ignore_ascii_case(origin.machine)) {
                self.machine_logins.add_login_of(record);
            }
        }
        if let Some(id) = self.filters.login.as_ref().filter(|_| self.first_token.is_none()) {
            self.first_token = FirstToken::find(id, entries, &self.directory.users)?;
        }
        if let Some(machine) = &self.filters.machine {
            if !entries.iter().any(|entry| self.machine_logins.contains(&entry.record)) {
                let command = self.target.command("tokens", &["--by", "machine"]);
                let note = format!(
                    "No token names the machine {machine}. To list the machines: {command}"
                );
                selection.notes.push(note);
            }
            selection.notes.extend(self.note_on_unnamed_machines(entries));
        }
        Ok(())
    }

    /// A login that has been idle for some hours has no lease left to say where it is.
    fn note_on_unnamed_machines(&self, entries: &[Entry]) -> Option<String> {
        let user = self.directory.users.name(self.user_id.as_ref()?);
        let is_unnamed = |Entry { record, login, .. }: &&Entry| {
            login.is_none() && record.is_live() && record.kind != TokenKind::System
        };
        let count = entries.iter().filter(is_unnamed).count();
        (count > 0).then(|| {
            format!(
                "{user} also has {} with no machine, such as a downloaded kubeconfig's or an idle \
                 login's. To include those, leave out --machine.",
                output::count(count, "working token")
            )
        })
    }

    fn matches(&self, token: &TokenRecord) -> bool {
        let (filters, Directory { users, clusters }) = (self.filters, self.directory);
        let is_scoped_to = |wanted: &String| {
            token
                .cluster
                .as_ref()
                .is_some_and(|id| id == wanted || clusters.get(id) == Some(wanted))
        };
        (filters.kinds.is_empty() || filters.kinds.contains(&token.kind))
            && filters.cluster.as_ref().is_none_or(is_scoped_to)
            && (filters.machine.is_none() || self.machine_logins.contains(token))
            && (filters.login.is_none() || self.first_token.iter().any(|it| it.began(token)))
            && (!filters.never_expiring || token.ttl.is_none())
            && (!filters.expired || token.expired)
            && (!filters.outlives_maximum || self.lifetimes.is_outlived_by(token))
            && (!filters.inactive_user || users.inactivity(token).is_some())
    }
}

/// Returns a note if some tokens are dropped only because their use is unknown.
fn retain_unused(entries: &mut Vec<Entry>, period: &UsePeriod) -> Option<String> {
    let mut unknown = 0;
    entries.retain(|entry| match period.use_of(&entry.record) {
        Use::Recent => false,
        Use::Unrecorded if !period.is_recorded_throughout() => {
            unknown += 1;
            false
        }
        Use::Unused | Use::Unrecorded => true,
    });
    (unknown > 0)
        .then(|| format!("{} --unused-for leaves those out.", period.explain_unrecorded(unknown)))
}
