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

#[test]
fn saves_at_the_same_time_all_reach_the_file_behind_a_link() {
    let Scene { person, rancher, .. } = &Scene::new().logged_in();
    let others = [Scene::new(), Scene::new()];
    for other in &others {
        person.login(&other.rancher, &other.ann);
    }
    let hosts = [rancher.host(), others[0].rancher.host(), others[1].rancher.host()];
    // The link's target does not exist yet, as in a new checkout of dotfiles.
    let target = person.home().join("dotfiles/kubecred.toml");
    fs::create_dir_all(config_path(person).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(&target, config_path(person)).unwrap();
    let start = |(index, host): (usize, &String)| {
        let file = format!("--kubeconfig=~/config-{index}");
        person.spawn("kubecred", &["kubeconfig", "sync", host, "--save", &file])
    };
    let saves: Vec<_> = hosts.iter().enumerate().map(start).collect();
    for save in saves {
        assert_has(&save.wait().success().stderr, "Saved the choices");
    }
    for host in &hosts {
        assert_has(&fs::read_to_string(&target).unwrap(), host);
    }
    assert!(config_path(person).is_symlink());

    fs::write(config_path(person).with_added_extension("lock"), "").unwrap();
    let refused = run(person, &format!("kubeconfig sync {} --cluster prod --save", hosts[0]));
    assert_has(&refused.failure().stderr, "config.toml.lock");
}

#[test]
fn a_comment_in_another_encoding_is_named_by_its_line() {
    let person = &person();
    write_config(person, "");
    fs::write(config_path(person), b"# Ours\n# Z\xfcrich\n").unwrap();
    assert_has(&run(person, "settings work").failure().stderr, "not text at line 2");
}

#[test]
fn a_variables_path_may_start_with_a_tilde_and_end_with_a_slash() {
    let mut person = person();
    person.write("state/config/config.toml", "mistake");
    person.write("policy.toml", "\nmistake");
    person.set_env("KUBECRED_HOME", "~/state/");
    let said = run(&person, "settings work").failure().stderr;
    assert_has(&said, &format!("{}/state/config/config.toml, line 1", person.home().display()));
    person.set_env("KUBECRED_POLICY", "~/policy.toml");
    assert_has(&run(&person, "daemon start").failure().stderr, "/policy.toml, line 2");
    assert!(!person.home().join("~").exists());
}

/// The script runs in a mount namespace of its own, with the files mounted as `docker -v` does.
#[test]
#[cfg(target_os = "linux")]
fn files_that_are_mounted_by_themselves_are_edited_in_place() {
    let Some(flags) = crate::support::unshare_flags("m") else { return };
    let Scene { person, .. } = &Scene::new().logged_in();
    write_config(person, "");
    person.write_kubeconfig("");
    let config = person.write("host/config.toml", "# Ours\n");
    let kubeconfig = person.write("host/kubeconfig", "# Mine\n");
    let sync_with = |mounts: &str| {
        let script = format!("set -e; {mounts}; kubecred kubeconfig sync --save");
        let (inner_config, inner_kubeconfig) = (config_path(person), person.kubeconfig());
        let files = [inner_config.to_str().unwrap(), inner_kubeconfig.to_str().unwrap()];
        person.run("unshare", &[&flags, "sh", "-c", &script, "sh", files[0], files[1]])
    };

    let read_only = sync_with(r#"mount --bind -o ro host/kubeconfig "$2""#);
    assert_has(&read_only.failure().stderr, "is read-only");
    // The file fills its disk, so it cannot grow.
    let full = sync_with(
        r#"mkdir disk; mount -t tmpfs -o size=4k none disk
        printf '#%4000s\n' '' >disk/file; cp disk/file before; mount --bind disk/file "$2"
        trap 'cp disk/file after' EXIT"#,
    );
    assert_has(&full.failure().stderr, "No space left on device");
    let read = |name| fs::read(person.home().join(name)).unwrap();
    assert!(read("before") == read("after"));

    sync_with(r#"mount --bind host/config.toml "$1"; mount --bind host/kubeconfig "$2""#).success();
    assert!(fs::read_to_string(config).unwrap().starts_with("# Ours\n\n[servers."));
    let text = fs::read_to_string(&kubeconfig).unwrap();
    assert!(text.starts_with("# Mine\n"), "{text}");
    assert!(Kubeconfig::parse(&text, &kubeconfig).unwrap().contexts.contains_key("prod"));
    assert!(!person.kubeconfig().with_added_extension("kubecred-backup").exists());
}
