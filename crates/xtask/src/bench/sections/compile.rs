//! Compiles the minimal programs that the plugin is compared with.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use kubecred_testbed::Person;

use crate::workspace;

pub const STATIC_C: &str = "cc -O2 -static -s";
/// The same options as the workspace's release profile.
pub const RUST: &str = "rustc -Copt-level=s -Clto -Ccodegen-units=1 -Cpanic=abort -Cstrip=symbols";

/// Writes `source` to the file `name` in the sandbox, and returns the compiled program's path.
pub fn compile(person: &Person, name: &str, source: &str, compiler: &str) -> Result<PathBuf> {
    let source = person.write(name, source);
    let (program, mut words) = (source.with_added_extension("out"), compiler.split(' '));
    let mut command = Command::new(words.next().unwrap_or_default());
    workspace::run(command.args(words).arg(&source).arg("-o").arg(&program))?;
    Ok(program)
}
