//! Flags that every source takes.

use std::time::Duration;

use clap::FromArgMatches;
use kubecred_protocol::{Error, Result};

pub const DEFAULT_TTL: Duration = Duration::from_hours(1);
/// Servers round to seconds, so a shorter token would expire almost as soon as it was served.
pub const SHORTEST_TTL: Duration = Duration::from_secs(5);
pub const LONGEST_DURATION: Duration = Duration::from_hours(366 * 24);

#[derive(Debug, clap::Args)]
#[command(next_display_order = 900)]
pub struct CommonFlags {
    /// How long a new token should last, such as 90s, 10m or 1h [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub ttl: Option<Duration>,
    /// Give a token that lasts at least this long, or fail and say why
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub min_ttl: Option<Duration>,
    /// What to print
    #[arg(short, long, value_enum, default_value_t)]
    pub output: Output,
    /// The policy's `max-token-ttl`.
    #[arg(skip)]
    pub max_ttl: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    /// An exec credential, for Kubernetes clients
    #[default]
    Json,
    /// The bare token, for scripts
    Token,
}

impl CommonFlags {
    /// The lifetime to ask a server for.
    pub fn requested_ttl(&self) -> Result<Duration> {
        Ok(self.wanted_ttl()?.min(self.max_ttl.unwrap_or(Duration::MAX)))
    }

    fn wanted_ttl(&self) -> Result<Duration> {
        let needed = self.min_ttl.unwrap_or_default();
        match self.ttl {
            // 1.5 times --min-ttl, so that one token serves many such calls.
            None => Ok(DEFAULT_TTL.max(needed + needed / 2)),
            Some(ttl) if ttl < SHORTEST_TTL => {
                Err(Error::permanent("--ttl is too short").hint("ask for 5s or more"))
            }
            Some(ttl) if ttl <= needed => {
                Err(Error::permanent("--min-ttl must be less than --ttl")
                    .hint("raise --ttl, or leave it out"))
            }
            Some(ttl) => Ok(ttl),
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration > LONGEST_DURATION => Err("the limit is 366 days".into()),
        Ok(duration) => Ok(duration),
        Err(_) => Err("write a number with a unit, such as 90s, 10m or 1h".into()),
    }
}

/// Reads a source's own flags from the matches of its subcommand.
pub fn parse_flags<T: FromArgMatches>(arguments: &clap::ArgMatches) -> Result<T> {
    T::from_arg_matches(arguments).map_err(|error| Error::permanent(error.to_string()))
}

/// How an enum's value is written on the command line.
pub fn value_name(value: impl clap::ValueEnum + Copy) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}

pub fn parse_non_empty(text: &str) -> Result<String, &'static str> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
        .ok_or("it must not be empty")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ttl(ttl: Option<&str>, min_ttl: Option<&str>) -> Option<u64> {
        let parse = |text: Option<&str>| text.map(|text| parse_duration(text).unwrap());
        let life = CommonFlags {
            ttl: parse(ttl),
            min_ttl: parse(min_ttl),
            output: Output::Json,
            max_ttl: None,
        };
        life.requested_ttl().ok().map(|ttl| ttl.as_secs())
    }

    #[test]
    fn the_life_asked_for_leaves_room_for_min_ttl() {
        assert_eq!(ttl(None, None), Some(3600));
        assert_eq!(ttl(None, Some("2h")), Some(10_800));
        assert_eq!(ttl(Some("1h30m"), None), Some(5400));
        assert_eq!(ttl(Some("10m"), Some("10m")), None);
        assert_eq!(ttl(Some("0s"), None), None);
    }

    #[test]
    fn a_duration_needs_a_unit_and_a_sane_size() {
        for text in ["60", "-5m", "", "soon", "99999y"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
