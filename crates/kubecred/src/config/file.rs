//! Reading one `config.toml`, and changing it while keeping the comments and layout of its author.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use kubecred_api::rancher::Server;
use kubecred_kubeconfig::LockedFile;
use kubecred_os::signals::DeferredSignals;
use kubecred_protocol::{Error, Result, file_error};
use kubecred_sources::input;
use kubecred_sources::kube_context::kubeconfig_error;
use serde::Deserialize;
use serde_spanned::Spanned;
use toml_edit::de::Deserializer;
use toml_edit::{Document, DocumentMut, InlineTable, Item, Key, TableLike, Value};

use super::list::{add_comments, update_list};
use super::server_config::{Alias, Confirm, ServerConfig};

#[derive(Default)]
pub struct ConfigFile {
    path: PathBuf,
    text: String,
    /// The `confirm` at the top of the file, which is for every login.
    pub confirm: Option<Confirm>,
    /// By the server's normalised name.
    entries: BTreeMap<String, Entry>,
    aliases: HashMap<Alias, Server>,
}

struct Entry {
    /// The server as the file spells it.
    key: String,
    server: Server,
    config: ServerConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tables {
    confirm: Option<Confirm>,
    servers: BTreeMap<Spanned<String>, ServerConfig>,
}

impl ConfigFile {
    /// A missing file counts as an empty one.
    pub fn read(path: PathBuf) -> Result<Self> {
        if !path.exists() {
            return Ok(Self { path, ..Self::default() });
        }
        let text = input::read_file(&path, "the configuration file")?;
        Self::parse(path, text.expose())
    }

    pub(super) fn parse(path: PathBuf, text: &str) -> Result<Self> {
        let mut config = Self { path, text: text.to_owned(), ..Self::default() };
        let document = Document::parse(text);
        let document = document.map_err(|error| config.mistake(error.span(), error.message()))?;
        let mut alias_spans = alias_spans(&document);
        let tables = Tables::deserialize(Deserializer::from(document))
            .map_err(|error| config.mistake(error.span(), error.message()))?;
        config.confirm = tables.confirm;
        let mut tables = Vec::from_iter(tables.servers);
        tables.sort_by_key(|(key, _)| key.span().start);
        for (key, table) in tables {
            let mistake = |message: &str| config.mistake(Some(key.span()), message);
            // serde also reads a list as a table's values, in the order of the struct's fields.
            let Some(alias_span) = alias_spans.remove(key.get_ref()) else {
                return Err(mistake("expected a server's table"));
            };
            let server =
                key.get_ref().parse::<Server>().map_err(|error| mistake(&error.message))?;
            if config.entry(&server).is_some() {
                let error = mistake(&format!("{server} is listed twice"));
                return Err(error.hint("merge its two tables"));
            }
            if let Some(alias) = &table.alias {
                config.check_alias(&server, alias).map_err(|error| {
                    let error = config.mistake(alias_span, &error.message);
                    error.hint("give each server its own alias")
                })?;
                config.aliases.insert(alias.clone(), server.clone());
            }
            let name = server.to_string();
            config.entries.insert(name, Entry { key: key.into_inner(), server, config: table });
        }
        Ok(config)
    }

    /// An error that gives the line's number. It does not quote the line, which may hold a secret.
    fn mistake(&self, span: Option<Range<usize>>, message: &str) -> Error {
        let line = input::line_at(&self.text, span.map_or(0, |span| span.start));
        let file = self.path.display();
        let hint = if self.text.lines().nth(line - 1).is_some_and(|it| it.trim().starts_with('[')) {
            "correct that table; each starts like [servers.\"rancher.example.com\"], with the quotes"
        } else {
            "correct that line; values look like alias = \"work\" and clusters = [\"prod-*\"]"
        };
        Error::permanent(format!("{file}, line {line}: {}", message.trim())).hint(hint)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.entries.values().map(|entry| &entry.server)
    }

    pub fn lists(&self, server: &Server) -> bool {
        self.entry(server).is_some()
    }

    /// A server's choices, which are empty if the file does not list it.
    pub fn of(&self, server: &Server) -> ServerConfig {
        self.entry(server).map(|entry| entry.config.clone()).unwrap_or_default()
    }

    fn entry(&self, server: &Server) -> Option<&Entry> {
        self.entries.get(server.as_str())
    }

    pub fn server_with(&self, alias: &Alias) -> Option<&Server> {
        self.aliases.get(alias)
    }

    /// Fails if the alias already means another server.
    pub fn check_alias(&self, server: &Server, alias: &Alias) -> Result<()> {
        let Some(other) = self.server_with(alias).filter(|other| *other != server) else {
            return Ok(());
        };
        Err(Error::permanent(format!("`{}` is already the alias of {other}", alias.as_str()))
            .hint(format!("choose another alias, or change {}", self.path.display())))
    }

    /// Changes a server's choices in the file as it is now. Returns the path if the file changed.
    pub fn update(
        path: PathBuf,
        server: &Server,
        change: impl FnOnce(&Self) -> ServerConfig,
    ) -> Result<Option<PathBuf>> {
        kubecred_os::check_may_create(&path).map_err(|error| file_error("write", &path, &error))?;
        input::check_file(&path, "the configuration file")?;
        // A signal must not leave the lock file behind.
        let _signals = DeferredSignals::begin();
        let file = LockedFile::open(&path).map_err(|error| edit_error(&path, error))?;
        let old = Self::read(path)?;
        let choices = change(&old);
        if choices == old.of(server) {
            return Ok(None);
        }
        let new = Self::parse(old.path.clone(), &old.text_with(server, &choices)?)?;
        file.save(new.text.as_bytes()).map_err(|error| edit_error(&new.path, error))?;
        Ok(Some(new.path))
    }

    /// The file's text with these choices. A value that stays the same keeps its spelling.
    pub(super) fn text_with(&self, server: &Server, choices: &ServerConfig) -> Result<String> {
        let text = self.text.replace("\r\n", "\n");
        let key = self.entry(server).map_or(server.as_str(), |entry| &entry.key);
        let parse = |text: &str| {
            text.parse::<DocumentMut>().map_err(|error| self.mistake(error.span(), error.message()))
        };
        let mut document = parse(&text)?;
        if self.entry(server).is_none() {
            if let Some(servers) = document.get_mut("servers").and_then(Item::as_inline_table_mut) {
                servers.insert(key, InlineTable::new().into());
            } else {
                // Appended as text, so that the comments at the end of the file stay in place.
                let gap = if text.trim().is_empty() { "" } else { "\n\n" };
                document =
                    parse(&format!("{}{gap}[servers.{}]\n", text.trim_end(), Key::new(key)))?;
            }
        }
        let table = document["servers"][key].as_table_like_mut().expect("it was read as a table");
        for ((name, new), (_, old)) in
            choices.to_values().into_iter().zip(self.of(server).to_values())
        {
            if new.as_ref().map(ToString::to_string) == old.as_ref().map(ToString::to_string) {
                continue;
            }
            match (new, table.get_mut(name).and_then(Item::as_value_mut)) {
                (Some(Value::Array(new)), Some(Value::Array(list))) => update_list(list, &new),
                (Some(mut new), Some(written)) => {
                    *new.decor_mut() = written.decor().clone();
                    *written = new;
                }
                (Some(new), None) => drop(table.insert(name, Item::Value(new))),
                // An emptied list stays, because removing a key would remove its comments.
                (None, Some(Value::Array(list))) => list.clear(),
                (None, _) => drop(table.remove(name)),
            }
        }
        if let Some(list) = table.get_mut("clusters").and_then(Item::as_array_mut) {
            add_comments(list, &choices.cluster_comments);
        }
        let line_ending = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok(document.to_string().replace('\n', line_ending))
    }
}

/// The key of each server that is written as a table, with the position of its alias.
fn alias_spans(document: &Document<&str>) -> HashMap<String, Option<Range<usize>>> {
    let servers = document.get("servers").and_then(Item::as_table_like);
    let tables = servers.into_iter().flat_map(TableLike::iter).filter_map(|(key, item)| {
        let alias = item.as_table_like()?.get("alias");
        Some((key.to_owned(), alias.and_then(Item::span)))
    });
    tables.collect()
}

fn edit_error(path: &Path, error: kubecred_kubeconfig::Error) -> Error {
    let is_locked = matches!(error, kubecred_kubeconfig::Error::Locked { .. });
    let mut error = kubeconfig_error(error);
    if is_locked {
        error.message = format!("another program is changing {}", path.display());
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<ConfigFile> {
        ConfigFile::parse("config.toml".into(), text)
    }

    #[test]
    fn a_change_keeps_comments_spelling_and_line_endings() {
        let old = "# Team\n[servers.'https://R.test/']  # EU\n# Short\nalias = 'Work'\n\
                   clusters = ['a']  # ours\n# Rancher's\nexclude = ['local']\n# The end\n";
        let new = old.replace("['a']", "[\"b\"]").replace("['local']", "[]");
        for ending in ["\n", "\r\n"] {
            let (config, server) = (parse(&old.replace('\n', ending)).unwrap(), "r.test".parse());
            let server = server.unwrap();
            let choices =
                ServerConfig { clusters: vec!["b".into()], exclude: vec![], ..config.of(&server) };
            assert_eq!(config.text_with(&server, &choices).unwrap(), new.replace('\n', ending));
        }
    }

    #[test]
    fn a_changed_list_keeps_the_comments_of_the_items_that_stay() {
        let list = |lines: &str| format!("[servers.'r.test']\nclusters = {lines}\n");
        let server = "r.test".parse().unwrap();
        for (old, new) in [
            (
                "[\n  'a', # first\n  'b', # second\n  # third\n  'c', # last\n]",
                "[\n  'a', # first\n  # third\n  'c', # last\n  \"d\",\n]",
            ),
            ("['b', 'a', 'c', 'e']", "['a', 'c', \"d\"]"),
        ] {
            let config = parse(&list(old)).unwrap();
            let clusters = ["a", "c", "d"].map(String::from).into();
            let choices = ServerConfig { clusters, ..config.of(&server) };
            assert_eq!(config.text_with(&server, &choices).unwrap(), list(new));
        }
    }

    #[test]
    fn a_new_server_goes_after_the_comments() {
        let choices = ServerConfig { alias: "work".parse().ok(), ..ServerConfig::default() };
        let text = parse("# Mine").unwrap().text_with(&"r.test:8443".parse().unwrap(), &choices);
        assert_eq!(text.unwrap(), "# Mine\n\n[servers.\"r.test:8443\"]\nalias = \"work\"\n");
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        for (mistake, cause) in [
            ("password = 'hunter2'", "unknown field `password`"),
            ("name = '{name}'", "{cluster}"),
            ("name = {cluster}", ""),
            ("clusters = 'prod'", "sequence"),
            ("confirm = 1", "true, false, a pattern or a list"),
            ("confirm = ['']", "empty"),
            ("auth-flow = 'magic'", "devicecode"),
            ("ca-fingerprint = 'AB:CD'", "SHA-256"),
            ("[servers.b.example.com]", "unknown field `example`"),
            ("[servers.'https://a.test']", "listed twice"),
        ] {
            let error = parse(&format!("[servers.'a.test']\nalias = 'work'\n{mistake}\n")).err();
            let report = error.unwrap().report();
            assert!(report.contains("config.toml, line 3: ") && report.contains(cause), "{report}");
            assert!(!report.contains("hunter2"), "{report}");
        }
    }

    #[test]
    fn an_alias_of_two_servers_is_reported_at_its_second_use() {
        let text = "[servers.'a.test']\nalias = 'work'\n[servers.'b.test']\n\nalias = 'WORK'\n";
        let error = parse(text).err().unwrap();
        assert_eq!(error.message, "config.toml, line 5: `work` is already the alias of a.test");
        assert_eq!(error.hint.as_deref(), Some("give each server its own alias"));
    }
}
