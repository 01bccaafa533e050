//! Whether an AWS profile gets its keys from another program.

use super::call::{Call, flag_values};
use super::files::setting;

const PROCESS_SETTING: &str = "credential_process";

/// Whether the call's profile has a `credential_process`, itself or through `source_profile`.
pub fn runs_credential_process(call: &Call<'_>, files: &[String]) -> bool {
    if !files.iter().any(|text| text.to_ascii_lowercase().contains(PROCESS_SETTING)) {
        return false;
    }
    // The AWS SDKs rank these differently, so every profile that one of them names counts.
    let mut profiles = flag_values(call.arguments, "--profile");
    let variables = ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"];
    profiles.extend(variables.iter().filter_map(|name| call.variable(name)?.to_str()));
    if profiles.is_empty() {
        profiles.push("default");
    }
    let mut next = 0;
    while let Some(&profile) = profiles.get(next) {
        for (name, value) in files.iter().flat_map(|text| settings_of(profile, text)) {
            // The SDKs ignore the letter case of a setting's name.
            if name.eq_ignore_ascii_case(PROCESS_SETTING) {
                return true;
            }
            if name.eq_ignore_ascii_case("source_profile") && !profiles.contains(&value) {
                profiles.push(value);
            }
        }
        next += 1;
    }
    false
}

fn settings_of<'a>(profile: &str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let mut settings = Vec::new();
    let mut is_in_profile = false;
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let name = section.trim().strip_prefix("profile ").unwrap_or(section);
            // Python's parser gives every section the settings of `[DEFAULT]`.
            is_in_profile = name.trim().trim_matches(['"', '\'']) == profile || name == "DEFAULT";
        } else if is_in_profile {
            settings.extend(setting(line));
        }
    }
    settings
}
