//! Finds the groups of files that import each other, directly or through other files.

use std::collections::BTreeSet;

use super::modules::{FileId, Imports};

/// The strongly connected components of the import graph, leaving out single files.
pub fn find(imports: &Imports) -> BTreeSet<Vec<FileId>> {
    let reachable: Vec<_> = (0..imports.len()).map(|file| reachable_from(file, imports)).collect();
    let component = |file: FileId| -> Vec<FileId> {
        reachable[file].iter().copied().filter(|&other| reachable[other].contains(&file)).collect()
    };
    (0..imports.len()).map(component).filter(|files| files.len() > 1).collect()
}

/// Lists each import within `circle`, so that the reader can choose which items to move.
pub fn describe(circle: &[FileId], imports: &Imports, name: impl Fn(FileId) -> String) -> String {
    let mut lines = vec![format!("import circle of {} files", circle.len())];
    for &from in circle {
        for (&to, items) in imports[from].iter().filter(|(to, _)| circle.contains(to)) {
            let items = items.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            lines.push(format!("  {} -> {}: {items}", name(from), name(to)));
        }
    }
    lines.join("\n")
}

fn reachable_from(start: FileId, imports: &Imports) -> BTreeSet<FileId> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(file) = pending.pop() {
        pending.extend(imports[file].keys().filter(|&&next| reached.insert(next)));
    }
    reached
}
