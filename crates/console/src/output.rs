//! What commands print. Text from users and servers is shown as text, never as control codes.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use jiff::tz::TimeZone;
use kubecred_protocol::{Error, Result, Timestamp, printable, printable_json};
use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthStr;

const COLUMN_GAP: usize = 2;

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

/// Stdout, for which a closed pipe, as `| head` leaves, is not an error.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets `write` write to stdout through a buffer, without escaping.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut writer = BufWriter::new(Stdout);
    let result = write(&mut writer).and_then(|()| writer.flush());
    result.map_err(|error| Error::permanent(format!("cannot write the output: {error}")))
}

/// Writes to stdout without escaping.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    stream(|writer| writer.write_all(bytes))
}

/// Writes a line to stdout.
pub fn line(text: &str) -> Result<()> {
    lines([text])
}

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    stream(|writer| {
        lines.into_iter().try_for_each(|line| writeln!(writer, "{}", printable(line.as_ref())))
    })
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
    stream(|writer| {
        serde_json::to_writer_pretty(JsonEscaper(writer), value)?;
        writeln!(writer)
    })
}

/// Passes JSON through [`printable_json`].
struct JsonEscaper<'a>(&'a mut dyn Write);

impl Write for JsonEscaper<'_> {
    /// `serde_json` never divides a character between two writes.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte <= b'~') {
            return self.0.write(bytes);
        }
        self.0.write_all(printable_json(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Serialises an iterator as an array, without holding its items in memory.
pub struct Sequence<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Sequence<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    lines(table_lines(header, Vec::from_iter(rows).into_iter()))
}

/// A table's lines, with their cells escaped. The rows are made twice, first to measure the
/// columns, so that a long table is never in memory.
pub fn table_lines<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]> + Clone,
) -> impl Iterator<Item = String> {
    let rows = std::iter::once(header.map(str::to_owned)).chain(rows);
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let mut widths = [0; N];
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    rows.map(move |row| {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line.push_str(cell);
            line.push_str(&" ".repeat(width.saturating_sub(cell.width()) + COLUMN_GAP));
        }
        line.trim_end().to_owned()
    })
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
    relative_to(Timestamp::now(), time)
}

pub fn relative_to(now: Timestamp, time: Timestamp) -> String {
    if now < time {
        format!("in {}", duration(time.since(now)))
    } else {
        format!("{} ago", duration(now.since(time)))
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
    fn columns_are_aligned_by_the_width_of_their_escaped_cells() {
        let rows = [["東京", "a"], ["x\n", ""]].map(|row| row.map(str::to_owned));
        let lines: Vec<_> = table_lines(["ID", "NOTE"], rows.into_iter()).collect();
        assert_eq!(lines, ["ID    NOTE", "東京  a", "x\\n"]);
    }

    #[test]
    fn a_duration_shows_its_two_largest_units() {
        let shown = [0, 45, 3600, 3661, 86_460, 2_591_999].map(Duration::from_secs).map(duration);
        assert_eq!(shown, ["0s", "45s", "1h", "1h 1m", "1d", "29d 23h"]);
    }
}
