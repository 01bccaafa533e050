//! `history`: which program got which token. It reads the record's files, and starts no daemon.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use kubecred_daemon::history::{self, Record};
use kubecred_protocol::history::{Entry, Outcome, Program};
use kubecred_protocol::requests::FlushHistory;
use kubecred_protocol::{Connection, Error, Label, Result, Timestamp, file_error};
use kubecred_sources::{Sources, parse_duration};

use crate::client;
use crate::output::{self, Format};
use crate::selected_context::{ContextFlags, SelectedContext};

/// The table names a program and its nearest parents. JSON has them all.
const NAMES_SHOWN: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred history --since 1h
  kubecred history --token token-x7k2p
  kubecred history --context prod -o json")]
pub struct Arguments {
    /// Only the entries of this last period, such as 30m or 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Only this token, by its name on the server, and the tokens that were created with it
    #[arg(long, value_name = "NAME")]
    token: Option<String>,
    /// Only the tokens that this kubeconfig context asks for
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file of --context
    #[arg(long, value_name = "FILE", requires = "context")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub fn run(Arguments { since, token, context, kubeconfig, format }: Arguments) -> Result<()> {
    let label = context.map(|name| label_of_context(name, kubeconfig)).transpose()?;
    let start = since.map(|since| output::json_time(Timestamp::now() - since));
    let token = token.as_deref().map(str::trim);

    let paths = client::existing_paths();
    // A daemon that does not answer is no reason to withhold what it has written.
    let _ = Connection::open(&paths).and_then(|mut daemon| daemon.send(FlushHistory));
    let mut records = read_records(&history::folder(&paths))?;
    let is_record_empty = records.is_empty();
    records.retain(|Record { time, entry, .. }| {
        let tokens = [entry.token.as_deref(), entry.parent_token.as_deref()];
        start.is_none_or(|start| *time >= start)
            && (token.is_none() || tokens.contains(&token))
            && label.as_ref().is_none_or(|label| *label == entry.label)
    });

    if format.is_json() {
        output::json(&records)
    } else if is_record_empty {
        output::line("No program has asked for a token yet.")
    } else if records.is_empty() {
        output::line("No entry matches.")
    } else {
        let zone = TimeZone::system();
        output::table(
            ["TIME", "RESULT", "SERVER", "ACCOUNT", "CLUSTER", "TOKEN", "PROGRAM", "FOLDER"],
            records.into_iter().map(|record| row(record, &zone)),
        )
    }
}

/// The label of the leases that a context's exec entry asks for.
fn label_of_context(name: String, kubeconfig: Option<PathBuf>) -> Result<Label> {
    // An unset variable in a script must not select the current context.
    if name.is_empty() {
        return Err(Error::permanent("--context is empty").hint("name a kubeconfig context"));
    }
    let flags = ContextFlags { context: Some(name), kubeconfig };
    let config = flags.load_kubeconfig()?;
    let selected = SelectedContext::new(&config, flags.context.as_deref())?;
    let Some(invocation) = selected.kubecred_invocation() else {
        let name = &selected.context.name;
        return Err(Error::permanent(format!(
            "context {name} does not get its tokens from kubecred"
        ))
        .hint("`kubecred kubeconfig convert` moves it to kubecred"));
    };
    Ok(Entry::label_of(&Sources::new().parse(invocation)?.spec.label))
}

/// Every record, oldest first. A line that a crash or a full disk has cut is left out.
fn read_records(folder: &Path) -> Result<Vec<Record>> {
    let [older_path, current_path] = history::files(folder);
    // In this order, a rotation between the two reads loses nothing, but shows one file twice.
    let current = read_file(&current_path)?;
    let older = read_file(&older_path)?;
    let has_rotated = !current.is_empty() && older.starts_with(&current);
    let files = if has_rotated { vec![older] } else { vec![older, current] };
    let lines = files.iter().flat_map(|file| file.split(|byte| *byte == b'\n'));
    let records = lines.filter_map(|line| serde_json::from_slice::<Record>(line).ok());
    Ok(records.map(|record| Record { key: String::new(), ..record }).collect())
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let is_missing =
        |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    match std::fs::read(path) {
        Err(error) if is_missing(&error) => Ok(Vec::new()),
        read => read.map_err(|error| file_error("read", path, &error)),
    }
}

fn row(Record { time, entry, .. }: Record, zone: &TimeZone) -> [String; 8] {
    let result = match entry.result {
        Outcome::Allowed if entry.exported => "exported",
        Outcome::Allowed => "allowed",
        Outcome::Denied => "denied",
    };
    let cluster = match &entry.cluster {
        Some(id) => output::name_and_id(entry.cluster_name.as_deref(), id),
        None => entry.label.scope,
    };
    let cells = [
        zone.to_datetime(time).strftime("%F %T").to_string(),
        result.to_owned(),
        entry.label.server,
        entry.label.account,
        cluster,
        entry.token.unwrap_or_default(),
        program_and_parents(&entry.program),
        entry.program.folder.unwrap_or_default(),
    ];
    cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
}

/// Such as `kubectl ← make ← zsh`, as in a guard's question.
fn program_and_parents(program: &Program) -> String {
    let mut names = program.names();
    names.truncate(NAMES_SHOWN);
    if names.is_empty() { "(unknown)".to_owned() } else { names.join(" \u{2190} ") }
}
