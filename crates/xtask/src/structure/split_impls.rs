//! Finds a type whose methods are spread over several files.
//!
//! Such files share the type's fields and call each other, and the search for import circles cannot
//! see that.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use syn::{Item, Type};

/// The crates whose types hold state. An API client has none, so its endpoints may have a file each.
const CRATES: [&str; 2] = ["daemon", "lifecycle"];

pub fn find(root: &Path) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let mut paths = CRATES.map(|name| root.join("crates").join(name).join("src")).to_vec();
    while let Some(path) = paths.pop() {
        if path.is_dir() && !path.ends_with("tests") {
            for entry in fs::read_dir(&path)? {
                paths.push(entry?.path());
            }
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let shown = path.strip_prefix(root).unwrap_or(&path).display();
            let names = extended_types(&fs::read_to_string(&path)?)
                .with_context(|| format!("cannot parse {shown}"))?;
            for name in names {
                problems
                    .push(format!("{shown} adds methods to {name}, which another file defines"));
            }
        }
    }
    Ok(problems)
}

/// The types that have an inherent `impl` in this file, and no definition.
fn extended_types(text: &str) -> Result<Vec<String>> {
    let mut defined = Vec::new();
    let mut extended = Vec::new();
    for item in syn::parse_file(text)?.items {
        match item {
            Item::Struct(item) => defined.push(item.ident),
            Item::Enum(item) => defined.push(item.ident),
            Item::Impl(item) if item.trait_.is_none() => {
                if let Type::Path(name) = *item.self_ty {
                    extended.extend(name.path.segments.last().map(|last| last.ident.clone()));
                }
            }
            _ => {}
        }
    }
    extended.retain(|name| !defined.contains(name));
    Ok(extended.iter().map(ToString::to_string).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_methods_of_another_files_type_are_reported() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("crates/daemon/src/session");
        fs::create_dir_all(&folder).unwrap();
        let text = "impl Own<'_> {} struct Own; impl Drop for Other {} impl crate::Agent {}";
        fs::write(folder.join("a.rs"), text).unwrap();
        let problems = find(root.path()).unwrap();
        assert_eq!(problems.len(), 1, "{problems:?}");
        assert!(problems[0].ends_with("a.rs adds methods to Agent, which another file defines"));
    }
}
