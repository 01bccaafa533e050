//! What makes a hit, and what makes a miss. `kubecred-plugin` tests each known plugin's key.

use kubecred_testbed::{Person, Running};

use super::{runs, token, with_plugin};
use crate::support::{assert_has, distinct};

const WITH_KEY_FILE: [&str; 4] = ["wrap", "--key-file=~/who", "--", "cloud"];

fn token_of(person: &Person, arguments: &[&str]) -> String {
    person.plugin(arguments).success().token()
}

#[test]
fn an_unknown_plugin_runs_on_every_call_and_needs_no_daemon() {
    let person = with_plugin("token=$(cat ./.who) || exit", 900);
    let arguments = ["wrap", "--", "cloud"];
    for user in ["ann", "ann", "bob"] {
        person.write(".who", user);
        assert_eq!(token_of(&person, &arguments), user);
    }
    assert_eq!(runs(&person).len(), 3);
    let too_short = person.plugin(&["wrap", "--min-ttl=20m", "--", "cloud"]).failure();
    assert_has(&too_short.stderr, "less than --min-ttl");
    std::fs::remove_file(person.home().join(".who")).unwrap();
    person.plugin(&arguments).failure();
    person.kubecred(&["daemon", "status"]).failure();
}

#[test]
fn only_the_named_variables_count_and_a_restart_keeps_the_token() {
    let mut person = with_plugin(r#"echo ran >> "$LOG""#, 900);
    person.set_env("LOG", person.home().join("log"));
    assert_eq!([token(&person), token(&person)], ["token-1", "token-1"]);
    let elsewhere = "cd /; BUILD=7 kubecred-exec wrap --key-env=WHO -- cloud";
    assert_eq!(person.run("sh", &["-c", elsewhere]).success().token(), "token-1");
    person.set_env("WHO", "bob");
    assert_eq!(token(&person), "token-2");
    person.unset_env("WHO");
    person.kubecred(&["daemon", "stop"]).success();
    assert_eq!(token(&person), "token-1");
}

#[test]
fn arguments_cluster_key_file_and_the_plugins_own_script_count() {
    let person = with_plugin("", 900);
    person.write("a/settings", "");
    person.write("b/settings", "");
    let call = |arguments: &str, variables: &[(&str, &str)], folder: &str| {
        let mut command = person.command("kubecred-exec");
        command
            .args(format!("wrap --key-file settings -- {arguments}").split(' '))
            .envs(variables.iter().copied())
            .current_dir(person.home().join(folder));
        Running::start(&mut command).wait().success().token()
    };
    assert_ne!(call("cloud a", &[], ""), call("cloud b", &[], ""));
    assert_ne!(call("cloud", &[], "a"), call("cloud", &[], "b"));
    for slip in ["--key-env=", "--key-env=*_PROFILE", "--key-env=A B", "--key-file=a"] {
        person.plugin(&["wrap", slip, "--", "cloud"]).failure();
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let on = |path| {
        let server = format!("https://{}/{path}", listener.local_addr().unwrap());
        let request = format!(r#"{{"spec":{{"cluster":{{"server":"{server}"}}}}}}"#);
        call("cloud", &[("KUBERNETES_EXEC_INFO", &request)], "")
    };
    assert_ne!(on("a"), on("b"));
    let first = call("cloud", &[], "a");
    assert_eq!(call("cloud", &[], "a"), first);
    person.write("a/settings", "changed");
    let second = call("cloud", &[], "a");
    assert_ne!(second, first);
    person.run("sh", &["-c", "echo >> bin/cloud"]).success();
    assert_ne!(call("cloud", &[], "a"), second);
}

#[test]
fn a_relative_path_in_the_arguments_is_another_file_in_another_folder() {
    let person = with_plugin("", 900);
    person.write("a/who", "ann");
    person.write("b/who", "bob");
    for argument in ["who", "--config=./who"] {
        let tokens = ["a", "b", "a"].map(|folder| {
            let call = format!("cd {folder}; kubecred-exec wrap --key-env=WHO -- cloud {argument}");
            person.run("sh", &["-c", &call]).success().token()
        });
        assert_ne!(tokens[0], tokens[1], "{argument}");
        assert_eq!(tokens[0], tokens[2], "{argument}");
    }
}

#[test]
fn a_token_made_while_the_key_changed_is_given_but_not_kept() {
    let person = with_plugin(r#"echo "$token" > "$HOME/who""#, 900);
    for expected in ["token-1", "token-2"] {
        let printed = person.plugin(&WITH_KEY_FILE).success();
        assert_eq!(printed.token(), expected);
        assert!(printed.expires_at().duration_since(jiff::Timestamp::now()).as_secs() > 600);
    }
    assert_eq!(runs(&person).len(), 2);
}

#[test]
fn a_switch_away_and_back_during_the_run_is_not_kept() {
    let switch = r#"[ "$token" != token-1 ] || { echo bob > who; sleep 0.1; echo ann > who; }"#;
    let person = with_plugin(switch, 900);
    person.write("who", "ann\n");
    let tokens = [(); 3].map(|()| token_of(&person, &WITH_KEY_FILE));
    assert_eq!(tokens, ["token-1", "token-2", "token-2"]);
}

#[test]
fn callers_who_wait_for_a_first_login_share_the_next_run() {
    let person = with_plugin("[ -e who ] || { sleep 1; echo ann > who; }", 900);
    let calls = [(); 8].map(|()| person.spawn("kubecred-exec", &WITH_KEY_FILE));
    let tokens = calls.map(|call| call.wait().success().token());
    assert_eq!((distinct(&tokens), runs(&person).len()), (2, 2));
}

#[test]
fn a_client_that_names_no_version_gets_the_plugins_own() {
    let person = crate::support::person();
    for version in ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] {
        let printed = format!(r#"{{"apiVersion":"{version}","status":{{"token":"t"}}}}"#);
        for flag in ["--ttl=5m", "--key-env=WHO", "--key-env=WHO"] {
            let output = person.plugin(&["wrap", flag, "--", "echo", &printed]).success();
            assert_eq!(output.json()["apiVersion"], version, "{flag}");
        }
    }
}

#[test]
fn two_entries_that_differ_only_in_their_env_share_no_token() {
    if kubecred_testbed::tools::require(kubecred_testbed::Tool::Kubectl).is_none() {
        return;
    }
    let person = with_plugin(r#"echo "$TENANT" >> "$HOME/tenants""#, 900);
    let rancher = kubecred_testbed::Rancher::start(kubecred_testbed::Generation::V2_12);
    let user = |name: &str| {
        format!(
            "- name: {name}\n  user:\n    exec:\n      command: kubecred-exec\n      \
             apiVersion: client.authentication.k8s.io/v1beta1\n      \
             args: [wrap, --key-file=~/who, --, cloud]\n      \
             env: [{{name: TENANT, value: {name}}}]\n"
        )
    };
    person.write_kubeconfig(&format!(
        "clusters:\n- name: c\n  cluster: {{server: 'https://{}', certificate-authority: '{}'}}\n\
         contexts:\n- name: c\n  context: {{cluster: c, user: ann}}\nusers:\n{}{}",
        rancher.host(),
        rancher.ca_file(),
        user("ann"),
        user("bob"),
    ));
    for name in ["ann", "bob", "ann", "bob"] {
        person.kubectl(&["--context=c", "--user", name, "get", "--raw", "/cacerts"]);
    }
    assert_eq!(std::fs::read_to_string(person.home().join("tenants")).unwrap(), "ann\nbob\n");
    assert_has(&person.kubecred(&["doctor", "--context=c"]).stdout, "--key-env=TENANT");
}
