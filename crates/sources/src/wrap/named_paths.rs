//! Finding the paths that a wrapped plugin's command and variables name. Any word may be a path,
//! so most of those found here do not exist.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};

use kubecred_protocol::Invocation;

/// The characters that end a path inside a shell script or a list of options.
const DELIMITERS: &str = " \t\r\n=,;|&()<>'\"`@";
/// A variable with one of these in its name is taken to name a folder of a plugin's own state.
const STATE_WORDS: [&str; 6] = ["CONFIG", "CRED", "TOKEN", "AUTH", "SECRET", "IDENTITY"];
/// Variables with these prefixes name folders that are not compared: many programs write to them,
/// or their account files are already in the key.
const SHARED_FOLDER_PREFIXES: [&str; 5] = ["XDG_", "KUBECRED_", "AZURE_", "AZD_", "CLOUDSDK_"];
/// Files and folders in the home folder that a new login changes, whatever the variables say.
const LOGIN_PATHS: [&str; 7] = [
    ".aws/login/cache",
    ".aws/sso/cache",
    ".config/doctl/config.yaml",
    ".kube/cache/kubelogin",
    ".kube/cache/oidc-login",
    ".oci/config",
    ".vault-token",
];

/// Which files under a path are compared, if the path is a folder.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScanDepth {
    FileOnly,
    /// The files that are directly in the folder.
    TopLevel,
    /// The files at any depth, the shallowest first, up to a limit. It is for a word like `prod`,
    /// which may be a folder's name by chance.
    Bounded,
    Complete,
}

pub type NamedPaths = BTreeSet<(PathBuf, ScanDepth)>;

pub fn find(command: &[String], invocation: &Invocation) -> NamedPaths {
    let path_variables = invocation.path_variables();
    let mut finder = Finder { invocation, variables: Vec::new(), found: NamedPaths::new() };
    let of_entry = invocation.exec_env.iter().rev().map(|(name, value)| (&**name, value.expose()));
    let of_caller = path_variables.iter().map(|(name, path)| (&**name, &**path));
    finder.variables = of_entry.chain(of_caller).collect();
    for argument in command {
        finder.add_argument(argument);
    }
    finder.add_variables();
    finder.add_login_state();
    finder.found
}

struct Finder<'a> {
    invocation: &'a Invocation,
    /// If a name is repeated, its first value is the one that the plugin gets.
    variables: Vec<(&'a str, &'a str)>,
    found: NamedPaths,
}

impl Finder<'_> {
    fn add_argument(&mut self, argument: &str) {
        let shell_words = shlex::split(argument).unwrap_or_default();
        let shell_words = shell_words.iter().map(String::as_str).filter(|it| it.contains(' '));
        // Quotes may stand inside a path, as in `"$HOME"/token`.
        let joined = argument.replace("\"/", "/").replace("'/", "/").replace("/\"", "/");
        let mut words = BTreeSet::new();
        // The target of a `>` is written, not read.
        let mut follows_redirect = false;
        for piece in joined.split_inclusive(|it| DELIMITERS.contains(it)) {
            let word = piece.trim_end_matches(|it| DELIMITERS.contains(it));
            words.extend((!follows_redirect).then_some(word));
            follows_redirect = piece.ends_with('>') || follows_redirect && word.is_empty();
        }
        // In a script, `.` is a command and `/` is seldom meant as a folder.
        words.retain(|word| !matches!(*word, "." | "/"));
        for text in shell_words.chain([argument]) {
            words.extend([text].into_iter().chain(text.split_once('=').map(|it| it.1)));
        }
        for word in words {
            self.add_word(word);
        }
    }

    fn add_word(&mut self, word: &str) {
        if word.starts_with('-') {
            // A short flag may hold its value, as in `-f/etc/token`.
            if let Some(value) = word.get(2..).filter(|_| !word.starts_with("--")) {
                self.add_word(value);
            }
            return;
        }
        if let Some(path) = word.strip_prefix("file://").or_else(|| word.strip_prefix("fileb://")) {
            let decoded = url::Url::parse(word).ok().and_then(|url| url.to_file_path().ok());
            self.found.extend(decoded.map(|path| (path, ScanDepth::Complete)));
            return self.add_path(path);
        }
        self.add_path(word);
        if word.contains(':') && !word.contains("://") {
            word.split(':').for_each(|part| self.add_path(part));
        }
    }

    fn add_path(&mut self, word: &str) {
        let text = self.expand(word);
        if text.is_empty() {
            return;
        }
        let is_bare = !text.contains(path::is_separator);
        let depth = if is_bare { ScanDepth::Bounded } else { ScanDepth::Complete };
        self.found.insert((self.invocation.path(&text), depth));
        if let Some(wildcard) = text.find(['*', '?', '[', '{', '$']) {
            self.add_with_prefix(&text[..wildcard]);
        } else if is_bare {
            self.add_program(&text);
        }
    }

    /// Adds every path that starts with `prefix`, the text before a wildcard or unknown variable.
    fn add_with_prefix(&mut self, prefix: &str) {
        let Some(separator) = prefix.rfind(path::is_separator) else { return };
        let (folder, start) = prefix.split_at(separator + 1);
        let matches = entries(&self.invocation.path(folder)).filter(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
        });
        self.found.extend(matches.map(|path| (path, ScanDepth::Bounded)));
    }

    /// The system's own binaries are left out: their updates change nobody's identity.
    fn add_program(&mut self, name: &str) {
        let folder = self.invocation.path("");
        let Ok(program) = which::which_in(name, self.variable("PATH"), folder) else { return };
        if !(program.starts_with("/usr/bin") || program.starts_with("/bin")) || is_script(&program)
        {
            self.found.insert((program, ScanDepth::FileOnly));
        }
    }

    /// Replaces `$NAME` and `${NAME}` up to the first variable that is not known.
    fn expand(&self, word: &str) -> String {
        let Some((before, after)) = word.split_once('$') else { return word.to_owned() };
        let (name, rest) =
            after.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or_else(|| {
                let end = after.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
                after.split_at(end.unwrap_or(after.len()))
            });
        let (name, default) =
            name.split_once(":-").map_or((name, None), |it| (it.0, Some(self.expand(it.1))));
        match self.variable(name).or(default.as_deref()) {
            Some(value) => format!("{before}{value}{}", self.expand(rest)),
            None => word.to_owned(),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        if name == "PWD" {
            return self.invocation.directory.as_deref();
        }
        let sent = self.variables.iter().find(|it| it.0 == name).map(|it| it.1);
        sent.or_else(|| self.invocation.variable(name))
    }

    fn add_variables(&mut self) {
        for &(name, value) in self.variables.iter().filter(|it| it.0 != "PATH") {
            let holds_state = STATE_WORDS.iter().any(|word| name.contains(word))
                && !SHARED_FOLDER_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            let depth = if holds_state { ScanDepth::TopLevel } else { ScanDepth::FileOnly };
            let value = value.strip_prefix("file://").unwrap_or(value);
            let paths = env::split_paths(value).chain([value.into()]);
            let paths = paths.filter(|path| !path.as_os_str().is_empty());
            self.found.extend(paths.map(|path| (self.invocation.path(path), depth)));
        }
    }

    /// Adds where common tools record who is logged in. They count for every plugin, because a
    /// script may run them.
    fn add_login_state(&mut self) {
        let invocation = self.invocation;
        let in_home = |path| invocation.home().map(|home| home.join(path));
        let from_variable = |name| self.variable(name).map(|path| invocation.path(path));
        let mut paths: Vec<_> = LOGIN_PATHS.into_iter().filter_map(in_home).collect();
        if let Some(cache) = from_variable("KUBECACHEDIR") {
            paths.extend([cache.join("kubelogin"), cache]);
        }
        // A login writes `keys/PROXY/USER*`. The folders below hold what tsh derives from those.
        if let Some(tsh) = from_variable("TELEPORT_HOME").or_else(|| in_home(".tsh")) {
            paths.extend(entries(&tsh.join("keys")).chain([tsh]));
        }
        let azd = from_variable("AZD_CONFIG_DIR").or_else(|| in_home(".azd"));
        self.found.extend(azd.map(|folder| (folder.join("auth.json"), ScanDepth::FileOnly)));
        self.found.extend(paths.into_iter().map(|path| (path, ScanDepth::TopLevel)));
    }
}

/// The paths in a folder, or none if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
