//! Logging in as another user, again, and with no host.

use super::*;

/// Each login as `ACCOUNT=USER`.
fn logins(scene: &Scene) -> Vec<String> {
    let describe = |login: &serde_json::Value| {
        format!("{}={}", login["account"], login["details"]["username"]).replace('"', "")
    };
    let mut logins: Vec<_> =
        scene.status()["logins"].as_array().unwrap().iter().map(describe).collect();
    logins.sort();
    logins
}

#[test]
fn another_user_is_offered_a_second_account_before_any_password() {
    let scene = Scene::new().logged_in();
    let admin = scene.rancher.add_user("admin");
    let mut terminal =
        on_terminal(&scene.person, &format!("login {} -u admin", scene.rancher.host()));
    assert_has(&answer(&mut terminal, "or replace ann [add]", ""), "will act as admin");
    answer(&mut terminal, "second account [admin]", "");
    answer(&mut terminal, "Password", &admin.password);
    answer(&mut terminal, "[Y/n]", "y");
    terminal.wait_success();
    assert_eq!(logins(&scene), ["admin=admin", "default=ann"]);
    assert_eq!(contexts(&scene.person), ["prod-admin"]);
}

#[test]
fn a_user_who_is_known_only_after_the_login_is_asked_about_too() {
    for (reply, expected, live_tokens) in [
        ("cancel", &["default=ann"][..], 1),
        ("add", &["admin=admin", "default=ann"], 2),
        ("replace", &["default=admin"], 1),
    ] {
        let scene = Scene::new().logged_in();
        run(&scene.person, "kubeconfig sync").success();
        let admin = scene.rancher.add_user("admin");
        let mut terminal = on_terminal(&scene.person, &format!("login {}", scene.rancher.host()));
        answer(&mut terminal, "Username", "admin");
        answer(&mut terminal, "Password", &admin.password);
        answer(&mut terminal, "or replace ann", reply);
        if reply == "add" {
            answer(&mut terminal, "second account [admin]", "");
            answer(&mut terminal, "[Y/n]", "n");
        }
        assert_eq!(terminal.wait().code, i32::from(reply == "cancel"));
        assert_eq!(logins(&scene), expected);
        let is_settled = || scene.rancher.live_tokens().len() == live_tokens;
        kubecred_testbed::wait_until("the deletion", kubecred_testbed::PATIENCE, is_settled);
    }
}

#[test]
fn without_a_terminal_the_replaced_user_is_named() {
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    assert!(!person.login(rancher, ann).stderr.contains("Replaced"));
    let said = person.login(rancher, &rancher.add_user("admin")).stderr;
    assert_has(&said, "Replaced the login of ann");
    assert_has(&said, "now act as admin");
}

#[test]
fn an_accepted_ca_outlasts_a_logout_and_serves_every_account() {
    let Scene { person, rancher, ann } = &Scene::new();
    let host = rancher.host();
    let mut terminal = on_terminal(person, &format!("login --server {host} -u ann"));
    answer(&mut terminal, "Trust this CA", "y");
    answer(&mut terminal, "Password", &ann.password);
    answer(&mut terminal, "[Y/n]", "n");
    terminal.wait_success();
    run(person, &format!("logout --server {host}")).success();

    let mut call = on_terminal(person, &format!("token --server {host} --account second"));
    answer(&mut call, "Username", "ann");
    answer(&mut call, "Password", &ann.password);
    call.wait_success();
    assert!(!config_path(person).exists());
}

#[test]
fn login_alone_renews_the_only_login() {
    let scene = Scene::new();
    let Scene { person, rancher, ann } = &scene;
    assert_has(&run(person, "login").failure().stderr, "kubecred login HOST");
    person.try_login(rancher, ann, &["--account", "work"]).success();
    let old_id = scene.status()["logins"][0]["id"].clone();
    let renewal = person.kubecred_with_stdin(&["login", "--password-stdin"], &ann.password);
    assert_has(&renewal.success().stderr, &format!("Using {}", rancher.host()));
    let is_renewed =
        || logins(&scene) == ["work=ann"] && scene.status()["logins"][0]["id"] != old_id;
    kubecred_testbed::wait_until("the new login", kubecred_testbed::PATIENCE, is_renewed);
}

#[test]
fn the_current_context_chooses_a_server_except_for_what_deletes() {
    let Scene { person, ann, .. } = &Scene::new().logged_in();
    let (lab, lab_user) = second_server(person);
    run(person, "kubeconfig sync lab").success();
    let using = format!("Using {} (account default), from the current context, prod.", lab.host());
    for command in ["settings", "tokens list", "kubeconfig sync"] {
        assert_has(&run(person, command).success().stderr, &using);
    }
    let renewal = person.kubecred_with_stdin(&["login", "--password-stdin"], &lab_user.password);
    assert_has(&renewal.success().stderr, &format!("Logged in to {} as {}", lab.host(), ann.name));
    for command in ["tokens prune --yes", "tokens delete token-abcde", "logout"] {
        assert_has(&run(person, command).failure().stderr, "several");
    }
}

#[test]
fn a_default_login_that_is_not_the_current_contexts_is_named() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    let _lab = second_server(person);
    run(person, "kubeconfig sync lab").success();
    run(person, "logout lab").success();
    let using = format!("Using {} (account default). The current context, prod,", rancher.host());
    assert_has(&run(person, "clusters").success().stderr, &using);
}

#[test]
fn an_alias_needs_no_new_login_and_status_shows_it() {
    let scene = Scene::new().logged_in();
    let Scene { person, rancher, .. } = &scene;
    let (host, attempts) = (rancher.host(), rancher.login_attempts());
    assert_has(&run(person, &format!("login {host} --alias work")).success().stderr, "Saved work");
    assert_has(&fs::read_to_string(config_path(person)).unwrap(), "ca-fingerprint");
    assert_has(&run(person, "status").success().stdout, &format!("{host} (work)"));
    run(person, "login --alias corp").success();
    assert_eq!(scene.status()["logins"][0]["alias"], "corp");
    assert_eq!(rancher.login_attempts(), attempts);
    // With the alias that it already has, the command renews the login, which needs a terminal.
    run(person, &format!("login {host} --alias corp")).failure();
}
