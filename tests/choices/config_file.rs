//! `config.toml`: sharing it, editing it by hand, and what it must not affect.

use kubecred_testbed::Pki;

use super::*;

#[test]
fn a_colleagues_file_gives_the_same_contexts_for_a_password() {
    let Scene { person: first, rancher, ann } = &Scene::new();
    rancher.add_cluster(Cluster::new("c-2", "staging"));
    rancher.add_cluster(Cluster::new("local", "local"));
    rancher.add_provider(kubecred_testbed::rancher::Provider::OpenLdap);
    write_config(first, "# The platform team's servers\n");
    first.try_login(rancher, ann, &["--alias", "work", "--auth-provider", "local"]).success();
    run(first, "kubeconfig sync work --name {alias}-{cluster} --exclude local --save").success();
    let shared = fs::read_to_string(config_path(first)).unwrap();
    assert!(shared.starts_with("# The platform team's servers\n"), "{shared}");
    assert!(!shared.contains("ann") && rancher.secrets().iter().all(|it| !shared.contains(it)));

    let (colleague, bob) = (&person(), rancher.add_user("bob"));
    write_config(colleague, &shared);
    let mut terminal = on_terminal(colleague, "login work -u bob");
    answer(&mut terminal, "Password", &bob.password);
    terminal.expect("The current context is now work-prod.");
    terminal.wait_success();
    assert_eq!(contexts(colleague), ["work-prod", "work-staging"]);
    assert_eq!(kubeconfig_text(colleague), kubeconfig_text(first));
    assert_has(&run(colleague, "kubeconfig sync").success().stderr, "Already up to date with 2");
}

#[test]
fn an_alias_works_wherever_a_person_types_a_host() {
    let Scene { person, rancher, ann } = &Scene::new();
    person.try_login(rancher, ann, &["--alias", "Work"]).success();
    let _other = second_server(person);
    let token = run(person, "token --server work -o token").success().stdout;
    assert!(rancher.token(token.trim()).is_some());
    assert_has(&run(person, "token --server work delete all").success().stderr, "Dropped 1");
    for command in ["settings WORK", "tokens list --server work", "tokens prune work --dry-run"] {
        run(person, command).success();
    }
    assert_has(&run(person, "logout work").success().stderr, &rancher.host());
    assert!(rancher.live_tokens().is_empty());
    let refusal = person.try_login(rancher, ann, &["--alias", "lab"]).failure();
    assert_has(&refusal.stderr, "already the alias of");
}

#[test]
fn an_exec_entry_does_not_depend_on_the_file() {
    let scene = Scene::new();
    scene.person.try_login(&scene.rancher, &scene.ann, &["--alias", "work"]).success();
    for program in ["kubecred", "kubecred-exec"] {
        assert_has(
            &scene.person.run(program, &["token", "--server=work"]).failure().stderr,
            "work",
        );
    }
    let token = scene.token(&[]);
    write_config(&scene.person, "not TOML");
    scene.stop_daemon();
    assert_eq!(scene.token(&[]), token);
    run(&scene.person, &format!("logout {}", scene.rancher.host())).success();
}

#[test]
fn a_saved_fingerprint_that_differs_stops_the_login() {
    let Scene { person, rancher, ann } = &Scene::new().logged_in();
    let (host, other) = (rancher.host(), Pki::generate());
    write_config(
        person,
        &format!("[servers.'{host}']\nca-fingerprint = '{}'", other.ca_fingerprint()),
    );
    let attempts = rancher.login_attempts();
    let outcome = person.kubecred_with_stdin(&["login", &host, "--password-stdin"], &ann.password);
    assert_has(&outcome.failure().stderr, "config.toml has a `ca-fingerprint`");
    assert_eq!(rancher.login_attempts(), attempts);
}

#[test]
fn a_mistake_is_named_by_its_line_and_the_file_is_kept() {
    let Scene { person, rancher, ann } = &Scene::new();
    let text = "\u{feff}# Ours\r\n[servers.\"r.test\"]\r\nalais = \"work\"\r\n";
    write_config(person, text);
    let said = person.try_login(rancher, ann, &["--alias", "lab"]).failure().stderr;
    assert_has(&said, "config.toml, line 3: unknown field `alais`");
    assert_eq!(fs::read_to_string(config_path(person)).unwrap(), text);
}

#[test]
fn an_alias_does_not_count_in_a_script_that_an_exec_entry_runs() {
    let mut scene = Scene::new().logged_in();
    let host = scene.rancher.host();
    write_config(&scene.person, &format!("[servers.'{host}']\nalias = 'work'\n"));
    run(&scene.person, "token --server work -o token").success();
    let info = r#"{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","spec":{"interactive":false}}"#;
    scene.person.set_env("KUBERNETES_EXEC_INFO", info);
    assert_has(&run(&scene.person, "token --server work -o token").failure().stderr, "login work");
}
