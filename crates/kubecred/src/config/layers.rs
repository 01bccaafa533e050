//! The person's `config.toml` over the system's. Only the person's is ever written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kubecred_api::rancher::Server;
use kubecred_protocol::{Error, Result, path_variable, variables};
use kubecred_sources::Policy;

use super::file::ConfigFile;
use super::server_config::{Alias, ServerConfig};

const FILE_NAME: &str = "config.toml";

pub struct Config {
    own: ConfigFile,
    system: ConfigFile,
    /// The choices of both files together, by the server's normalised name.
    servers: BTreeMap<String, (Server, ServerConfig)>,
}

/// The server that a person means by an alias, a host or a URL. The files are read only for text
/// that could be an alias.
pub fn resolve_server(typed: &str) -> Result<Server> {
    let Ok(alias) = typed.parse::<Alias>() else { return typed.parse() };
    Config::load()?.server_with(&alias).cloned().map_or_else(|| typed.parse(), Ok)
}

impl Config {
    pub fn load() -> Result<Self> {
        let own = own_path().map(ConfigFile::read).transpose()?.unwrap_or_default();
        Ok(Self::new(own, ConfigFile::read(system_path())?))
    }

    fn new(own: ConfigFile, system: ConfigFile) -> Self {
        let merge = |server: &Server| {
            let choices = own.of(server).over(inherited(server, &own, &system));
            (server.to_string(), (server.clone(), choices))
        };
        let servers = own.servers().chain(system.servers()).map(merge).collect();
        Self { own, system, servers }
    }

    /// The file that lists the server. That is the person's if both do.
    pub fn path_of(&self, server: &Server) -> &Path {
        if self.own.lists(server) { self.own.path() } else { self.system.path() }
    }

    /// The file whose `ca-fingerprint` the server has.
    pub fn path_of_fingerprint(&self, server: &Server) -> &Path {
        let is_own = self.own.of(server).ca_fingerprint.is_some();
        if is_own { self.own.path() } else { self.system.path() }
    }

    /// Every server, with its choices.
    pub fn servers(&self) -> impl Iterator<Item = (&Server, &ServerConfig)> {
        self.servers.values().map(|(server, choices)| (server, choices))
    }

    pub fn is_system_server(&self, server: &Server) -> bool {
        self.system.lists(server)
    }

    /// A server's choices, which are empty if neither file lists it.
    pub fn of(&self, server: &Server) -> ServerConfig {
        self.servers.get(server.as_str()).map(|(_, choices)| choices.clone()).unwrap_or_default()
    }

    /// Patterns of the clusters that a new login guards. `server` is the server in its label.
    pub fn confirm(&self, server: &str) -> Vec<String> {
        let server = server.parse::<Server>().ok();
        let of_file = |file: &ConfigFile| {
            server.as_ref().and_then(|server| file.of(server).confirm).or(file.confirm.clone())
        };
        of_file(&self.own).or_else(|| of_file(&self.system)).map(|it| it.0).unwrap_or_default()
    }

    fn server_with(&self, alias: &Alias) -> Option<&Server> {
        self.own.server_with(alias).or_else(|| self.system.server_with(alias))
    }

    /// Fails if the alias already means another server.
    pub fn check_alias(&self, server: &Server, alias: &Alias) -> Result<()> {
        let is_own = self.own.server_with(alias).is_some();
        let file = if is_own { &self.own } else { &self.system };
        file.check_alias(server, alias)
    }

    /// Changes a server's choices in the person's file. Returns its path if the file changed.
    pub fn update(
        server: &Server,
        change: impl FnOnce(&mut ServerConfig),
    ) -> Result<Option<PathBuf>> {
        let no_home = || Error::permanent("there is no home folder").hint("set KUBECRED_HOME");
        let system = ConfigFile::read(system_path())?;
        ConfigFile::update(own_path().ok_or_else(no_home)?, server, |own| {
            let inherited = inherited(server, own, &system);
            let mut choices = own.of(server).over(inherited.clone());
            change(&mut choices);
            choices.without(&inherited, &own.of(server))
        })
    }
}

/// The system's choices for a server, without an alias that the person's file has taken.
fn inherited(server: &Server, own: &ConfigFile, system: &ConfigFile) -> ServerConfig {
    let mut choices = system.of(server);
    choices.alias.take_if(|alias| own.server_with(alias).is_some());
    choices
}

pub fn own_path() -> Option<PathBuf> {
    if let Some(path) = path_variable(variables::USER_CONFIG) {
        return Some(path);
    }
    let folder = match path_variable(variables::HOME) {
        Some(home) => home.join("config"),
        None => directories::ProjectDirs::from("", "", "kubecred")?.config_dir().to_owned(),
    };
    Some(folder.join(FILE_NAME))
}

fn system_path() -> PathBuf {
    path_variable(variables::SYSTEM_CONFIG)
        .unwrap_or_else(|| Policy::system_path().with_file_name(FILE_NAME))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYSTEM: &str = "[servers.'r.test']\nalias = 'work'\nname = '{alias}-{cluster}'\n\
                          clusters = ['prod-*']\nexclude = ['prod-old']\n";

    fn config(own: &str, system: &str) -> Config {
        let parse = |name: &str, text| ConfigFile::parse(name.into(), text).unwrap();
        Config::new(parse("own.toml", own), parse("system.toml", system))
    }

    #[test]
    fn a_saved_change_reads_back_and_copies_nothing_that_it_need_not() {
        let server = "r.test".parse().unwrap();
        let list = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let system = config("", SYSTEM).of(&server);
        for (clusters, exclude, own_clusters, own_exclude) in [
            ("prod-*", "prod-old", "", ""),
            ("prod-*", "prod-old prod-us", "", "prod-us"),
            ("prod-*", "", "prod-*", ""),
            ("dev", "", "dev", ""),
        ] {
            let chosen =
                ServerConfig { clusters: list(clusters), exclude: list(exclude), ..system.clone() };
            let own = chosen.clone().without(&system, &ServerConfig::default());
            let (clusters, exclude) = (list(own_clusters), list(own_exclude));
            assert_eq!(own, ServerConfig { clusters, exclude, ..ServerConfig::default() });
            assert_eq!(own.over(system.clone()), chosen);
        }
    }

    #[test]
    fn a_persons_alias_keeps_its_server_when_the_system_takes_the_name() {
        let config = config("[servers.'mine.test']\nalias = 'work'", SYSTEM);
        let (mine, shipped) = ("mine.test".parse().unwrap(), "r.test".parse().unwrap());
        let alias = "work".parse().unwrap();
        assert_eq!(config.server_with(&alias), Some(&mine));
        assert_eq!(config.of(&shipped).alias, None);
        assert!(config.check_alias(&mine, &alias).is_ok());
        assert!(config.check_alias(&shipped, &alias).is_err());
    }

    #[test]
    fn the_nearest_confirm_holds() {
        let system = "confirm = true\n[servers.'r.test']\nconfirm = 'prod-*'";
        assert_eq!(config("", system).confirm("r.test"), ["prod-*"]);
        assert_eq!(config("", system).confirm("https://id.test/realm"), ["*"]);
        assert_eq!(config("confirm = ['a', 'b']", system).confirm("r.test"), ["a", "b"]);
        assert!(config("[servers.'r.test']\nconfirm = false", system).confirm("r.test").is_empty());
    }
}
