//! The system-wide `config.toml`, which lies under the person's own.

use super::*;

/// Gives the person a system file that has the server, its CA and `more`. Returns its path.
fn ship(scene: &mut Scene, more: &str) -> PathBuf {
    let (host, fingerprint) = (scene.rancher.host(), scene.rancher.pki().ca_fingerprint());
    let text = format!("[servers.'{host}']\nca-fingerprint = '{fingerprint}'\n{more}\n");
    let path = scene.person.write("etc/config.toml", text);
    scene.person.set_env("KUBECRED_SYSTEM_CONFIG", &path);
    path
}

fn type_password(terminal: &mut Terminal, user: &User) {
    answer(terminal, "Username", &user.name);
    answer(terminal, "Password", &user.password);
}

#[test]
fn on_a_new_laptop_login_alone_gives_contexts() {
    for (more, context) in [("", "prod"), ("alias = 'eu'\nname = '{alias}-{cluster}'", "eu-prod")] {
        let mut scene = Scene::new();
        let path = ship(&mut scene, more);
        let mut terminal = on_terminal(&scene.person, "login");
        type_password(&mut terminal, &scene.ann);
        terminal.wait_success();
        assert_has(&terminal.transcript(), &format!("the only server in {}", path.display()));
        assert_eq!(contexts(&scene.person), [context]);
        assert!(!config_path(&scene.person).exists());
    }
}

#[test]
fn with_several_servers_login_asks_which() {
    let mut scene = Scene::new();
    ship(&mut scene, "[servers.'zone.invalid']\nalias = 'zone'");
    assert_has(&run(&scene.person, "login").failure().stderr, "no server was named; you have");
    let mut terminal = on_terminal(&scene.person, "login");
    answer(&mut terminal, "zone.invalid (zone)", "1");
    type_password(&mut terminal, &scene.ann);
    terminal.wait_success();
    assert_eq!(contexts(&scene.person), ["prod"]);
}

#[test]
fn saved_choices_neither_change_nor_copy_the_systems_file() {
    let mut scene = Scene::new();
    for n in 1..=13 {
        scene.rancher.add_cluster(Cluster::new(&format!("c-{n}"), &format!("dev-{n}")));
    }
    let path = ship(&mut scene, "alias = 'work'\nauth-provider = 'local'");
    let shipped = fs::read_to_string(&path).unwrap();
    let own = |scene: &Scene| fs::read_to_string(config_path(&scene.person)).unwrap();
    let table = format!("[servers.\"{}\"]\n", scene.rancher.host());

    let mut terminal = on_terminal(&scene.person, "login work");
    type_password(&mut terminal, &scene.ann);
    answer(&mut terminal, "Clusters to add", "prod*");
    answer(&mut terminal, "`all` for these 1,", "all");
    terminal.wait_success();
    assert_eq!(own(&scene), format!("{table}clusters = [\"prod*\"]\n"));
    assert_eq!(fs::read_to_string(&path).unwrap(), shipped);

    // The administrator's later change reaches the person, and `--save` does not copy that either.
    ship(&mut scene, "alias = 'eu'\nauth-provider = 'local'\nname = '{alias}-{cluster}'");
    run(&scene.person, "kubeconfig sync eu --cluster dev-1 --save").success();
    assert!(contexts(&scene.person).contains(&"eu-dev-1".to_owned()));
    assert_eq!(own(&scene), format!("{table}clusters = [\"dev-1\"]\n"));
}

#[test]
fn a_mistake_or_a_wrong_fingerprint_names_the_systems_file() {
    let mut scene = Scene::new();
    let path = ship(&mut scene, "clusters = 'prod'");
    let said = run(&scene.person, "login").failure().stderr;
    assert_has(&said, &format!("{}, line 3: ", path.display()));

    let other_pki = kubecred_testbed::Pki::generate();
    let (host, other) = (scene.rancher.host(), other_pki.ca_fingerprint());
    fs::write(&path, format!("[servers.'{host}']\nca-fingerprint = '{other}'")).unwrap();
    write_config(&scene.person, &format!("[servers.'{host}']\nalias = 'mine'"));
    let outcome = scene.person.kubecred_with_stdin(&["login", "--password-stdin"], "password");
    assert_has(&outcome.failure().stderr, &format!("{} has a `ca-fingerprint`", path.display()));
}
