//! Fills in the templates in `packaging/`, which have `@PLACEHOLDERS@`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::version::VERSION;
use crate::workspace;

const TEMPLATES: [(&str, &str); 2] = [("krew", "cred.yaml"), ("homebrew", "kubecred.rb")];

/// Writes the krew manifest and the Homebrew formula. `checksums` is as `sha256sum` prints it.
pub fn write(repository: &str, checksums: &str, folder: &Path) -> Result<()> {
    let repository = repository.trim_end_matches('/');
    let mut fields = Vec::new();
    for (checksum, file) in checksums.lines().filter_map(|line| line.split_once("  ")) {
        let target = file.strip_prefix(&format!("kubecred-{VERSION}-"));
        if let Some(target) = target.and_then(|rest| rest.strip_suffix(".tar.gz")) {
            let address = format!("{repository}/releases/download/v{VERSION}/{file}");
            fields.push((format!("URL:{target}"), address));
            fields.push((format!("SHA256:{target}"), checksum.to_owned()));
        }
    }
    let fields = fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let fields: Vec<_> = fields.chain([("VERSION", VERSION), ("REPOSITORY", repository)]).collect();
    for (manager, name) in TEMPLATES {
        fs::write(folder.join(name), fill(&format!("{manager}/{name}"), &fields)?)?;
    }
    Ok(())
}

pub fn fill(template: &str, fields: &[(&str, &str)]) -> Result<String> {
    let text = fs::read_to_string(workspace::root().join("packaging").join(template))
        .with_context(|| format!("cannot read packaging/{template}"))?;
    let mut fill = String::new();
    for (index, piece) in text.split('@').enumerate() {
        let field = fields.iter().find(|(name, _)| *name == piece);
        match (index % 2, field) {
            (0, _) => fill.push_str(piece),
            (_, Some((_, value))) => fill.push_str(value),
            (_, None) => bail!("packaging/{template} needs @{piece}@, which this build lacks"),
        }
    }
    Ok(fill)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dist::version::archive_name;

    /// The packaging job's own target, and those in the workflow's matrix.
    fn released_targets() -> Vec<String> {
        let path = workspace::root().join(".github/workflows/release.yml");
        let workflow = fs::read_to_string(path).unwrap();
        let built = workflow.lines().filter_map(|line| line.trim().strip_prefix("- target: "));
        built.chain(["x86_64-unknown-linux-gnu"]).map(str::to_owned).collect()
    }

    #[test]
    fn the_release_workflow_builds_all_that_the_manifests_name() {
        let line = |target: String| format!("sum-of-{target}  {}\n", archive_name(&target));
        let checksums: String = released_targets().into_iter().map(line).collect();
        let folder = tempfile::tempdir().unwrap();
        write("https://example.com/kubecred/", &checksums, folder.path()).unwrap();
        let file = archive_name("aarch64-apple-darwin");
        let address = format!("https://example.com/kubecred/releases/download/v{VERSION}/{file}");
        for (_, name) in TEMPLATES {
            let text = fs::read_to_string(folder.path().join(name)).unwrap();
            let mut lines = text.lines().skip_while(|line| !line.contains(&address));
            assert!(lines.nth(1).unwrap().contains("sum-of-aarch64-apple-darwin"), "{text}");
        }
    }

    #[test]
    fn a_missing_archive_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = write("https://example.com", "", folder.path()).unwrap_err();
        assert!(error.to_string().contains("needs @URL:"), "{error}");
    }
}
