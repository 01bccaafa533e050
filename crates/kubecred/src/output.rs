//! What commands print. Text from users and servers is shown as text, never as control codes.

use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{Table, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use kubecred_protocol::{Moment, Problem, printable};
use serde::Serialize;

/// The `-o` flag of listing commands.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// How to print
    #[arg(short, long, value_enum, default_value_t)]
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

/// Writes to stdout as it is. A reader that has had enough, such as `head`, is no failure.
pub fn bytes(bytes: &[u8]) -> Result<(), Problem> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Problem::lasting(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn line(text: &str) -> Result<(), Problem> {
    bytes(format!("{}\n", printable(text)).as_bytes())
}

/// A line on stderr.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

pub fn json(value: &impl Serialize) -> Result<(), Problem> {
    let text =
        serde_json::to_string_pretty(value).map_err(|it| Problem::lasting(it.to_string()))?;
    bytes(format!("{text}\n").as_bytes())
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<(), Problem> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    bytes(format!("{}\n", table.trim_fmt()).as_bytes())
}

/// A span in its two largest units, such as `29d 23h` or `45s`.
pub fn span(span: Duration) -> String {
    let seconds = span.as_secs();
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

/// How far off a moment is, such as `in 5m` or `2h ago`.
pub fn relative(moment: Moment) -> String {
    match Moment::now() {
        now if now < moment => format!("in {}", span(moment.since(now))),
        now => format!("{} ago", span(now.since(moment))),
    }
}

/// In whole seconds, for JSON.
pub fn timestamp(moment: Moment) -> Timestamp {
    Timestamp::from_millisecond(moment.whole_second().0).unwrap_or(Timestamp::MAX)
}

/// In the local time zone.
pub fn date(moment: Moment) -> String {
    timestamp(moment).to_zoned(TimeZone::system()).strftime("%a %-d %b %Y at %H:%M %Z").to_string()
}

/// `1 token`, `2 tokens`.
pub fn count(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_show_their_two_largest_units() {
        let shown = [0, 45, 3600, 3661, 86_460, 2_591_999].map(|it| span(Duration::from_secs(it)));
        assert_eq!(shown, ["0s", "45s", "1h", "1h 1m", "1d", "29d 23h"]);
    }
}
