//! Listing the server's tokens, and keeping those that match the filters.

use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_api::rancher::TokenKind;
use kubecred_console::output::{self, name_and_id};
use kubecred_protocol::{Error, Result};

use super::filters::Filters;
use super::last_use::{Use, UsePeriod};
use super::lifetimes::{Lifetimes, lasts_over};
use super::logins::{self, Entry, FirstToken, LoginSet};
use super::target::Target;
use super::users::{Users, is_same_name};

/// The names of the users and clusters that tokens refer to by id.
pub struct Directory {
    pub users: Users,
    pub clusters: HashMap<String, String>,
}

impl Directory {
    pub async fn load(target: &Target, filters: &Filters) -> Result<Self> {
        let (users, clusters) =
            tokio::join!(Users::load(&target.cluster), target.cluster.cluster_names());
        let users = users?;
        // Without the right to list clusters, tokens are shown with their clusters' ids.
        let clusters = clusters.unwrap_or_else(|error| {
            if filters.cluster.is_some() {
                output::message(&format!("note: --cluster takes only an id: {error}"));
            }
            HashMap::new()
        });
        Ok(Self { users, clusters })
    }

    /// The id of the cluster with this id or name. Text that names no cluster is returned as it
    /// is, since it may be the id of a removed cluster.
    fn find_cluster_id(&self, text: &str) -> Result<String> {
        if self.clusters.contains_key(text) {
            return Ok(text.to_owned());
        }
        let named = self.clusters.iter().filter(|(_, name)| *name == text);
        let ids: BTreeSet<_> = named.map(|(id, _)| id.as_str()).collect();
        if ids.len() > 1 {
            let list: Vec<_> = ids.iter().map(|id| name_and_id(Some(text), id)).collect();
            let message = format!("several clusters are named {text}: {}", list.join(", "));
            return Err(Error::permanent(message).hint("give --cluster the id in parentheses"));
        }
        Ok(ids.first().copied().unwrap_or(text).to_owned())
    }
}

#[derive(Default)]
pub struct Selection {
    pub entries: Vec<Entry>,
    /// The logins of the credential that this command uses.
    pub own_logins: LoginSet,
    /// What the filters could not decide.
    pub notes: Vec<String>,
    /// Whether `--unused-for` left out tokens whose use is unknown.
    pub has_unjudged_tokens: bool,
    pub ext_error: Option<Error>,
}

/// Selects the tokens that match the filters. It remembers the logins that it has found, so that a
/// later selection finds their successors although the tokens that led to them are gone.
pub struct Selector<'a> {
    target: &'a Target,
    directory: &'a Directory,
    filters: &'a Filters,
    lifetimes: &'a Lifetimes,
    /// Known after the first selection, or at once if `--user` is an id.
    user_id: Option<String>,
    cluster_id: Option<String>,
    own_logins: LoginSet,
    machine_logins: LoginSet,
    first_token: Option<FirstToken>,
    is_first_selection: bool,
}

impl<'a> Selector<'a> {
    /// `lifetimes` matters only to `--outlives-maximum`.
    pub fn new(
        target: &'a Target,
        directory: &'a Directory,
        filters: &'a Filters,
        lifetimes: &'a Lifetimes,
    ) -> Result<Self> {
        if filters.outlives_maximum {
            lifetimes.require_readable_maximums(target)?;
        }
        let cluster_id = filters.cluster.as_ref().map(|text| directory.find_cluster_id(text));
        Ok(Self {
            target,
            directory,
            filters,
            lifetimes,
            user_id: filters.user.clone().filter(|text| directory.users.contains(text)),
            cluster_id: cluster_id.transpose()?,
            own_logins: LoginSet::default(),
            machine_logins: LoginSet::default(),
            first_token: None,
            is_first_selection: true,
        })
    }

    pub async fn select(&mut self) -> Result<Selection> {
        self.select_except(&HashSet::new()).await
    }

    /// Leaves out `known_ids`, which an earlier selection found.
    pub async fn select_except(&mut self, known_ids: &HashSet<&str>) -> Result<Selection> {
        let now = self.target.cluster.now();
        let mut period = self.filters.unused_for.map(|length| UsePeriod::ending(now, length));
        let (mut entries, mut ids_by_login_name) = (Vec::new(), BTreeSet::new());
        let listing = self.target.visit_tokens(|mut token| {
            if let Some(period) = &mut period {
                period.observe(&token);
            }
            // Nothing else needs the login name, so it is not kept.
            if let (Some(name), Some(text)) = (token.login_name.take(), &self.filters.user)
                && is_same_name(&name, text)
            {
                ids_by_login_name.insert(token.user.clone());
            }
            let is_users = self.user_id.as_ref().is_none_or(|id| *id == token.user);
            if is_users && !known_ids.contains(token.id.as_str()) {
                self.directory.users.classify(&mut token);
                entries.push(Entry::new(token));
            }
        });
        let mut selection = Selection { ext_error: listing.await?, ..Selection::default() };
        if let (Some(text), None) = (&self.filters.user, &self.user_id) {
            let id = self.directory.users.find_id(text, &ids_by_login_name)?;
            entries.retain(|entry| entry.record.user == id);
            self.user_id = Some(id);
        }
        logins::link(&mut entries);
        self.find_logins(&entries, &mut selection)?;
        if std::mem::take(&mut self.is_first_selection) && selection.ext_error.is_none() {
            self.check_names(&entries)?;
        }
        entries.retain(|entry| self.matches(entry));
        if let Some(note) = period.and_then(|period| retain_unused(&mut entries, &period)) {
            selection.notes.push(note);
            selection.has_unjudged_tokens = true;
        }
        Ok(Selection { entries, own_logins: self.own_logins.clone(), ..selection })
    }

    /// A misspelt name must not look like a user, cluster, machine or login that has no tokens.
    fn check_names(&self, entries: &[Entry]) -> Result<()> {
        let Directory { users, clusters } = self.directory;
        let see = |words: &[&str]| format!("see `{}`", self.target.command("tokens", words));
        if let Some(user) = self.user_id.as_ref().filter(|id| !users.contains(id))
            && entries.is_empty()
        {
            let message = format!("there is no user named {user}");
            return Err(Error::permanent(message).hint(see(&["--by", "user"])));
        }
        if let Some(cluster) = self.cluster_id.as_ref().filter(|id| !clusters.contains_key(*id))
            && !entries.iter().any(|entry| entry.record.cluster.as_ref() == Some(cluster))
        {
            let message = if clusters.is_empty() {
                format!("no token is scoped to the cluster {cluster}")
            } else {
                format!("there is no cluster named {cluster}")
            };
            return Err(Error::permanent(message).hint("see `kubecred clusters`"));
        }
        let owner = self.user_id.as_ref().map(|id| format!(" of {}", users.name(id)));
        let no_token = format!("no token{}", owner.unwrap_or_default());
        if let Some(machine) = &self.filters.machine
            && !entries.iter().any(|entry| self.machine_logins.contains(&entry.record))
        {
            let note = self.note_on_unnamed_machines(entries).map(|note| format!(". {note}"));
            return Err(Error::permanent(format!("{no_token} names the machine {machine}"))
                .hint(see(&["--by", "machine"]) + &note.unwrap_or_default()));
        }
        if let (Some(id), None) = (&self.filters.login, &self.first_token) {
            return Err(Error::permanent(format!("{no_token} belongs to the login {id}"))
                .hint(format!("it may have ended already; {}", see(&[]))));
        }
        Ok(())
    }

    fn find_logins(&mut self, entries: &[Entry], selection: &mut Selection) -> Result<()> {
        let credential_ids = self.target.credential_ids();
        for Entry { record, .. } in entries {
            if credential_ids.contains(&record.id) {
                self.own_logins.add_login_of(record);
            }
            let machines = self.filters.machine.as_ref().zip(record.origin());
            if machines.is_some_and(|(name, origin)| name.eq_ignore_ascii_case(origin.machine)) {
                self.machine_logins.add_login_of(record);
            }
        }
        if let Some(id) = self.filters.login.as_ref().filter(|_| self.first_token.is_none()) {
            self.first_token = FirstToken::find(id, entries, &self.directory.users)?;
        }
        if self.filters.machine.is_some() {
            selection.notes.extend(self.note_on_unnamed_machines(entries));
        }
        Ok(())
    }

    /// An API key says nothing of its machine, once an idle login's leases have been purged.
    fn note_on_unnamed_machines(&self, entries: &[Entry]) -> Option<String> {
        let user = self.directory.users.name(self.user_id.as_ref()?);
        let is_unnamed = |entry: &&Entry| {
            let token = &entry.record;
            entry.login().is_none() && token.is_live() && token.kind != TokenKind::System
        };
        let count = entries.iter().filter(is_unnamed).count();
        (count > 0).then(|| {
            format!(
                "{user} also has {} with no machine, such as a downloaded kubeconfig's or an API \
                 key. To include those, leave out --machine.",
                output::count(count, "working token")
            )
        })
    }

    fn matches(&self, entry: &Entry) -> bool {
        let (token, filters, users) = (&entry.record, self.filters, &self.directory.users);
        (filters.kinds.is_empty() || filters.kinds.contains(&token.kind))
            && (self.cluster_id.is_none() || self.cluster_id == token.cluster)
            && (filters.machine.is_none() || self.machine_logins.contains(token))
            && (filters.login.is_none() || self.first_token.iter().any(|it| it.began(token)))
            && (!filters.not_kubecred || entry.is_outside_kubecred())
            && filters.lasts_over.is_none_or(|limit| lasts_over(token, limit))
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
