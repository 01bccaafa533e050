//! `admin tokens`: every user's tokens, or counts of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kubecred_console::output::{self, name_and_id};
use kubecred_console::runtime::block_on;
use kubecred_protocol::Result;
use serde::Serialize;

use super::filters::Filters;
use super::lifetimes::Lifetimes;
use super::logins::Entry;
use super::rows::{self, Row};
use super::selection::{Directory, Selector};
use super::target::TargetFlags;
use super::users::shorten;
use crate::services::Services;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred admin tokens rancher.example.com --never-expiring
  kubecred admin tokens --user ann --by machine
  kubecred admin tokens --context local -o csv > tokens.csv")]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with_all = ["server", "context"])]
    host: Option<String>,
    /// Count the tokens of each user, kind or machine
    #[arg(long, value_enum, value_name = "GROUP")]
    by: Option<Grouping>,
    /// The output format
    #[arg(short, long, value_enum, default_value_t, display_order = 910)]
    output: Style,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Grouping {
    User,
    Kind,
    Machine,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Style {
    #[default]
    Table,
    Json,
    Csv,
}

#[derive(Default, Serialize)]
struct Group<'a> {
    /// `None` for the tokens that have no machine.
    name: Option<&'a str>,
    /// A user's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    count: usize,
    expired: usize,
    never_expiring: usize,
}

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<()> {
    let target = arguments.target.connect_to_read(services, arguments.host.as_deref())?;
    let (directory, mut selection) = block_on(async {
        let directory = Directory::load(&target, &arguments.filters).await?;
        let lifetimes = Lifetimes::load_if(arguments.filters.outlives_maximum, &target).await?;
        let mut selector = Selector::new(&target, &directory, &arguments.filters, &lifetimes)?;
        let selection = selector.select().await?;
        Ok((directory, selection))
    })?;
    match arguments.by {
        Some(by) => {
            print_groups(&groups(&selection.entries, by, &directory), by, arguments.output)?;
        }
        None => print_tokens(&mut selection.entries, &directory, arguments.output)?,
    }
    selection.notes.iter().for_each(|note| output::message(note));
    selection.ext_error.map_or(Ok(()), Err)
}

fn print_tokens(entries: &mut [Entry], directory: &Directory, style: Style) -> Result<()> {
    entries.sort_by_cached_key(|Entry { record, .. }| {
        (directory.users.name(&record.user).to_lowercase(), record.user.clone(), record.created)
    });
    let rows = || entries.iter().map(|entry| Row::new(entry, directory)).collect::<Vec<_>>();
    match style {
        Style::Json => output::json(&rows()),
        Style::Csv => rows::print_csv(&Row::COLUMNS, &rows()),
        Style::Table if entries.is_empty() => output::line("No token matches."),
        Style::Table => output::bytes((rows::table(&*entries, directory) + "\n").as_bytes()),
    }
}

fn groups<'a>(entries: &'a [Entry], by: Grouping, directory: &'a Directory) -> Vec<Group<'a>> {
    let mut groups = BTreeMap::new();
    for Entry { record, login, .. } in entries {
        let (name, id) = match by {
            Grouping::User => (Some(directory.users.name(&record.user)), Some(&*record.user)),
            Grouping::Kind => (Some(record.kind.name()), None),
            Grouping::Machine => (login.as_ref().map(|login| &*login.machine), None),
        };
        let group = groups.entry((name, id)).or_insert(Group { name, id, ..Group::default() });
        group.count += 1;
        group.expired += usize::from(record.expired);
        group.never_expiring += usize::from(record.ttl.is_none());
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

fn print_groups(groups: &[Group<'_>], by: Grouping, style: Style) -> Result<()> {
    let (heading, keys) = match by {
        Grouping::User => ("USER", &["name", "id"][..]),
        Grouping::Kind => ("KIND", &["name"][..]),
        Grouping::Machine => ("MACHINE", &["name"][..]),
    };
    let cells = |group: &Group<'_>| {
        let name = group.name.map_or("-".into(), shorten);
        let [count, expired, never_expiring] =
            [group.count, group.expired, group.never_expiring].map(|it| it.to_string());
        [name_and_id(Some(&name), group.id.unwrap_or(&name)), count, expired, never_expiring]
    };
    match style {
        Style::Json => output::json(&groups),
        Style::Csv => {
            rows::print_csv(&[keys, &["count", "expired", "never_expiring"]].concat(), groups)
        }
        Style::Table => output::table(
            [heading, "TOKENS", "EXPIRED", "NEVER EXPIRING"],
            groups.iter().map(cells),
        ),
    }
}
