//! Kubernetes client libraries for Java, Python and Node, each with a small program that prints who
//! the cluster says it is. A program reads the file in `KUBECONFIG`, and no other configuration.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{node, tools};

const PYTHON_PACKAGES: [&str; 3] = ["pykube-ng==23.6.0", "lightkube==1.0.2", "kr8s==0.20.15"];
const NODE_PACKAGE: &str = "@kubernetes/client-node@2.0.2";
const JAVA_LIBRARIES: [JavaLibrary; 2] = [
    JavaLibrary {
        name: "fabric8",
        group: "io.fabric8",
        artifact: "kubernetes-client",
        version: "8.0.0",
        class: "Fabric8",
    },
    JavaLibrary {
        name: "client-java",
        group: "io.kubernetes",
        artifact: "client-java",
        version: "27.0.1",
        class: "ClientJava",
    },
];
/// The optimising compiler and the parallel collector cost more time than they save in a short run.
const JVM_FLAGS: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/libraries");

pub struct Client {
    pub name: &'static str,
    /// The program, by its full path, and its arguments.
    pub command: Vec<String>,
}

pub struct Libraries {
    pub clients: Vec<Client>,
    _classes: TempDir,
}

struct JavaLibrary {
    name: &'static str,
    group: &'static str,
    artifact: &'static str,
    version: &'static str,
    class: &'static str,
}

/// Installs the libraries that the cache lacks. A failure is reported on stderr, and the tests that
/// need the libraries are then skipped.
pub fn install() {
    node::install();
    let python = |prefix: &Path| tools::create_python_environment(prefix, &PYTHON_PACKAGES);
    let mut results = vec![
        tools::cached(python_prefix(), python),
        tools::cached(node_prefix(), |prefix| node::install_packages(prefix, &[NODE_PACKAGE])),
    ];
    for library in &JAVA_LIBRARIES {
        results.push(tools::cached(library.prefix(), |prefix| library.download(prefix)));
    }
    for error in results.into_iter().filter_map(Result::err) {
        tools::say(&format!("could not install a client library: {error:#}"));
    }
}

impl Libraries {
    /// Compiles the Java programs. `None`, announced as a skip, when anything is missing.
    pub fn prepare() -> Option<Self> {
        let prefixes = JAVA_LIBRARIES.iter().map(JavaLibrary::prefix);
        let is_installed = (prefixes.chain([python_prefix(), node_prefix()]))
            .all(|prefix| prefix.join(tools::INSTALLED).exists());
        let (true, Some(node), Ok(java), Ok(_)) =
            (is_installed, node::find(), which::which("java"), which::which("javac"))
        else {
            tools::skip("the client libraries, node and a JDK");
            return None;
        };
        let classes = TempDir::new().expect("create a folder for classes");
        let mut clients =
            Vec::from(JAVA_LIBRARIES.map(|library| library.compile(&java, classes.path())));
        let python = text(&tools::python_in(&python_prefix()));
        clients.extend(["pykube-ng", "lightkube", "kr8s"].map(|name| Client {
            name,
            command: vec![python.clone(), format!("{SOURCES}/whoami.py"), name.into()],
        }));
        let command = vec![text(&node), format!("{SOURCES}/whoami.cjs"), text(&node_prefix())];
        clients.push(Client { name: "client-node", command });
        Some(Self { clients, _classes: classes })
    }
}

impl JavaLibrary {
    fn prefix(&self) -> PathBuf {
        tools::cache_folder().join(format!("{}-{}", self.name, self.version))
    }

    fn download(&self, prefix: &Path) -> anyhow::Result<()> {
        let project = TempDir::new()?;
        fs::write(project.path().join("pom.xml"), include_str!("pom.xml"))?;
        tools::run(tools::maven("copy-dependencies", project.path()).args([
            format!("-DoutputDirectory={}", prefix.display()),
            format!("-Dlibrary.group={}", self.group),
            format!("-Dlibrary.artifact={}", self.artifact),
            format!("-Dlibrary.version={}", self.version),
        ]))
    }

    fn compile(&self, java: &Path, classes: &Path) -> Client {
        let class_path = format!("{}:{}/*", classes.display(), self.prefix().display());
        tools::run(
            Command::new("javac")
                .args(JVM_FLAGS.map(|flag| format!("-J{flag}")))
                .args(["-proc:none", "-cp", &class_path, "-d", &text(classes)])
                .arg(format!("{SOURCES}/{}.java", self.class)),
        )
        .expect("compile a Java client");
        let mut command = vec![text(java)];
        command.extend(JVM_FLAGS.map(str::to_owned));
        command.extend(["-cp".to_owned(), class_path, self.class.to_owned()]);
        Client { name: self.name, command }
    }
}

fn python_prefix() -> PathBuf {
    tools::cache_folder().join(PYTHON_PACKAGES.join("-").replace("==", "-"))
}

fn node_prefix() -> PathBuf {
    tools::cache_folder().join(NODE_PACKAGE.trim_start_matches('@').replace(['/', '@'], "-"))
}

fn text(path: &Path) -> String {
    path.to_str().expect("a UTF-8 path").to_owned()
}
