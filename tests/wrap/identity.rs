//! What makes a hit, and what makes a miss.

use kubecred_testbed::Running;

use super::{runs, token, with_plugin};

#[test]
fn a_new_shell_or_folder_hits_and_any_other_variable_misses() {
    let mut person = with_plugin("", 900);
    assert_eq!(token(&person), "token-1");
    let elsewhere = "cd /; SHLVL=7 TMUX_PANE=%3 TERM=vt100 kubecred-exec wrap -- cloud";
    assert_eq!(person.run("sh", &["-c", elsewhere]).success().token(), "token-1");
    for (index, name) in ["AWS_PROFILE", "NEVER_HEARD_OF"].into_iter().enumerate() {
        person.set_env(name, "other");
        assert_eq!(token(&person), format!("token-{}", index + 2));
        person.unset_env(name);
    }
    person.kubecred(&["daemon", "stop"]).success();
    assert_eq!(token(&person), "token-1");
}

#[test]
fn switching_account_in_a_cloud_tools_files_misses() {
    let person = with_plugin("", 900);
    let mut seen = vec![token(&person)];
    for (file, contents) in [
        (".aws/config", "[default]"),
        (".aws/credentials", "[default]"),
        (".azure/azureProfile.json", "{}"),
        (".config/gcloud/configurations/config_default", "account = a"),
        (".config/gcloud/configurations/config_default", "account = b"),
        (".config/gcloud/active_config", "work\n"),
        (".config/gcloud/configurations/config_work", "account = c"),
    ] {
        person.write(file, contents);
        let new = token(&person);
        assert!(!seen.contains(&new), "{file}");
        person.write(file, contents);
        assert_eq!(token(&person), new, "{file} is unchanged");
        seen.push(new);
    }
}

#[test]
fn arguments_cluster_key_env_and_key_file_count() {
    let person = with_plugin("", 900);
    person.write("a/settings", "");
    person.write("b/settings", "");
    let call = |line: &str, variables: &[(&str, &str)], folder: &str| {
        let mut command = person.command("kubecred-exec");
        command
            .args(line.split(' '))
            .envs(variables.iter().copied())
            .current_dir(person.home().join(folder));
        Running::start(&mut command).wait().success().token()
    };
    assert_ne!(call("wrap -- cloud a", &[], ""), call("wrap -- cloud b", &[], ""));
    assert_ne!(
        call("wrap -- cloud --in=settings", &[], "a"),
        call("wrap -- cloud --in=settings", &[], "b")
    );
    let relative = [("WHO", "./settings")];
    assert_ne!(call("wrap -- cloud", &relative, "a"), call("wrap -- cloud", &relative, "b"));
    for slip in ["--key-env=", "--key-env=*_PROFILE", "--key-env=A B", "--key-file=a"] {
        person.plugin(&["wrap", slip, "--", "cloud"]).failure();
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let on = |path| {
        let server = format!("https://{}/{path}", listener.local_addr().unwrap());
        let request = format!(r#"{{"spec":{{"cluster":{{"server":"{server}"}}}}}}"#);
        call("wrap -- cloud", &[("KUBERNETES_EXEC_INFO", &request)], "")
    };
    assert_ne!(on("a"), on("b"));
    let narrowed =
        |variables| call("wrap --key-env ROLE --key-file a/settings -- cloud", variables, "");
    let first = narrowed(&[("ROLE", "1"), ("BUILD", "1")]);
    assert_eq!(narrowed(&[("ROLE", "1"), ("BUILD", "2")]), first);
    assert_ne!(narrowed(&[("ROLE", "2")]), first);
    person.write("a/settings", "changed");
    assert_ne!(narrowed(&[("ROLE", "1")]), first);
}

#[test]
fn a_token_made_while_the_account_changed_is_given_but_not_kept() {
    let person =
        with_plugin(r#"mkdir -p "$HOME/.aws"; echo "$token" > "$HOME/.aws/credentials""#, 900);
    assert_eq!([token(&person), token(&person)], ["token-1", "token-2"]);
    assert_eq!(runs(&person).len(), 2);
}
