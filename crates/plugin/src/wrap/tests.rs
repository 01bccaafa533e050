//! What changes a plugin's key, and what does not.

use std::fmt::Write;
use std::fs;

use kubecred_protocol::variables;
use tempfile::TempDir;

use super::known_plugins::KNOWN_PLUGINS;
use super::{NotCacheable, PluginKey, plugin_key, unnamed_variables};
use crate::manual::{assert_paragraph, list};

const AWS: &str = "-- aws --region r eks get-token --cluster-name prod";
const GKE: &str = "-- /opt/gke-gcloud-auth-plugin";
const OIDC: &str = "-- kubectl oidc-login get-token --oidc-issuer-url=https://id.test";
const AZURE: &str = "-- kubelogin.exe get-token --server-id=1";
const PINNIPED: &str = "-- pinniped login oidc --issuer=https://id.test";
const TSH: &str = "-- tsh kube credentials --kube-cluster=prod";
const DOCTL: &str = "-- doctl kubernetes cluster kubeconfig exec-credential 1";
const OCI: &str = "-- oci ce cluster generate-token --cluster-id 1";

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn try_key(&self, line: &str, env: &[(&str, &str)]) -> Result<PluginKey, NotCacheable> {
        let arguments: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let home = self.0.path().to_str().unwrap();
        // The profile of whoever runs the tests must not count.
        let base = [(variables::USER_HOME[0], home), ("AWS_PROFILE", "")];
        let env = base.iter().chain(env).map(|&(name, value)| (name.to_owned(), value.into()));
        plugin_key(&arguments, &env.collect::<Vec<_>>())
    }

    fn key(&self, line: &str, env: &[(&str, &str)]) -> kubecred_protocol::Key {
        self.try_key(line, env).unwrap().key
    }
}

#[test]
fn a_plugin_that_nothing_describes_has_no_key() {
    for line in [
        "-- my-plugin",
        "-- my-plugin --key-env A",
        "-- sh -c aws eks get-token",
        "-- aws.sh eks get-token",
        "-- aws sts get-caller-identity",
        "-- pinniped login static --token-env T",
        "-- rancher token",
    ] {
        assert_eq!(Home::new().try_key(line, &[]), Err(NotCacheable::UnknownPlugin), "{line}");
    }
}

#[test]
fn a_login_a_switch_and_a_logout_each_change_a_known_plugins_key() {
    for (line, env, file) in [
        (AWS, &[][..], ".aws/credentials"),
        (AWS, &[], ".aws/sso/cache/1.json"),
        (AWS, &[("AWS_CONFIG_FILE", "~/other")], "other"),
        ("-- aws-iam-authenticator token -i prod", &[], ".aws/config"),
        (GKE, &[], ".config/gcloud/configurations/config_work"),
        (GKE, &[("CLOUDSDK_CONFIG", "~/g")], "g/active_config"),
        (GKE, &[("KUBECONFIG", "~/k/config")], "k/gke_gcloud_auth_plugin_cache"),
        (OIDC, &[], ".kube/cache/oidc-login/0a1b"),
        (&format!("{OIDC} --token-cache-dir ~/t"), &[], "t/0a1b"),
        (AZURE, &[], ".azure/azureProfile.json"),
        (AZURE, &[], ".kube/cache/kubelogin/auth.json"),
        (PINNIPED, &[], ".config/pinniped/sessions.yaml"),
        (&format!("{PINNIPED} --credential-cache=~/c"), &[], "c"),
        (TSH, &[], ".tsh/proxy.test.yaml"),
        (TSH, &[("TELEPORT_HOME", "~/t")], "t/keys/proxy.test/ann"),
        (DOCTL, &[], ".config/doctl/config.yaml"),
        (DOCTL, &[], ".config/doctl/cache/exec-credential/1.json"),
        (OCI, &[], ".oci/config"),
        (OCI, &[], ".oraclebmc/config"),
        (AZURE, &[], ".azure/config"),
        (&format!("{TSH} -i~/identity"), &[], "identity"),
        ("--key-file ~/who/ -- my-plugin", &[], "who"),
        ("--key-file ~/who -- my-plugin", &[], "who"),
        (&format!("--key-file=~/who {AWS}"), &[], "who"),
    ] {
        let home = Home::new();
        let logged_out = home.key(line, env);
        home.write(file, "ann");
        let ann = home.key(line, env);
        home.write("unrelated", "text");
        assert_eq!(home.key(line, env), ann, "{line}: {file}");
        home.write(file, "admin");
        let admin = home.key(line, env);
        assert!(ann != logged_out && admin != ann && admin != logged_out, "{line}: {file}");
        fs::remove_file(home.0.path().join(file)).unwrap();
        assert_eq!(home.key(line, env), logged_out, "{line}: {file}");
    }
}

#[test]
fn the_rows_variables_count_and_with_a_key_flag_so_do_the_entrys() {
    let home = Home::new();
    for (line, name) in [
        (AWS, "AWS_ACCESS_KEY_ID"),
        (AWS, "PATH"),
        (GKE, "CLOUDSDK_CORE_ACCOUNT"),
        (AZURE, "AAD_SERVICE_PRINCIPAL_CLIENT_ID"),
        (PINNIPED, "PINNIPED_USERNAME"),
        (TSH, "TELEPORT_USER"),
        (DOCTL, "DIGITALOCEAN_ACCESS_TOKEN"),
        (OCI, "OCI_CLI_PROFILE"),
        ("--key-env A,ROLE_* -- my-plugin", "ROLE_NAME"),
        (&format!("--key-env=ROLE {AWS}"), "AWS_ACCESS_KEY_ID"),
    ] {
        let key = home.key(line, &[(name, "/a")]);
        assert_ne!(home.key(line, &[(name, "/b")]), key, "{line}: {name}");
        let is_same = home.key(line, &[(name, "/a"), ("BUILD", "7")]) == key;
        assert_eq!(is_same, line.starts_with("-- "), "{line}");
    }
}

#[test]
fn an_entrys_variables_that_nothing_names_are_listed() {
    let env = ["ROLE_NAME", "AWS_PROFILE", "TENANT"].map(|name| (name.to_owned(), "a".into()));
    let unnamed = |line: &str| {
        unnamed_variables(&line.split(' ').map(str::to_owned).collect::<Vec<_>>(), &env)
    };
    assert_eq!(unnamed("--key-env=ROLE_* -- my-plugin"), ["AWS_PROFILE", "TENANT"]);
    assert_eq!(unnamed(&format!("--key-file=a {AWS}")), ["ROLE_NAME", "TENANT"]);
    assert!(unnamed(AWS).is_empty());
}

#[test]
fn a_key_file_that_only_a_shell_would_find_gives_no_key() {
    for file in ["$HOME/who", "${HOME}/who", "%USERPROFILE%/who", "~ann/who", "~/logins/*"] {
        let key = Home::new().try_key(&format!("--key-file={file} -- my-plugin"), &[]);
        assert!(matches!(key, Err(NotCacheable::Unreadable(..))), "{file}");
    }
}

#[test]
fn a_file_that_a_setting_names_counts() {
    let home = Home::new();
    home.write(".oci/config", "[DEFAULT]\r\nsecurity_token_file = ~/token\r\n");
    home.write("token", "ann");
    let ann = home.key(OCI, &[]);
    home.write("token", "bob");
    assert_ne!(home.key(OCI, &[]), ann);
}

#[test]
fn pinnipeds_time_of_last_use_does_not_count() {
    let home = Home::new();
    let key_at = |time: &str| {
        let text = format!("- token: t\n  lastUsedTimestamp: {time}\n");
        home.write(".config/pinniped/credentials.yaml", &text);
        home.try_key(PINNIPED, &[]).unwrap()
    };
    assert_eq!(key_at("1"), key_at("22"));
}

#[test]
fn a_profile_that_runs_another_program_has_no_key_unless_the_entry_describes_it() {
    let home = Home::new();
    home.write(
        ".aws/config",
        "[default]\nsource_profile = default\n[profile vault]\ncredential_process = vault\n\
         [profile role]\nsource_profile=vault\n",
    );
    assert!(home.try_key(AWS, &[]).is_ok());
    for (line, profile) in [(AWS, "vault"), (AWS, "role"), (&format!("{AWS} --profile role"), "")] {
        let env = [("AWS_PROFILE", profile)];
        assert!(matches!(home.try_key(line, &env), Err(NotCacheable::Exception(_))), "{line}");
        assert!(home.try_key(&format!("--key-env=VAULT_* {line}"), &env).is_ok());
    }
}

#[test]
fn a_login_that_no_file_shows_gives_no_key() {
    let home = Home::new();
    let in_keyring = home.try_key(&format!("{OIDC} --token-cache-storage=keyring"), &[]);
    assert!(matches!(in_keyring, Err(NotCacheable::Exception(_))));
    home.write(".aws/credentials/a folder", "");
    assert!(matches!(home.try_key(AWS, &[]), Err(NotCacheable::Unreadable(..))));
}

#[test]
fn the_manuals_table_of_known_plugins_is_current() {
    const HEADER: &str = "| Plugin | Variables | Files |\n|---|---|---|\n";
    let mut rows = String::new();
    for plugin in &KNOWN_PLUGINS {
        let mut name = list(plugin.commands);
        if let Some(exception) = &plugin.exception {
            write!(name, "; not cached if {}", exception.condition).unwrap();
        }
        let mut files = list(&[plugin.files, plugin.caches].concat());
        if !plugin.file_settings.is_empty() {
            write!(files, "; the file in {}", list(plugin.file_settings)).unwrap();
        }
        writeln!(rows, "| {name} | {} | {files} |", list(plugin.variables)).unwrap();
    }
    assert_paragraph("wrap.md", HEADER, &format!("{HEADER}{rows}"));
}
