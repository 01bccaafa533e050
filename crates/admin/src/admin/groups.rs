//! `admin tokens --by`: counts of tokens, and for users, who has moved to kubecred.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use kubecred_console::output::{self, name_and_id, to_timestamp};
use kubecred_protocol::Result;
use serde::Serialize;
use serde_json::json;

use super::filters::json_name;
use super::logins::Entry;
use super::rows::{self, Style};
use super::users::{Users, shorten};

/// A CI user can have a machine name for each job, so a table names only this many.
const MAX_NAMED_MACHINES: usize = 3;
const COUNT_FIELDS: [&str; 3] = ["count", "expired", "never_expiring"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    User,
    Kind,
    Machine,
}

#[derive(Serialize)]
struct Group<'a> {
    /// `None` for the tokens that have no machine.
    name: Option<&'a str>,
    count: usize,
    expired: usize,
    never_expiring: usize,
}

#[derive(Serialize)]
struct UserGroup<'a> {
    #[serde(flatten)]
    group: Group<'a>,
    id: &'a str,
    /// The machines that hold a working token through kubecred.
    machines: Vec<Machine<'a>>,
    /// The working tokens that [`Entry::is_outside_kubecred`] describes.
    other_tokens: usize,
    other_last_used_at: Option<Timestamp>,
}

#[derive(Serialize)]
struct Machine<'a> {
    name: &'a str,
    /// The version of kubecred that made the machine's newest token. 0.1.0 did not write it.
    version: Option<&'a str>,
}

pub fn print(entries: &[Entry], by: Grouping, users: &Users, style: Style) -> Result<()> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        let token = &entry.record;
        let (name, id) = match by {
            Grouping::User => (Some(users.name(&token.user)), token.user.as_str()),
            Grouping::Kind if matches!(style, Style::Table) => (Some(token.kind.name()), ""),
            Grouping::Kind => (Some(json_name(token.kind)), ""),
            Grouping::Machine => (entry.login().map(|login| login.machine), ""),
        };
        members.entry((name, id)).or_default().push(entry);
    }
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|(_, entries)| Reverse(entries.len()));
    let groups = members.iter().map(|((name, _), entries)| Group::new(*name, entries));
    match by {
        Grouping::Kind => print_counts("KIND", groups.collect(), style),
        Grouping::Machine => print_counts("MACHINE", groups.collect(), style),
        Grouping::User => {
            let groups = groups.zip(&members);
            let groups =
                groups.map(|(group, ((_, id), entries))| UserGroup::new(group, id, entries, users));
            print_users(groups.collect(), style)
        }
    }
}

fn print_counts(heading: &str, groups: Vec<Group<'_>>, style: Style) -> Result<()> {
    match style {
        Style::Json => output::json(&groups),
        Style::Csv => rows::print_csv(&[&["name"], &COUNT_FIELDS[..]].concat(), groups.into_iter()),
        Style::Table => output::table(
            [heading, "TOKENS", "EXPIRED", "NEVER EXPIRING"],
            groups.iter().map(Group::cells),
        ),
    }
}

fn print_users(groups: Vec<UserGroup<'_>>, style: Style) -> Result<()> {
    match style {
        Style::Json => output::json(&groups),
        Style::Csv => {
            let progress = ["machines", "other_tokens", "other_last_used_at"];
            let rows = groups.into_iter().map(|group| {
                let mut row = json!(group);
                row["machines"] = group.list_machines(usize::MAX).into();
                row
            });
            rows::print_csv(&[&["name", "id"], &COUNT_FIELDS[..], &progress].concat(), rows)
        }
        Style::Table => output::table(
            ["USER", "TOKENS", "EXPIRED", "NEVER EXPIRING", "KUBECRED ON", "OTHER", "OTHER USED"],
            groups.iter().map(UserGroup::cells),
        ),
    }
}

impl<'a> Group<'a> {
    fn new(name: Option<&'a str>, entries: &[&Entry]) -> Self {
        Self {
            name,
            count: entries.len(),
            expired: entries.iter().filter(|entry| entry.record.expired).count(),
            never_expiring: entries.iter().filter(|entry| entry.record.ttl.is_none()).count(),
        }
    }

    fn cells(&self) -> [String; 4] {
        [
            self.name.map_or("-".into(), shorten),
            self.count.to_string(),
            self.expired.to_string(),
            self.never_expiring.to_string(),
        ]
    }
}

impl<'a> UserGroup<'a> {
    fn new(group: Group<'a>, id: &'a str, entries: &[&'a Entry], users: &Users) -> Self {
        let mut working = entries.to_vec();
        working.retain(|entry| users.can_use(&entry.record));
        working.sort_by_key(|entry| entry.record.created);
        // A newer token's version takes the place of an older token's.
        let mut versions = BTreeMap::new();
        for login in working.iter().filter_map(|entry| entry.login()) {
            versions.insert(login.machine, login.version);
        }
        let others = || working.iter().filter(|entry| entry.is_outside_kubecred());
        Self {
            group,
            id,
            machines: versions
                .into_iter()
                .map(|(name, version)| Machine { name, version })
                .collect(),
            other_tokens: others().count(),
            other_last_used_at: others().filter_map(|entry| entry.record.last_used).max(),
        }
    }

    fn cells(&self) -> [String; 7] {
        let [name, count, expired, never_expiring] = self.group.cells();
        let has_machines = !self.machines.is_empty();
        [
            name_and_id(Some(&name), self.id),
            count,
            expired,
            never_expiring,
            if has_machines { self.list_machines(MAX_NAMED_MACHINES) } else { "-".into() },
            self.other_tokens.to_string(),
            self.other_last_used_at.map_or("-".into(), |time| output::relative(to_timestamp(time))),
        ]
    }

    /// Such as `desktop (0.2.0), laptop, and 2 more`.
    fn list_machines(&self, limit: usize) -> String {
        let describe = |machine: &Machine<'_>| match machine.version {
            Some(version) => format!("{} ({})", shorten(machine.name), shorten(version)),
            None => shorten(machine.name),
        };
        let mut parts: Vec<_> = self.machines.iter().take(limit).map(describe).collect();
        if self.machines.len() > limit {
            parts.push(format!("and {} more", self.machines.len() - limit));
        }
        parts.join(", ")
    }
}
