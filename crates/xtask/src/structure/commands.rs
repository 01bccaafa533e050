//! Checks that the commands in `src/commands` share nothing with each other.
//!
//! Each file or folder there is one command, and only `src/cli` may import from it. So whatever two
//! commands need has to lie outside `src/commands`.

use std::path::Path;

use super::modules::{FileId, Imports};

const COMMANDS: &str = "commands";
const COMMAND_LINE: &str = "cli";

/// Describes each import from a command by a file that is no part of it. `name` gives a file's
/// path inside `src`.
pub fn find_outside_imports(imports: &Imports, name: impl Fn(FileId) -> String) -> Vec<String> {
    let mut problems = Vec::new();
    for (from, imported) in imports.iter().enumerate() {
        let from = name(from);
        for (&to, items) in imported {
            let to = name(to);
            let Some(command) = command_of(&to) else { continue };
            if command_of(&from) == Some(command) || Path::new(&from).starts_with(COMMAND_LINE) {
                continue;
            }
            let items = items.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            problems.push(format!(
                "{from} imports {items} from {to}; move shared code out of {COMMANDS}/"
            ));
        }
    }
    problems
}

/// `status` for both `commands/status.rs` and `commands/status/short.rs`.
fn command_of(file: &str) -> Option<&str> {
    let first = Path::new(file).strip_prefix(COMMANDS).ok()?.iter().next()?;
    Path::new(first).file_stem()?.to_str()
}
