//! A setting's value, as a person types it and as Rancher stores it.

use std::time::Duration;

use kubecred_api::rancher::settings::{self, GENERATE_TOKEN, TOKEN_HASHING};
use kubecred_console::output;
use kubecred_protocol::{Error, Result};
use kubecred_sources::parse_duration;

pub fn is_known(name: &str) -> bool {
    name == TOKEN_HASHING || settings::ALL.contains(&name)
}

/// Returns `true`, `false` or a number of minutes.
pub fn parse(name: &str, text: &str) -> Result<String> {
    if !is_known(name) {
        return Err(Error::permanent(format!("{name} is not a token setting"))
            .hint(format!("choose {}, or {TOKEN_HASHING}", settings::ALL.join(", "))));
    }
    let invalid = |hint: &str| Error::permanent(format!("{name} cannot be `{text}`")).hint(hint);
    let text = text.trim();
    if [GENERATE_TOKEN, TOKEN_HASHING].contains(&name) {
        return match text.to_lowercase().as_str() {
            "true" | "on" => Ok("true".into()),
            "false" | "off" => Ok("false".into()),
            _ => Err(invalid("write true or false")),
        };
    }
    let unit = if text.parse::<u64>().is_ok() { "m" } else { "" };
    let length = parse_duration(&format!("{text}{unit}")).map_err(|reason| invalid(&reason))?;
    let minutes = length.as_secs() / 60;
    // Rounding 30s down would store 0, which means no limit.
    if length != Duration::from_mins(minutes) {
        return Err(invalid("Rancher takes only whole minutes"));
    }
    Ok(minutes.to_string())
}

/// A stored value with its meaning, such as `480 (8h)`.
pub fn describe(value: &str) -> String {
    match value.parse::<u32>() {
        Ok(0) => "0 (no limit)".into(),
        Ok(minutes) => {
            format!("{value} ({})", output::duration(Duration::from_mins(minutes.into())))
        }
        Err(_) => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_is_stored_in_whole_minutes() {
        let stored = |text| parse(settings::MAX_TTL, text).ok();
        for (text, minutes) in [("8h", "480"), ("90", "90"), ("0", "0"), ("1d 1m", "1441")] {
            assert_eq!(stored(text).as_deref(), Some(minutes));
        }
        for text in ["30s", "90s", "1.5", "-1", "", "true", "400d", "99999999999999999999"] {
            assert_eq!(stored(text), None, "{text}");
        }
    }
}
