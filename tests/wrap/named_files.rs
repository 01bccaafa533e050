//! A change in a file that the plugin may read is a change of identity.

use std::fs;

use kubecred_testbed::{PATIENCE, Person, wait_until};

use super::{runs, token, with_plugin};

fn call(person: &Person, command: &[&str]) -> String {
    person.plugin(&[&["wrap", "--"], command].concat()).success().token()
}

#[track_caller]
fn assert_follows(person: &Person, command: &[&str], file: &str) {
    person.write(file, "alice");
    let first = call(person, command);
    person.write(file, "alice");
    assert_eq!(call(person, command), first, "{command:?} with {file} unchanged");
    person.write(file, "bobby");
    assert_ne!(call(person, command), first, "{command:?} with {file} changed");
}

#[test]
fn a_file_counts_in_whatever_form_an_argument_names_it() {
    let person = with_plugin("", 900);
    let path = person.home().join("id/who").display().to_string();
    let forms = ["PATH", "--in=PATH", "-fPATH", "file://PATH", "@PATH", "a=b,c=PATH", "key:PATH"];
    for form in forms.into_iter().chain(["~/id/who", "id/who", "file://id/who", "--dir=id", "~/id"])
    {
        assert_follows(&person, &["cloud", &form.replace("PATH", &path)], "id/who");
    }
    assert_follows(&person, &["cloud", "--in=my id/who"], "my id/who");
    assert_follows(&person, &["cloud", "./deep"], "deep/a/b/who");
}

#[test]
fn a_file_counts_inside_a_shell_script() {
    let mut person = with_plugin("", 900);
    person.set_env("PLACE", person.home().join("id"));
    person.set_env("NAME", "who");
    for script in [
        "cloud $(cat ~/id/who)",
        "cloud <id/who",
        r#"cloud "$HOME"/id/who"#,
        "cloud ${PLACE}/who;",
        "cloud ${UNSET:-id}/who",
        "cloud $PWD/id/$NAME",
        "cloud id/w* 2>> ~/log",
    ] {
        assert_follows(&person, &["sh", "-c", script], "id/who");
    }
    assert_follows(&person, &["sh", "-c", "cloud 'my id/who'"], "my id/who");
}

#[test]
fn a_file_that_a_variable_names_counts() {
    let mut person = with_plugin("", 900);
    person.set_env("ONE", person.home().join("one"));
    person.set_env("RELATIVE", "two");
    person.set_env("LIST", "/nowhere/x:~/three");
    person.set_env("CLOUD_CONFIG_DIR", person.home().join("four"));
    for file in ["one", "two", "three", "four/who"] {
        assert_follows(&person, &["cloud"], file);
    }
}

#[test]
fn the_plugins_own_script_counts() {
    let person = with_plugin("", 900);
    for command in [&["outer"][..], &["env", "outer"], &["sh", "-c", "exec outer"]] {
        person.add_script("outer", "cloud alice");
        let first = call(&person, command);
        person.add_script("outer", "cloud bobby");
        assert_ne!(call(&person, command), first, "{command:?}");
    }
}

#[test]
fn a_new_login_with_a_common_tool_counts() {
    let mut person = with_plugin("", 900);
    for file in [
        ".tsh/current-profile",
        ".tsh/proxy.test.yaml",
        ".tsh/keys/proxy.test/alice-x509.pem",
        ".kube/cache/kubelogin/auth.json",
        ".kube/cache/oidc-login/0a1b",
        ".aws/sso/cache/0a1b.json",
        ".aws/login/cache/0a1b.json",
        ".config/doctl/config.yaml",
        ".oci/config",
        ".vault-token",
    ] {
        assert_follows(&person, &["cloud"], file);
    }
    person.set_env("TELEPORT_HOME", person.home().join("teleport"));
    assert_follows(&person, &["cloud"], "teleport/keys/proxy.test/alice.crt");
}

#[test]
fn a_plugin_that_rewrites_its_own_cache_is_cached_until_the_cache_is_removed() {
    let person = with_plugin(r#"mkdir -p ~/cache; echo "$token" > ~/cache/token"#, 900);
    let tokens = [(); 3].map(|()| call(&person, &["cloud", "~/cache"]));
    assert_eq!(tokens, ["token-2"; 3]);
    fs::remove_dir_all(person.home().join("cache")).unwrap();
    assert_eq!(call(&person, &["cloud", "~/cache"]), "token-4");
}

#[test]
fn callers_who_wait_for_a_first_login_share_its_token() {
    let login = "mkdir -p ~/.tsh; sleep 0.5; echo proxy > ~/.tsh/current-profile";
    let person = with_plugin(login, 900);
    let calls = [(); 8].map(|()| person.spawn("kubecred-exec", &["wrap", "--", "cloud"]));
    for call in calls {
        call.wait().success();
    }
    assert_eq!(token(&person), token(&person));
    assert!(runs(&person).len() <= 3, "{:?}", runs(&person));
}

#[test]
fn a_file_that_changes_while_the_plugin_runs_is_read_again() {
    let script = r#"token=$(cat "$1"); touch read; until [ -e go ]; do sleep 0.05; done"#;
    let person = with_plugin(script, 900);
    person.write("who", "alice");
    let first = person.spawn("kubecred-exec", &["wrap", "--", "cloud", "who"]);
    wait_until("the first read", PATIENCE, || person.home().join("read").exists());
    person.write("who", "bobby");
    person.write("go", "");
    assert_eq!(first.wait().success().token(), "bobby");
    assert_eq!(call(&person, &["cloud", "who"]), "bobby");
}

#[test]
fn a_folder_too_large_to_compare_is_never_cached() {
    let person = with_plugin("", 900);
    for number in 0..501 {
        person.write(&format!("large/{number}"), "");
    }
    assert_ne!(call(&person, &["cloud", "./large"]), call(&person, &["cloud", "./large"]));
}

#[test]
fn a_plugin_that_reads_a_pipe_is_never_cached() {
    let person = with_plugin(r#"token=$(cat "${1:-$AWS_CONFIG_FILE}")"#, 900);
    for script in [
        "echo WHO | kubecred-exec wrap -- cloud /dev/fd/7 7<&0",
        "echo WHO | AWS_CONFIG_FILE=/dev/fd/7 kubecred-exec wrap -- cloud 7<&0",
        "rm -f ~/pipe; mkfifo ~/pipe; echo WHO > ~/pipe & kubecred-exec wrap -- cloud ~/pipe",
    ] {
        for who in ["alice", "bobby"] {
            person.add_script("outer", &script.replace("WHO", who));
            assert_eq!(person.spawn("outer", &[]).wait().success().token(), who, "{script}");
        }
    }
}
