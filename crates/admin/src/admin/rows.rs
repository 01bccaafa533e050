//! Tokens as a table, as JSON and as CSV. Names and descriptions are other people's text.

use jiff::Timestamp;
use kubecred_api::rancher::TokenKind;
use kubecred_console::output::{self, name_and_id, to_timestamp};
use kubecred_protocol::{Result, printable};
use serde::Serialize;

use super::logins::Entry;
use super::selection::Directory;
use super::users::shorten;

const HEADER: [&str; 10] = [
    "NAME",
    "OWNER",
    "KIND",
    "CLUSTER",
    "CREATED",
    "EXPIRES",
    "LAST USED",
    "MACHINE",
    "LOGIN",
    "NOTE",
];

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Style {
    #[default]
    Table,
    Json,
    Csv,
}

/// A token in `-o json` and `-o csv`.
#[derive(Serialize)]
pub struct Row<'a> {
    name: &'a str,
    owner: &'a str,
    owner_id: &'a str,
    kind: TokenKind,
    cluster: Option<&'a str>,
    cluster_name: Option<&'a str>,
    created_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    last_used_at: Option<Timestamp>,
    machine: Option<&'a str>,
    login: Option<&'a str>,
    expired: bool,
    enabled: bool,
    hashed: bool,
    description: &'a str,
    /// The version of kubecred.
    version: Option<&'a str>,
    job: Option<&'a str>,
}

impl<'a> Row<'a> {
    /// The names of the fields above, as a list with no rows still has a header.
    pub const COLUMNS: [&'static str; 17] = [
        "name",
        "owner",
        "owner_id",
        "kind",
        "cluster",
        "cluster_name",
        "created_at",
        "expires_at",
        "last_used_at",
        "machine",
        "login",
        "expired",
        "enabled",
        "hashed",
        "description",
        "version",
        "job",
    ];

    pub fn new(entry: &'a Entry, directory: &'a Directory) -> Self {
        let (record, login) = (&entry.record, entry.login());
        let cluster = record.cluster.as_deref();
        Self {
            name: &record.id,
            owner: directory.users.name(&record.user),
            owner_id: &record.user,
            kind: record.kind,
            cluster,
            cluster_name: cluster.and_then(|id| directory.clusters.get(id)).map(String::as_str),
            created_at: record.created,
            expires_at: record.expires(),
            last_used_at: record.last_used,
            machine: login.map(|login| login.machine),
            login: login.map(|login| login.first_token_id),
            expired: record.expired,
            enabled: record.enabled,
            hashed: record.is_hashed,
            description: &record.description,
            version: login.and_then(|login| login.version),
            job: login.and_then(|login| login.job),
        }
    }
}

/// The lines of a table.
pub fn table<'a>(
    entries: impl Iterator<Item = &'a Entry> + Clone,
    directory: &'a Directory,
) -> impl Iterator<Item = String> {
    let now = kubecred_protocol::Timestamp::now();
    let relative = move |time: Option<Timestamp>, absent: &str| {
        time.map_or(absent.into(), |time| output::relative_to(now, to_timestamp(time)))
    };
    let cells = move |entry: &Entry| {
        let row = Row::new(entry, directory);
        let is_described = row.kind == TokenKind::ApiKey && !row.description.is_empty();
        let notes = [
            row.expired.then(|| "expired".into()),
            (!row.enabled).then(|| "disabled".into()),
            directory.users.inactivity(&entry.record).map(str::to_owned),
            row.job.map(|job| format!("job {}", shorten(job))),
            is_described.then(|| format!("\"{}\"", shorten(row.description))),
        ];
        [
            row.name.into(),
            shorten(row.owner),
            row.kind.name().into(),
            row.cluster.map_or("all".into(), |id| shorten(&name_and_id(row.cluster_name, id))),
            relative(row.created_at, "-"),
            relative(row.expires_at, "never"),
            relative(row.last_used_at, "-"),
            row.machine.map_or("-".into(), shorten),
            row.login.map_or("-".into(), shorten),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    output::table_lines(HEADER, entries.map(cells))
}

/// Prints these fields of each row, as they are in its JSON.
pub fn print_csv(columns: &[&str], rows: impl Iterator<Item = impl Serialize>) -> Result<()> {
    output::stream(|writer| {
        let mut writer = csv::Writer::from_writer(writer);
        writer.write_record(columns)?;
        for row in rows {
            let row = serde_json::to_value(row)?;
            let cells = columns.iter().map(|&column| match &row[column] {
                serde_json::Value::Null => String::new(),
                serde_json::Value::String(text) => as_spreadsheet_text(text),
                other => other.to_string(),
            });
            writer.write_record(cells)?;
        }
        writer.flush()
    })
}

/// A spreadsheet runs a cell that starts with `=`, `+`, `-` or `@` as a formula, unless an
/// apostrophe comes first. In many locales it also starts a new cell after `;`.
fn as_spreadsheet_text(text: &str) -> String {
    let guard = |cell: &str| {
        let start = cell.trim_start_matches(|it: char| it.is_whitespace() || it == '"');
        format!("{}{cell}", if start.starts_with(['=', '+', '-', '@']) { "'" } else { "" })
    };
    printable(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_stays_text() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("a;-2", "a;'-2"),
            ("\t+1", "\\t+1"),
            ("ci-job = 1", "ci-job = 1"),
        ] {
            assert_eq!(as_spreadsheet_text(text), cell);
        }
    }
}
