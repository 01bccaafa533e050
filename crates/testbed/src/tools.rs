//! The real programs that tests run: pinned conda-forge and Python builds in a cache folder, or
//! else whatever is on `PATH`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, ensure};

/// Marks a prefix whose installation ran to its end.
pub(crate) const INSTALLED: &str = ".installed";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    Etcd,
    Helm,
    K9s,
    Terraform,
    /// Not a program: its path is the folder to name in Terraform's `filesystem_mirror`.
    TerraformProviderKubernetes,
    /// Its path is such a folder too.
    TerraformProviderRancher,
    Actionlint,
    Aws,
    /// Azure's kubelogin.
    Kubelogin,
    /// Its path is a Python that can import the `kubernetes` package.
    PythonClient,
}

impl Tool {
    pub const ALL: [Self; 13] = [
        Self::KubeApiserver,
        Self::KubeControllerManager,
        Self::Kubectl,
        Self::Etcd,
        Self::Helm,
        Self::K9s,
        Self::Terraform,
        Self::TerraformProviderKubernetes,
        Self::TerraformProviderRancher,
        Self::Actionlint,
        Self::Aws,
        Self::Kubelogin,
        Self::PythonClient,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Etcd => "etcd",
            Self::Helm => "helm",
            Self::K9s => "k9s",
            Self::Terraform => "terraform",
            Self::TerraformProviderKubernetes => "terraform-provider-kubernetes",
            Self::TerraformProviderRancher => "terraform-provider-rancher2",
            Self::Actionlint => "actionlint",
            Self::Aws => "aws",
            Self::Kubelogin => "kubelogin",
            Self::PythonClient => "python-kubernetes",
        }
    }

    /// The conda or Python environment that holds this tool once it is installed.
    pub fn prefix(self) -> PathBuf {
        cache_folder().join(self.package().replace("==", "-py-").replace('=', "-"))
    }

    fn package(self) -> &'static str {
        match self {
            Self::KubeApiserver | Self::KubeControllerManager => "kubernetes-server=1.34.3",
            Self::Kubectl => "kubernetes-client=1.34.3",
            Self::Etcd => "etcd=3.4.16",
            Self::Helm => "kubernetes-helm=4.2.0",
            Self::K9s => "k9s=0.50.18",
            Self::Terraform => "terraform=1.15.5",
            Self::TerraformProviderKubernetes => "terraform-provider-kubernetes=3.1.0",
            Self::TerraformProviderRancher => "terraform-provider-rancher2=13.1.4",
            Self::Actionlint => "actionlint=1.7.12",
            Self::Aws => "awscli=2.36.47",
            Self::Kubelogin => "kubelogin=0.2.16",
            Self::PythonClient => "kubernetes==37.0.2",
        }
    }

    fn is_installed(self) -> bool {
        self.prefix().join(INSTALLED).exists()
    }
}

/// `KUBECRED_TEST_TOOLS`, or `~/.cache/kubecred-test-tools`.
pub fn cache_folder() -> PathBuf {
    env::var_os("KUBECRED_TEST_TOOLS").map_or_else(
        || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache/kubecred-test-tools"),
        PathBuf::from,
    )
}

/// Installs those of `tools` that the cache lacks. What cannot be installed is reported on stderr
/// and left to `PATH`, so that the tests that do not need it still run.
pub fn install(tools: &[Tool]) {
    let mut missing: Vec<Tool> = tools.iter().copied().filter(|it| !it.is_installed()).collect();
    let is_from_conda = |tool: &Tool| *tool != Tool::PythonClient;
    if missing.iter().any(is_from_conda) && which::which("micromamba").is_err() {
        say("micromamba is not on PATH, so the pinned test tools were not installed and those on \
             PATH are used. To get it: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html");
        missing.retain(|tool| !is_from_conda(tool));
    }
    for tool in missing {
        if let Err(error) = install_one(tool) {
            say(&format!("could not install {}: {error:#}", tool.package()));
        }
    }
}

/// The pinned build if it is installed, else the one on `PATH`.
pub fn find(tool: Tool) -> Option<PathBuf> {
    match (tool, tool.is_installed()) {
        (Tool::TerraformProviderKubernetes | Tool::TerraformProviderRancher, true) => {
            Some(tool.prefix().join("plugins"))
        }
        (Tool::PythonClient, true) => Some(python_in(&tool.prefix())),
        (
            Tool::TerraformProviderKubernetes | Tool::TerraformProviderRancher | Tool::PythonClient,
            false,
        ) => None,
        (_, true) => Some(tool.prefix().join("bin").join(tool.name())),
        (_, false) => which::which(tool.name()).ok(),
    }
}

/// Like [`find`], but a missing tool is announced as a [`skip`].
///
/// `let Some(helm) = tools::require(Tool::Helm) else { return };`
pub fn require(tool: Tool) -> Option<PathBuf> {
    let found = find(tool);
    if found.is_none() {
        skip(tool.name());
    }
    found
}

/// Says that the running test is skipped for want of `needed`. Panics when `CI` is set.
pub fn skip(needed: &str) {
    assert!(env::var_os("CI").is_none(), "needs {needed}, and CI may skip nothing");
    let thread = std::thread::current();
    say(&format!("skipped: needs {needed} ({})", thread.name().unwrap_or("a test")));
}

/// The cached conda environment `name`, made from `arguments` (packages, and flags of
/// `micromamba create`) if it is not there yet.
pub fn environment(name: &str, arguments: &[&str]) -> anyhow::Result<PathBuf> {
    cached(cache_folder().join(name), |prefix| create_environment(prefix, arguments))
}

/// Has `fill` make a folder of the cache, unless it has been made whole before.
pub(crate) fn cached(
    prefix: PathBuf,
    fill: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<PathBuf> {
    let cache = cache_folder();
    fs::create_dir_all(&cache).with_context(|| format!("create {}", cache.display()))?;
    let lock = File::create(cache.join(".lock"))?;
    lock.lock()?;
    if !prefix.join(INSTALLED).exists() {
        say(&format!("installing {}", prefix.display()));
        fill(&prefix)?;
        fs::write(prefix.join(INSTALLED), "")?;
    }
    Ok(prefix)
}

fn install_one(tool: Tool) -> anyhow::Result<PathBuf> {
    cached(tool.prefix(), |prefix| {
        if tool != Tool::PythonClient {
            return create_environment(prefix, &[tool.package()]);
        }
        create_python_environment(prefix, &[tool.package()])
    })
}

pub(crate) fn create_python_environment(prefix: &Path, packages: &[&str]) -> anyhow::Result<()> {
    run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(prefix))?;
    run(Command::new(python_in(prefix)).args(["-m", "pip", "install"]).args(packages))
}

/// A command that runs a goal of Maven's dependency plugin in `folder`, with its repository there.
#[cfg(unix)]
pub(crate) fn maven(goal: &str, folder: &Path) -> Command {
    let mut command = Command::new("mvn");
    command
        .args(["--batch-mode", "--quiet"])
        .arg(format!("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:{goal}"))
        .arg(format!("-Dmaven.repo.local={}", folder.join("repository").display()))
        .current_dir(folder);
    command
}

fn create_environment(prefix: &Path, arguments: &[&str]) -> anyhow::Result<()> {
    let flags = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"];
    run(Command::new("micromamba").args(flags).arg("--prefix").arg(prefix).args(arguments))
}

pub(crate) fn python_in(prefix: &Path) -> PathBuf {
    prefix.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
}

pub(crate) fn run(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("run {program}"))?;
    // Maven reports its errors on standard output.
    let printed = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&printed).trim());
    Ok(())
}

/// The test harness captures `eprintln!`, but not the handle.
pub(crate) fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}
