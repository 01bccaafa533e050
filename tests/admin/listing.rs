//! `admin tokens`, and the ways to reach the cluster `local`.

use std::time::Duration;

use kubecred_testbed::Generation;
use kubecred_testbed::rancher::{ApiKey, Cluster, Provider, crds};
use serde_json::json;

use super::site::{DAY_MS, days_ago, lease_of, set_of, with_site};
use crate::support::{CLUSTER, assert_has, person};

#[test]
fn every_users_tokens_are_listed_filtered_and_counted() {
    with_site(Generation::V2_14, |site| {
        let ttl = Some(Duration::from_hours(1));
        let first =
            site.key(&site.ann, ApiKey { kind: Some("kubeconfig"), ttl, ..ApiKey::default() });
        let description = &lease_of("laptop", &first, "c1");
        let lease = site.key(
            &site.ann,
            ApiKey { description, cluster: Some(CLUSTER), ttl, ..ApiKey::default() },
        );
        let ext = site.key(&site.bob, ApiKey { ext: true, ..ApiKey::default() });
        site.plant("token-old", "u-bob", 100, &json!({"ttl": DAY_MS, "lastUsedAt": days_ago(99)}));
        site.plant("token-long", "u-gone", 2, &json!({"ttl": 365 * DAY_MS}));

        for (filters, expected) in [
            ("--user ann", set_of([&first, &lease])),
            ("--user u-bob", set_of([&ext, "token-old"])),
            ("--user u-gone", set_of(["token-long"])),
            ("--kind api-key,session", set_of([&ext, "token-old", "token-long"])),
            ("--cluster prod", set_of([&lease])),
            (&format!("--cluster {CLUSTER}"), set_of([&lease])),
            ("--machine LAPTOP", set_of([&first, &lease])),
            (&format!("--login {first}"), set_of([&first, &lease])),
            ("--never-expiring", set_of([&ext])),
            ("--lasts-over 1d --kind api-key", set_of([&ext, "token-long"])),
            ("--not-kubecred", set_of([&ext, "token-old", "token-long"])),
            ("--expired", set_of(["token-old"])),
            ("--unused-for 30d", set_of(["token-old"])),
            ("--outlives-maximum", set_of(["token-long"])),
            ("--inactive-user", set_of(["token-long"])),
            ("--user ann --expired", set_of([])),
        ] {
            assert_eq!(site.listed(filters), expected, "{filters}");
        }
        let table = site.admin(&format!("tokens {}", site.rancher.host())).success().stdout;
        let row = table.lines().find(|line| line.starts_with(&lease)).unwrap();
        for cell in ["ann", "kubecred-token", "prod (c-m-abc123)", "in 59m", "laptop", &first] {
            assert_has(row, cell);
        }
        let counts = |by: &str| {
            let groups =
                site.admin(&format!("tokens --user ann --by {by} -o json")).success().json();
            groups
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!([it["name"], it["count"]]))
                .collect::<Vec<_>>()
        };
        assert_eq!(counts("user"), [json!(["ann", 2])]);
        assert_eq!(counts("machine"), [json!(["laptop", 2])]);
        assert_eq!(counts("kind"), [json!(["kubeconfig", 1]), json!(["kubecred-lease", 1])]);
        assert_has(
            &site.admin("tokens --by user -o csv").success().stdout,
            "\nbob,u-bob,2,1,1,,1,\n",
        );

        assert_has(&site.admin("tokens --machine lapto").failure().stderr, "--by machine");
        assert_has(&site.admin("tokens --user anne").failure().stderr, "no user named anne");
        assert_has(&site.admin("tokens --cluster prd").failure().stderr, "no cluster named prd");
        site.rancher.add_user_with("Ann", "a-long-password", Provider::OpenLdap);
        assert_has(&site.admin("tokens --user ann").failure().stderr, "Ann (u-annx), ann (u-ann)");
    });
}

#[test]
fn counting_by_user_shows_who_has_moved() {
    with_site(Generation::V2_12, |site| {
        let lease = |origin: &str, chain| {
            let description = format!("kubecred lease on {origin}, chain {chain}");
            json!({"description": description, "ttl": 5 * DAY_MS})
        };
        let used = |days| json!({"kind": "kubeconfig", "lastUsedAt": days_ago(days)});
        for (name, user, age, fields) in [
            ("token-a", "u-ann", 1, lease("laptop, first login token-key, version 0.10.0", "c1")),
            ("token-b", "u-ann", 2, lease("laptop, first login token-key, version 0.9.0", "c1")),
            ("token-c", "u-ann", 1, lease("desktop, first login token-x", "c2")),
            ("token-expired", "u-ann", 9, lease("sold, first login token-y", "c3")),
            ("token-key", "u-ann", 3, json!({"lastUsedAt": days_ago(0)})),
            ("token-job", "u-ci", 0, lease("runner, first login token-z, job gitlab:4711", "c4")),
            ("kubeconfig-a", "u-bob", 9, used(5)),
            ("kubeconfig-b", "u-bob", 9, used(3)),
            ("token-off", "u-bob", 9, json!({"enabled": false, "lastUsedAt": days_ago(1)})),
        ] {
            site.plant(name, user, age, &fields);
        }
        let groups = site.admin("tokens --by user -o json").success().json();
        let [ann, bob] = [&groups[0], &groups[1]];
        let machines =
            json!([{"name": "desktop", "version": null}, {"name": "laptop", "version": "0.10.0"}]);
        assert_eq!(json!([ann["machines"], ann["other_tokens"]]), json!([machines, 0]));
        assert_eq!(json!([bob["machines"], bob["other_tokens"]]), json!([[], 2]));
        assert_eq!(bob["other_last_used_at"], site.object("kubeconfig-b").unwrap()["lastUsedAt"]);
        let table = site.admin("tokens --by user").success().stdout;
        assert_has(&table, "desktop, laptop (0.10.0)");
        assert_has(&table, &format!("({})", env!("CARGO_PKG_VERSION")));
        assert!(table.lines().nth(2).unwrap().ends_with(" 3d ago"), "{table}");

        assert_has(&site.admin("tokens --user u-ci").success().stdout, "job gitlab:4711");
        assert_eq!(site.admin("tokens --user u-ci -o json").json()[0]["job"], "gitlab:4711");
    });
}

#[test]
fn other_peoples_text_stays_text() {
    with_site(Generation::V2_12, |site| {
        let name = "=cmd|'/c calc'!A1\u{1b}[2J\u{9b}2J\u{202e}";
        let description = "@SUM(1),\"x\"\r\n\u{1b}]0;title\u{7}";
        site.lab.create(crds::USERS, &crds::object("User", "u-eve", json!({"displayName": name})));
        site.plant("token-a", "u-eve", 0, &json!({"description": description}));
        site.plant("token-b", "u-eve", 0, &json!({"description": lease_of(name, name, "c")}));
        for command in [
            "tokens",
            "tokens -o json",
            "tokens -o csv",
            "tokens --by machine",
            "tokens --by user",
            "tokens --by user -o csv",
            "audit",
            "audit -o json",
            "revoke --user u-eve --dry-run",
            "revoke --user u-eve --dry-run -o json",
        ] {
            let outcome = site.admin(command);
            let text = outcome.stdout + &outcome.stderr;
            assert_has(&text, "=cmd");
            let is_control = |it: char| it.is_control() && it != '\n' || it == '\u{202e}';
            assert!(!text.contains(is_control), "{command}: {text:?}");
        }
        let json = site.admin("tokens --user u-eve -o json").success().json();
        assert_eq!(
            (&json[0]["owner"], &json[0]["description"]),
            (&json!(name), &json!(description))
        );
        let csv = site.admin("tokens --user u-eve -o csv").success().stdout;
        let lines: Vec<_> = csv.lines().collect();
        assert_eq!(lines.len(), 3);
        assert!(lines[1].starts_with("token-a,'=cmd"), "{csv}");
        assert_has(lines[1], r#","'@SUM(1),""x""\r\n"#);
        let mut columns: Vec<_> = lines[0].split(',').collect();
        columns.sort_unstable();
        let mut fields: Vec<_> = json[0].as_object().unwrap().keys().collect();
        fields.sort_unstable();
        assert_eq!(columns, fields);
    });
}

#[test]
fn a_context_works_while_rancher_is_down_and_needs_no_daemon() {
    with_site(Generation::V2_12, |site| {
        let key = site.key(&site.ann, ApiKey::default());
        site.rancher.stop();
        assert_has(&site.admin("tokens").failure().stderr, "--context");
        let newcomer = person();
        let context =
            format!("--context lab --kubeconfig {}", site.lab.admin_kubeconfig().display());
        let run = |command: &str| site.admin_as(&newcomer, &format!("{command} {context}"));
        assert_has(&run("tokens").success().stdout, &key);
        assert_has(
            &run("audit").failure().stdout,
            &format!("admin revoke {context} --never-expiring"),
        );
        run("set auth-token-max-ttl-minutes 60d --yes").success();
        run(&format!("revoke {key} --yes")).success();
        assert!(!site.has(&key) && newcomer.daemon_pid().is_none());
    });
}

#[test]
fn a_login_with_a_key_for_only_the_local_cluster_is_enough() {
    with_site(Generation::V2_12, |site| {
        let (user, mut job) = (site.rancher.add_user("scheduler"), person());
        site.lab.grant_cluster_admin(&user.id);
        let key =
            site.rancher.create_key(&user, &ApiKey { cluster: Some("local"), ..ApiKey::default() });
        job.set_env("KUBECRED_RANCHER_SERVER", site.rancher.host());
        job.set_env("KUBECRED_RANCHER_CACERTS", site.rancher.ca_file());
        job.set_env("KUBECRED_RANCHER_TOKEN", &key.bearer);
        let outcome = site.admin_as(&job, "revoke --never-expiring --yes").success();
        assert_has(&outcome.stdout, &format!("of the login that this command uses ({})", key.name));
    });
}

#[test]
fn a_name_that_matches_nothing_or_several_things_is_an_error() {
    with_site(Generation::V2_12, |site| {
        let first = site.key(&site.ann, ApiKey::default());
        let description = &lease_of("laptop", &first, "c1");
        let lease = site
            .key(&site.ann, ApiKey { description, cluster: Some(CLUSTER), ..ApiKey::default() });
        site.rancher.add_cluster(Cluster::new("c-m-other", "prod"));
        for (filters, cause) in [
            ("--machine lapto", "no token names the machine lapto"),
            ("--user bob --machine laptop", "no token of bob names the machine laptop"),
            ("--login token-typo", "no token belongs to the login token-typo"),
            ("--machine lapto --expired", "no token names the machine lapto"),
            ("--cluster prod", "prod (c-m-abc123), prod (c-m-other)"),
        ] {
            for command in ["tokens", "revoke --yes", "revoke --dry-run"] {
                assert_has(&site.admin(&format!("{command} {filters}")).failure().stderr, cause);
            }
        }
        for filters in ["--user bob", "--user ann --cluster c-m-other"] {
            let outcome = site.admin(&format!("revoke {filters} --yes")).failure();
            assert_has(&outcome.stderr, "no token matches");
        }
        // A scheduled report or clean-up succeeds when no token meets its condition.
        for filters in ["--expired", "--user ann --expired", "--kind session"] {
            let list = site.admin(&format!("tokens {filters}")).success();
            assert_has(&list.stdout, "No token matches.");
            let plan = site.admin(&format!("revoke {filters} --yes")).success();
            assert_has(&plan.stdout, "There is no token to delete");
        }
        assert_eq!(site.listed(&format!("--cluster {CLUSTER}")), set_of([&lease]));
    });
}

#[test]
fn a_saml_user_is_found_by_login_name() {
    with_site(Generation::V2_12, |site| {
        for (id, principal) in [("u-sam", "keycloak_user://sam"), ("u-pat", "okta_user://00u1a2b")]
        {
            let user = json!({"displayName": "A Person", "principalIds": [principal]});
            site.lab.create(crds::USERS, &crds::object("User", id, user));
        }
        let logged_in_as = |name| json!({"userPrincipal": {"loginName": name}});
        site.plant("token-sam", "u-sam", 0, &json!({}));
        site.plant("token-pat", "u-pat", 0, &logged_in_as("pat@example.com"));
        site.plant("token-pat2", "u-pat", 0, &json!({}));
        assert_eq!(site.listed("--user sam"), set_of(["token-sam"]));
        assert_eq!(site.listed("--user Pat@example.com"), set_of(["token-pat", "token-pat2"]));
        site.plant("token-pat3", "u-pat", 0, &logged_in_as("ann"));
        assert_has(&site.admin("tokens --user ann").failure().stderr, "several users");
    });
}
