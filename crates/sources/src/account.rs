//! Account names, which tell several logins to one server apart.

pub const DEFAULT_ACCOUNT: &str = "default";
/// The account, in a label, of a credential made from a CI job's variables.
pub const JOB_ACCOUNT: &str = "(job)";

/// Parses the value of `--account`.
pub fn parse_account(name: &str) -> Result<String, String> {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_.@".contains(character);
    let is_name = name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed);
    is_name
        .then(|| name.to_owned())
        .ok_or_else(|| "use letters, digits, `-`, `_`, `.` and `@`".into())
}
