//! `cargo xtask structure`: finds import circles and missing module headers, counts lines, and
//! checks the boundary of the trusted core.

mod circles;
mod commands;
mod dependencies;
mod modules;
mod references;
mod split_impls;
mod trusted_core;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::workspace;
use modules::ModuleTree;
use trusted_core::{MAX_LINES, TrustedCore};

/// Every other folder in `crates/` is part of the product.
const DEVELOPMENT_CRATES: [&str; 2] = ["testbed", "xtask"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The checkout to examine [default: this one]
    root: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let root = arguments.root.as_deref().unwrap_or(workspace::root());
    let (mut problems, mut total) = (Vec::new(), Findings::default());
    println!("Lines outside test files, and the same without #[cfg(test)] items:");
    for folder in entries(&root.join("crates"))? {
        if !folder.join("src").is_dir() {
            continue;
        }
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let findings = examine(&folder.join("src"))?;
        if !DEVELOPMENT_CRATES.contains(&&*name) {
            findings.print_lines(&name);
            total.lines += findings.lines;
            total.test_lines += findings.test_lines;
        }
        problems.extend(findings.problems.iter().map(|problem| format!("{name}: {problem}")));
    }
    total.print_lines("total");
    problems.extend(split_impls::find(root)?);

    let core = TrustedCore::examine(root)?;
    println!("The trusted core, without tests and the features that the daemon leaves off:");
    for (name, lines) in &core.crates {
        println!("  {name:<12}{lines:>7}");
    }
    println!("  {:<12}{:>7} of at most {MAX_LINES}", "total", core.lines());
    problems.extend(core.problems.iter().map(|problem| format!("trusted core: {problem}")));
    for problem in &problems {
        println!("\n{problem}");
    }
    ensure!(problems.is_empty(), "problems found: {}", problems.len());
    Ok(())
}

#[derive(Default)]
struct Findings {
    /// Every line of the files that are compiled outside tests, comments and blank lines included.
    lines: usize,
    /// How many of `lines` belong to `#[cfg(test)]` items.
    test_lines: usize,
    problems: Vec<String>,
}

impl Findings {
    fn print_lines(&self, label: &str) {
        println!("  {label:<12}{:>7}{:>7}", self.lines, self.lines - self.test_lines);
    }
}

/// Examines the library and the programs in one crate's `src` folder.
fn examine(src: &Path) -> Result<Findings> {
    let mut roots = vec![src.join("lib.rs"), src.join("main.rs")];
    if src.join("bin").is_dir() {
        let programs = entries(&src.join("bin"))?.into_iter();
        roots.extend(programs.map(|path| if path.is_dir() { path.join("main.rs") } else { path }));
    }
    let mut findings = Findings::default();
    for root in roots.iter().filter(|root| root.is_file()) {
        let tree = ModuleTree::load(root)?;
        let name = |file: usize| {
            let path = &tree.files[file].path;
            path.strip_prefix(src).unwrap_or(path).display().to_string()
        };
        for (index, file) in tree.files.iter().enumerate() {
            findings.lines += file.lines;
            findings.test_lines += file.test_lines;
            if !file.has_header {
                findings.problems.push(format!("{} does not open with `//!`", name(index)));
            }
        }
        let imports = tree.imports();
        findings.problems.extend(commands::find_outside_imports(&imports, name));
        let circles = circles::find(&imports);
        findings.problems.extend(circles.iter().map(|it| circles::describe(it, &imports, name)));
    }
    Ok(findings)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = list.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn examine_files(files: &[(&str, &str)]) -> Findings {
        let src = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = src.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        examine(src.path()).unwrap()
    }

    /// The problems of a crate in which `a.rs` imports from `b.rs`, given the rest of `b.rs`.
    fn problems_with(b: &str) -> Vec<String> {
        let files = [
            ("lib.rs", "//! Root.\nmod a; mod b; pub use a::{A as Renamed, make};"),
            ("a.rs", "//! A.\nuse crate::b::B; pub struct A(B); pub fn make() {}"),
            ("b.rs", &format!("//! B.\npub struct B; {b}")),
        ];
        examine_files(&files).problems
    }

    #[test]
    fn every_form_of_import_closes_a_circle() {
        for (code, item) in [
            ("use crate::a::A;", "A"),
            ("use crate::Renamed;", "A"),
            ("use super::*; fn f(_: Renamed) {}", "A"),
            ("use crate::a::{self}; fn f() { a::make() }", "make"),
            ("fn f() { use super::a; a::make() }", "make"),
            ("fn f() { super::make() }", "make"),
            ("fn f() { vec![crate::a::make()]; }", "make"),
            ("mod inner { fn f() { super::super::make() } }", "make"),
            ("impl crate::a::A {}", "A"),
            ("pub use crate::a::A; impl A {}", "A"),
            ("#[cfg(not(test))] use crate::a::A;", "A"),
        ] {
            let circle =
                format!("import circle of 2 files\n  a.rs -> b.rs: B\n  b.rs -> a.rs: {item}");
            assert_eq!(problems_with(code), [circle], "{code}");
        }
    }

    #[test]
    fn re_exports_tests_and_local_variables_are_not_imports() {
        for code in [
            "pub use crate::a::A;",
            "#[cfg(test)] mod tests { use crate::a::A; }",
            "#[cfg(all(unix, test))] mod tests;",
            "use super::*; fn f(make: u8) -> u8 { make }",
        ] {
            assert_eq!(problems_with(code), [""; 0], "{code}");
        }
    }

    #[test]
    fn a_circle_through_a_parent_module_is_found() {
        let findings = examine_files(&[
            ("main.rs", "//! Root.\nmod a; mod b; struct Shared; fn main() { a::f() }"),
            ("a.rs", "//! A.\npub fn f() { crate::b::g() }"),
            ("b.rs", "//! B.\nuse super::Shared; pub fn g() {}"),
        ]);
        assert!(findings.problems[0].starts_with("import circle of 3 files"));
    }

    #[test]
    fn only_the_command_line_imports_from_a_command() {
        let findings = examine_files(&[
            ("lib.rs", "//! Root.\nmod cli; mod commands; mod shared;"),
            ("cli/mod.rs", "//! Cli.\nfn f() { crate::commands::a::run() }"),
            ("commands/mod.rs", "//! Commands.\npub mod a; pub mod b;"),
            ("commands/a/mod.rs", "//! A.\nmod part; pub use part::Part; pub fn run(_: Part) {}"),
            ("commands/a/part.rs", "//! Part.\npub struct Part;"),
            ("commands/b.rs", "//! B.\nuse super::a::Part; pub fn run() {}"),
            ("shared.rs", "//! Shared.\nfn f() { crate::commands::b::run() }"),
        ]);
        let imports: Vec<_> = findings.problems.iter().map(|it| it.replace('\\', "/")).collect();
        assert_eq!(imports.len(), 2, "{imports:?}");
        assert!(imports[0].starts_with("commands/b.rs imports Part from commands/a/part.rs"));
        assert!(imports[1].starts_with("shared.rs imports run from commands/b.rs"));
    }

    #[test]
    fn a_file_without_a_header_is_reported() {
        let findings = examine_files(&[("lib.rs", "// Not a header.\n")]);
        assert_eq!(findings.problems, ["lib.rs does not open with `//!`"]);
    }

    #[test]
    fn test_code_is_counted_apart() {
        let text = "//! Root.\n#[cfg(test)]\nmod tests {\n}\n\nfn f() {}\n";
        let findings = examine_files(&[("lib.rs", text)]);
        assert_eq!((findings.lines, findings.test_lines), (6, 3));
    }
}
