//! The licence notices of the third-party code that is compiled into the programs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::system::{file_names, output};
use crate::workspace;

pub const PATH: &str = "share/doc/kubecred/THIRD-PARTY-NOTICES";

const NOTICE_FILES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];
const INTRODUCTION: &str = "\
kubecred is built with the Rust standard library (MIT OR Apache-2.0,
https://github.com/rust-lang/rust) and the crates below. A number in brackets
refers to one of the texts that follow the list.
";
const GLIBC: &str = "\
A statically linked kubecred-exec contains parts of the GNU C Library (glibc),
copyright the Free Software Foundation and others, under LGPL-2.1-or-later:
https://www.gnu.org/licenses/old-licenses/lgpl-2.1.html. Its source is at
https://sourceware.org/glibc/. To link another glibc, build kubecred from source.
";

/// What `cargo metadata` prints.
#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_members: Vec<String>,
    resolve: Resolve,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    version: String,
    license: Option<String>,
    repository: Option<String>,
    manifest_path: PathBuf,
}

#[derive(Deserialize)]
struct Resolve {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    deps: Vec<Edge>,
}

#[derive(Deserialize)]
struct Edge {
    pkg: String,
    dep_kinds: Vec<EdgeKind>,
}

#[derive(Deserialize)]
struct EdgeKind {
    /// `None` for a normal dependency.
    kind: Option<String>,
}

/// The notices for the programs of one target triple.
pub fn text(target: &str) -> Result<String> {
    let arguments = ["metadata", "--locked", "--format-version=1", "--filter-platform", target];
    let metadata: Metadata = serde_json::from_str(&output(&mut workspace::cargo(&arguments))?)?;
    let mut sections = vec![INTRODUCTION.to_owned()];
    if target.ends_with("linux-gnu") {
        sections.push(GLIBC.to_owned());
    }
    let mut texts = Vec::new();
    for package in metadata.shipped()? {
        sections.push(package.entry(&mut texts)?);
    }
    let rule = "=".repeat(36);
    sections.extend((1..).zip(texts).map(|(n, text)| format!("{rule} [{n}] {rule}\n\n{text}\n")));
    Ok(sections.join("\n"))
}

/// Checks the installed notices against `cargo tree`, an independent list of the dependencies.
pub fn check(prefix: &Path) -> Result<()> {
    let notices = fs::read_to_string(prefix.join(PATH)).with_context(|| format!("no {PATH}"))?;
    ensure_complete(&notices)
}

fn ensure_complete(notices: &str) -> Result<()> {
    let arguments = ["tree", "--locked", "--package=kubecred", "--edges=normal", "--prefix=none"];
    let tree = output(workspace::cargo(&arguments).arg("--color=never"))?;
    for line in tree.lines().filter(|line| !line.starts_with("kubecred")) {
        let name = line.split_once(" (").map_or(line, |(name, _)| name);
        ensure!(notices.contains(&format!("\n{name}\n")), "the notices leave out {name}");
    }
    for words in ["GNU C Library", "Permission is hereby granted", "Apache License"] {
        ensure!(notices.contains(words), "the notices do not say \"{words}\"");
    }
    Ok(())
}

impl Metadata {
    /// The third-party crates that `kubecred` depends on, without build and dev dependencies.
    fn shipped(&self) -> Result<Vec<&Package>> {
        let edges: BTreeMap<_, _> =
            self.resolve.nodes.iter().map(|it| (&it.id, &it.deps)).collect();
        let root = self.packages.iter().find(|package| package.name == "kubecred");
        let mut pending = vec![&root.context("the workspace has no kubecred package")?.id];
        let mut reached = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if reached.insert(id) {
                let is_normal = |edge: &&Edge| edge.dep_kinds.iter().any(|it| it.kind.is_none());
                pending.extend(edges[id].iter().filter(is_normal).map(|edge| &edge.pkg));
            }
        }
        reached.retain(|id| !self.workspace_members.contains(id));
        Ok(self.packages.iter().filter(|package| reached.contains(&package.id)).collect())
    }
}

impl Package {
    /// The package's lines in the notices. Adds its licence texts to `texts`, without duplicates.
    fn entry(&self, texts: &mut Vec<String>) -> Result<String> {
        let licence = self.license.as_deref().unwrap_or("see its files");
        let mut lines = vec![format!("{} v{}", self.name, self.version)];
        lines.push(format!("Licence: {licence}"));
        lines.extend(self.repository.iter().map(|address| format!("Source: {address}")));
        let folder = self.manifest_path.parent().context("a manifest has a folder")?;
        let mut names = file_names(folder)?;
        names.retain(|name| {
            NOTICE_FILES.iter().any(|start| name.to_uppercase().starts_with(start))
                && folder.join(name).is_file()
        });
        if names.is_empty() {
            lines.push("The crate is published without a licence file.".to_owned());
        }
        for name in names {
            let text =
                String::from_utf8_lossy(&fs::read(folder.join(&name))?).replace("\r\n", "\n");
            let text = text.trim_start_matches('\n').trim_end();
            let index = texts.iter().position(|known| known == text).unwrap_or_else(|| {
                texts.push(text.to_owned());
                texts.len() - 1
            });
            lines.push(format!("{name}: [{}]", index + 1));
        }
        Ok(lines.join("\n    ") + "\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_targets_notices_name_what_it_ships_and_no_more() {
        let notices = text("x86_64-pc-windows-msvc").unwrap();
        let names = |name: &str| notices.contains(&format!("\n{name} v"));
        assert!(names("aws-lc-sys") && names("windows-sys"));
        for absent in ["zbus", "axum", "cmake", "kubecred-daemon"] {
            assert!(!names(absent), "{absent}");
        }
        assert!(!notices.contains(GLIBC));
        let texts: Vec<_> = notices.split("] ====").skip(1).collect();
        let texts: Vec<_> = texts.iter().map(|it| it.split("==== [").next()).collect();
        assert_eq!(texts.iter().collect::<BTreeSet<_>>().len(), texts.len(), "a text is repeated");
    }

    #[test]
    fn a_crate_that_is_left_out_is_named() {
        let error = ensure_complete(GLIBC).unwrap_err();
        assert!(error.to_string().contains("the notices leave out"), "{error}");
    }
}
