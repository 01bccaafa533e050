//! `admin revoke`: what it spares, and how it copes with a server that fails.

use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{ApiKey, Fault, Switch, crds};
use kubecred_testbed::{Generation, PATIENCE, Terminal, wait_until};
use serde_json::json;

use super::site::{V3_PATH, days_ago, set_of, with_site};
use crate::support::{assert_has, person};

#[test]
fn a_command_that_could_take_everything_is_refused() {
    let person = person();
    for (arguments, cause) in [
        (&["--yes"][..], "no filter is given"),
        (&["rancher.test", "--disable", "--yes"], "no filter is given"),
        (&["--user", "", "--yes"], "a value is required"),
        (&["--machine=", "--yes"], "a value is required"),
        (&["token-a", "--expired", "--yes"], "not both"),
        (&["--context=local", "../users/u-a", "--yes"], "not a token's name"),
    ] {
        let outcome = person.kubecred(&[&["admin", "revoke"], arguments].concat()).failure();
        assert_has(&outcome.stderr, cause);
    }
}

#[test]
fn the_plan_is_shown_and_confirmed_and_spares_what_must_keep_working() {
    with_site(Generation::V2_12, |site| {
        let key = site.key(&site.ann, ApiKey::default());
        let agent = site.key(&site.bob, ApiKey { kind: Some("agent"), ..ApiKey::default() });
        let system = json!({"principalIds": ["system://provisioning/fleet-default/prod"]});
        site.lab.create(crds::USERS, &crds::object("User", "u-system", system));
        site.plant("u-system", "u-system", 0, &json!({}));
        // An owner's own label must not shield a token.
        let ext = site.key(&site.bob, ApiKey { ext: true, ..ApiKey::default() });
        site.rancher.sync_objects();
        let disguise =
            json!({"metadata": {"labels": {"authn.management.cattle.io/kind": "agent"}}});
        let path = format!("{}/{}", crds::EXT_TOKENS, &ext["ext/".len()..]);
        assert_eq!(site.lab.request("PATCH", &path, Some(&disguise)).0, 200);
        let (own, before) = (site.listed("--user admin"), site.listed(""));

        let every_kind = "--kind=api-key,system,kubeconfig,kubecred-login,kubecred-lease";
        let plan = site.admin(&format!("revoke {every_kind} --dry-run")).success().stdout;
        assert_has(&plan, "Plan: delete 2 tokens");
        assert_has(&plan, &format!("2 tokens that Rancher itself uses ({agent}, u-system)"));
        assert_has(&plan, "2 tokens of the login that this command uses");
        assert_has(&site.admin(&format!("revoke {every_kind}")).failure().stderr, "--yes");
        for (answer, ending) in
            [("", "Nothing was deleted."), ("y", "2 deleted, 0 failed, 4 spared.")]
        {
            assert_eq!(site.listed(""), before);
            let command = site.person.on_terminal("kubecred", &["admin", "revoke", every_kind]);
            let mut terminal = Terminal::start(command);
            assert_has(&terminal.expect("Delete them?"), &key);
            terminal.send_line(answer);
            terminal.expect(ending);
            terminal.wait_success();
            site.assert_no_secret(&terminal.transcript(), "");
        }
        assert_eq!(site.listed(""), &own | &set_of([&agent, "u-system"]));

        let bearer = site.rancher.token(&agent).unwrap().bearer;
        let named =
            site.admin(&format!("revoke {} {bearer} token-typo --yes", site.rancher.host()));
        assert_has(&named.stdout, &format!("Warning: Rancher itself uses {agent}."));
        assert_has(&named.failure().stderr, "no token named token-typo");
        assert!(!site.has(&agent));
    });
}

#[test]
fn the_commands_own_credential_goes_last_when_it_is_named() {
    with_site(Generation::V2_12, |site| {
        let lease = site.listed("--kind kubecred-lease").pop_first().unwrap();
        let names: Vec<_> = (0..20).map(|index| format!("token-{index}")).collect();
        site.plant_all(names.iter().cloned(), "u-ann", 0, &json!({}));
        let outcome =
            site.admin(&format!("revoke {lease} token-0 {} --yes", names.join(" "))).success();
        assert_has(&outcome.stdout, "21 deleted, 0 failed");
        assert!(site.rancher.requests_to("DELETE").last().unwrap().path.ends_with(&lease));
        let status = site.person.kubecred(&["status", "-o", "json"]).success().json();
        assert!(status["leases"].as_array().unwrap().iter().all(|held| held["id"] != lease));
        // The store must forget the deleted lease before the files are searched for secrets.
        site.person.kubecred(&["daemon", "stop"]).success();
    });
}

#[test]
fn disabling_can_be_undone() {
    with_site(Generation::V2_12, |site| {
        let ttl = Some(Duration::from_hours(1));
        let keys = [false, true].map(|ext| {
            site.rancher.create_key(&site.ann, &ApiKey { ext, ttl, ..ApiKey::default() })
        });
        let live = || keys.each_ref().map(|key| site.rancher.token(&key.name).unwrap().live);
        let report = site.admin("revoke --user ann --disable --yes -o json").success().json();
        assert_eq!((&report["done"], &report["tokens"][1]["state"]), (&json!(2), &json!("done")));
        assert_eq!(live(), [false, false]);
        let again = site.admin("revoke --user ann --disable --yes").success();
        assert_has(&again.stdout, "Already disabled: 2 tokens.");
        site.admin(&format!("revoke {} --enable --yes", keys[1].name)).success();
        assert_eq!(live(), [false, true]);
        site.admin("revoke --user ann --enable --yes").success();
        assert_eq!(live(), [true, true]);
    });
}

#[test]
fn unused_is_never_a_guess() {
    with_site(Generation::V2_8, |site| {
        site.plant("token-silent", "u-ann", 100, &json!({}));
        let revoke = || site.admin("revoke --unused-for 30d --yes");
        assert_has(&revoke().failure().stdout, "does not record last use");
        // After an upgrade last week, the token may still have been used two weeks ago.
        site.plant("token-recent", "u-bob", 100, &json!({"lastUsedAt": days_ago(7)}));
        assert_has(&revoke().failure().stdout, "the oldest last use on record is from");
        assert!(site.has("token-silent"));
        site.plant("token-stale", "u-bob", 100, &json!({"lastUsedAt": days_ago(40)}));
        site.plant("token-new", "u-bob", 1, &json!({}));
        revoke().success();
        assert_eq!(site.listed("--kind api-key"), set_of(["token-new", "token-recent"]));
    });
}

#[test]
fn with_the_ext_api_down_the_v3_part_is_done() {
    with_site(Generation::V2_12, |site| {
        let [v3, ext] =
            [false, true].map(|ext| site.key(&site.ann, ApiKey { ext, ..ApiKey::default() }));
        site.rancher.switch_on(Switch::ExtUnavailable);
        let outcome = site.admin("revoke --never-expiring --yes");
        assert_has(&outcome.stdout, "1 deleted, 0 failed");
        assert_has(&outcome.stderr, "cannot list tokens.ext.cattle.io");
        assert_eq!((outcome.code, site.has(&v3), site.has(&ext)), (1, false, true));
        let audit = site.admin("audit -o json");
        assert_eq!((audit.code, &audit.json()["complete"]), (1, &json!(false)));
    });
}

#[test]
fn requests_are_bounded_keep_to_retry_after_and_can_be_interrupted() {
    with_site(Generation::V2_12, |site| {
        site.plant_all((0..150).map(|index| format!("token-{index:03}")), "u-ann", 0, &json!({}));
        let deletions = format!("DELETE {V3_PATH}");
        let arguments = ["admin", "revoke", "--never-expiring", "--yes"];
        let arrived = || site.rancher.requests_to(&deletions);

        // The last 50 hang, so the number that arrive is the limit on concurrent requests.
        site.rancher.inject(Fault::Hang.on(&format!("{deletions}/token-1")));
        let mut running = site.person.spawn("kubecred", &arguments);
        wait_until("progress", PATIENCE, || running.stderr_so_far().contains("100/150"));
        wait_until("the requests", PATIENCE, || arrived().len() >= 108);
        running.signal(Signal::INT);
        let outcome = running.wait().failure();
        assert_has(&outcome.stdout, "100 deleted, 0 failed, 0 spared, 50 not reached.");
        assert_eq!(arrived().len(), 108);

        site.rancher.clear_faults();
        site.rancher.inject(Fault::BadGateway.on(&deletions));
        site.rancher.clear_requests();
        assert_has(&site.person.kubecred(&arguments).failure().stdout, "0 deleted, 50 failed");
        assert!(arrived().len() <= 16 * 4, "it gives up on a server that keeps failing");

        site.rancher.clear_faults();
        site.rancher.clear_requests();
        let pause = Duration::from_secs(3);
        site.rancher.inject(Fault::TooManyRequests(pause).on(&deletions).times(8));
        site.rancher.inject(Fault::LoseReply.on(&deletions).times(1));
        assert_has(&site.person.kubecred(&arguments).success().stdout, "50 deleted, 0 failed");
        let requests = arrived();
        assert!(requests[8].arrived - requests[0].arrived >= pause);
        assert_eq!(site.listed("--user ann"), set_of([]));
    });
}

#[test]
fn a_credential_that_ends_during_the_run_is_replaced() {
    with_site(Generation::V2_12, |site| {
        let key = site.key(&site.ann, ApiKey::default());
        let (admin, person) = (site.rancher.add_user("second-admin"), person());
        site.lab.grant_cluster_admin(&admin.id);
        let ttl = Some(Duration::from_hours(1));
        let [old, new] =
            [(); 2].map(|()| site.rancher.create_key(&admin, &ApiKey { ttl, ..ApiKey::default() }));
        let token_file = person.write("token", &old.bearer);
        let server = format!("{}/k8s/clusters/local", site.rancher.url());
        let kubeconfig = json!({
            "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority": site.rancher.ca_file()}}],
            "users": [{"name": "me", "user": {"tokenFile": token_file}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "me"}}],
        });
        person.write_kubeconfig(&kubeconfig.to_string());
        let arguments = ["admin", "revoke", "--context=local", "--never-expiring"];
        let mut terminal = Terminal::start(person.on_terminal("kubecred", &arguments));
        terminal.expect("Delete them?");
        site.rancher.delete_token(&old.name);
        person.write("token", &new.bearer);
        terminal.send_line("y");
        terminal.wait_success();
        assert!(!site.has(&key));
    });
}

#[test]
fn a_gateways_answer_confirms_nothing() {
    with_site(Generation::V2_12, |site| {
        let key = site.key(&site.ann, ApiKey::default());
        let unchanged = json!({"metadata": {"name": key}, "ttl": 0, "enabled": true});
        let no_route = json!({"kind": "Status", "message": "no route"});
        for (method, status, body, flag) in [
            ("DELETE", 200, json!({"status": "ok"}), ""),
            ("DELETE", 404, no_route.clone(), ""),
            ("PATCH", 200, json!({}), "--disable"),
            ("PATCH", 200, unchanged, "--disable"),
            ("PATCH", 404, no_route, "--disable"),
        ] {
            site.rancher.inject(Fault::Json { status, body }.on(method));
            let outcome = site.admin(&format!("revoke --user ann {flag} --yes -o json")).failure();
            let report = outcome.json();
            assert_eq!(
                json!([report["done"], report["failed"]]),
                json!([0, 1]),
                "{method} {status}"
            );
            site.rancher.clear_faults();
        }
        site.rancher.inject(Fault::Json { status: 200, body: json!({}) }.on("PATCH"));
        for change in ["auth-token-max-ttl-minutes 60d", "token-hashing true"] {
            let outcome = site.admin(&format!("set {change} --yes")).failure();
            assert_has(&outcome.stderr, "not from the Kubernetes API");
        }
    });
}
