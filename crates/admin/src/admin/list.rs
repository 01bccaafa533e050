//! `admin tokens`: every user's tokens, or counts of them.

use std::collections::{BTreeSet, HashMap};

use kubecred_console::output::{self, Sequence};
use kubecred_console::runtime::block_on;
use kubecred_protocol::Result;

use super::filters::Filters;
use super::groups::{self, Grouping};
use super::lifetimes::Lifetimes;
use super::logins::{Entry, sort_key};
use super::rows::{self, Row, Style};
use super::selection::{Directory, Selector};
use super::target::TargetFlags;
use super::users::Users;
use crate::services::Services;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred admin tokens rancher.example.com --never-expiring
  kubecred admin tokens --by user
  kubecred admin tokens --user ann --by machine
  kubecred admin tokens --context local -o csv > tokens.csv")]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with_all = ["server", "context"])]
    host: Option<String>,
    /// Count the tokens of each user, kind or machine; `user` also shows who has moved to kubecred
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

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<()> {
    let target = arguments.target.connect_to_read(services, arguments.host.as_deref())?;
    let (directory, mut selection) = block_on(async {
        let (directory, lifetimes) = tokio::join!(
            Directory::load(&target, &arguments.filters),
            Lifetimes::load_if(arguments.filters.outlives_maximum, &target)
        );
        let (directory, lifetimes) = (directory?, lifetimes?);
        let mut selector = Selector::new(&target, &directory, &arguments.filters, &lifetimes)?;
        let selection = selector.select().await?;
        Ok((directory, selection))
    })?;
    match arguments.by {
        Some(by) => groups::print(&selection.entries, by, &directory.users, arguments.output)?,
        None => print_tokens(&mut selection.entries, &directory, arguments.output)?,
    }
    selection.notes.iter().for_each(|note| output::message(note));
    selection.ext_error.map_or(Ok(()), Err)
}

fn print_tokens(entries: &mut [Entry], directory: &Directory, style: Style) -> Result<()> {
    sort_by_owner_and_age(entries, &directory.users);
    let rows = entries.iter().map(|entry| Row::new(entry, directory));
    match style {
        Style::Json => output::json(&Sequence(rows)),
        Style::Csv => rows::print_csv(&Row::COLUMNS, rows),
        Style::Table if entries.is_empty() => output::line("No token matches."),
        Style::Table => output::lines(rows::table(entries.iter(), directory)),
    }
}

/// Sorts in place, with no key stored for each token.
fn sort_by_owner_and_age(entries: &mut [Entry], users: &Users) {
    let ids: BTreeSet<_> = entries.iter().map(|entry| entry.record.user.as_str()).collect();
    let mut ids: Vec<_> = ids.into_iter().map(str::to_owned).collect();
    ids.sort_by_cached_key(|id| users.name(id).to_lowercase());
    let ranks: HashMap<_, usize> = ids.into_iter().zip(0..).collect();
    entries.sort_unstable_by(|Entry { record: a, .. }, Entry { record: b, .. }| {
        let by_owner_and_age = (ranks[&a.user], a.created).cmp(&(ranks[&b.user], b.created));
        by_owner_and_age.then_with(|| sort_key(&a.id).cmp(&sort_key(&b.id)))
    });
}
