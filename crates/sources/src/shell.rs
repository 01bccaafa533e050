//! Writing command lines as a shell would.

/// Joins arguments, quoted so that they can be pasted into a shell.
pub fn shell_words(arguments: &[String]) -> String {
    let quote = |word: &String| {
        let is_plain =
            |character: char| character.is_ascii_alphanumeric() || "-_=:/.,@+".contains(character);
        match shlex::try_quote(word) {
            Ok(quoted) if word.is_empty() || !word.chars().all(is_plain) => quoted.into_owned(),
            _ => word.clone(),
        }
    };
    arguments.iter().map(quote).collect::<Vec<_>>().join(" ")
}
