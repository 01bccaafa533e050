//! What commands print. Text from users and servers is shown as text, never as control codes.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use jiff::tz::TimeZone;
use kubecred_protocol::{Error, Result, Timestamp, printable};
use serde::Serialize;

/// The `-o` flag of listing commands.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// The output format
    #[arg(short, long, value_enum, default_value_t, display_order = 910)]
    output: Style,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Style {
    #[default]
    Table,
    Json,
}

impl Format {
    pub fn is_json(self) -> bool {
        self.output == Style::Json
    }
}

/// Writes to stdout without escaping. A closed pipe, as `| head` leaves, is not an error.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::permanent(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to stdout.
pub fn line(text: &str) -> Result<()> {
    bytes(format!("{}\n", printable(text)).as_bytes())
}

/// Writes a line to stderr.
pub fn message(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

/// Writes a line for a person: to stdout, or to stderr if stdout is for JSON.
pub fn line_beside(format: Format, text: &str) -> Result<()> {
    if format.is_json() {
        message(text);
        return Ok(());
    }
    line(text)
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value);
    let text = text.map_err(|error| Error::permanent(error.to_string()))?;
    // JSON requires only ASCII's control characters to be escaped, but a terminal obeys others.
    let mut escaped = String::with_capacity(text.len() + 1);
    for character in text.chars().chain(['\n']) {
        if character > '~' && !printable(character.encode_utf8(&mut [0; 4])).starts_with(character)
        {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    bytes(escaped.as_bytes())
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    bytes(format!("{}\n", table_text(header, rows)).as_bytes())
}

/// A table's lines, with their cells escaped.
pub fn table_text<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A duration in its two largest units, such as `29d 23h` or `45s`.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [
        (seconds / 86_400, 'd'),
        (seconds / 3600 % 24, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let shown =
        parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let shown: Vec<_> = shown.map(|(count, unit)| format!("{count}{unit}")).collect();
    if shown.is_empty() { "0s".into() } else { shown.join(" ") }
}

/// A duration in its largest unit, rounded down, such as `29d`.
pub fn short_duration(length: Duration) -> String {
    duration(length).split(' ').take(1).collect()
}

/// A time relative to now, such as `in 5m` or `2h ago`.
pub fn relative(time: Timestamp) -> String {
    match Timestamp::now() {
        now if now < time => format!("in {}", duration(time.since(now))),
        now => format!("{} ago", duration(now.since(time))),
    }
}

/// A time that serialises as RFC 3339, in whole seconds.
pub fn json_time(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time.floor_to_second().0).unwrap_or(jiff::Timestamp::MAX)
}

/// The inverse of [`json_time`], for a time that a server sent.
pub fn to_timestamp(time: jiff::Timestamp) -> Timestamp {
    Timestamp(time.as_millisecond())
}

/// A date and time in the local time zone.
pub fn date(time: Timestamp) -> String {
    json_time(time).to_zoned(TimeZone::system()).strftime("%a %-d %b %Y at %H:%M %Z").to_string()
}

/// A cluster or user as tables show it: `prod (c-m-abc123)`, or only its id.
pub fn name_and_id(name: Option<&str>, id: &str) -> String {
    name.filter(|name| *name != id).map_or_else(|| id.to_owned(), |name| format!("{name} ({id})"))
}

/// A number with its noun: `1 token`, `2 tokens`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_shows_its_two_largest_units() {
        let shown = [0, 45, 3600, 3661, 86_460, 2_591_999].map(Duration::from_secs).map(duration);
        assert_eq!(shown, ["0s", "45s", "1h", "1h 1m", "1d", "29d 23h"]);
    }
}
