//! `admin revoke` of whole logins.

use std::time::Duration;

use kubecred_testbed::kubectl_proxy::KubectlProxy;
use kubecred_testbed::rancher::{ApiKey, Fault, Switch};
use kubecred_testbed::{Generation, PATIENCE, Terminal, wait_until};
use serde_json::json;

use super::site::{V3_PATH, lease_of, set_of, with_site};
use crate::support::{CLUSTER, assert_has, person};

#[test]
fn cutting_off_a_machine_stops_its_kubectl_within_half_a_minute() {
    with_site(Generation::V2_12, |site| {
        let laptop = person();
        laptop.login(&site.rancher, &site.ann);
        laptop.kubecred(&["kubeconfig", "sync"]).success();
        let Some(running_client) = KubectlProxy::start(&laptop, "prod") else { return };
        let kubectl = || laptop.kubectl(&["--context=prod", "get", "--raw=/version"]);
        kubectl().success();
        let other_key = site.key(&site.ann, ApiKey::default());
        let leases = site.admin("tokens --user ann --kind kubecred-lease -o json").success().json();
        let machine = leases[0]["machine"].as_str().unwrap();

        let outcome = site.admin(&format!("revoke --user ann --machine {machine} --yes")).success();
        assert_has(&outcome.stdout, "ann also has 1 working token with no machine");
        assert_has(&outcome.stdout, "Only deactivating the user stops a hostile client.");
        assert!(kubectl().code != 0 && !running_client.works());
        wait_until("the login to end", Duration::from_secs(30), || {
            kubectl().failure().stderr.contains("kubecred login")
        });
        assert!(!running_client.works());
        assert_eq!(site.listed("--user ann"), set_of([&other_key]));
    });
}

#[test]
fn a_login_with_no_lease_is_found_by_its_kind_and_cut_off_by_its_machine() {
    for generation in [Generation::V2_8, Generation::V2_15] {
        with_site(generation, |site| {
            site.rancher.kubeconfig(&site.ann, CLUSTER);
            let download = site.listed("--user ann");
            let [idle, renewed] = [person(), person()];
            idle.login(&site.rancher, &site.ann);
            // This login replaces another, and its daemon keeps running.
            renewed.login(&site.rancher, &site.bob);
            renewed.login(&site.rancher, &site.bob);
            wait_until("one token for each login", PATIENCE, || {
                site.listed("--user ann").len() == 2 && site.listed("--user bob").len() == 1
            });
            idle.kubecred(&["daemon", "stop"]).success();
            assert_eq!(site.listed("--kind kubeconfig"), download);
            let logins = site.admin("tokens --kind kubecred-login -o json").success().json();
            assert_eq!(logins.as_array().unwrap().len(), 3, "with the administrator's");

            let machine = logins[0]["machine"].as_str().unwrap();
            for (user, laptop) in [("ann", &idle), ("bob", &renewed)] {
                site.admin(&format!("revoke --user {user} --machine {machine} --yes")).success();
                let call = laptop.plugin(&["token", "--server", &site.rancher.host()]);
                assert_has(&call.failure().stderr, "kubecred login");
            }
            assert_eq!(site.listed("--user ann"), download);
            assert_eq!(site.listed("--user bob").len(), 0);
        });
    }
}

#[test]
fn a_description_never_leads_to_another_users_token() {
    with_site(Generation::V2_12, |site| {
        let described =
            |user, description: &str| site.key(user, ApiKey { description, ..ApiKey::default() });
        let [anns_key, bobs_key] = [&site.ann, &site.bob].map(|user| described(user, ""));
        let anns_lease = described(&site.ann, &lease_of("laptop", &anns_key, "c1"));
        let renamed = described(&site.ann, &lease_of("laptop.local", &anns_key, "c1"));
        let desktop = described(&site.ann, &lease_of("desktop", &anns_key, "c2"));
        let pointing_at_bob = described(&site.ann, &lease_of("laptop", &bobs_key, "c3"));
        let bobs_copy = described(&site.bob, &lease_of("laptop", &anns_key, "c1"));

        assert_eq!(site.listed(&format!("--login {bobs_key}")), set_of([&bobs_key]));
        let anns_login = set_of([&anns_key, &anns_lease, &renamed, &desktop]);
        assert_eq!(site.listed(&format!("--login {anns_key}")), anns_login);
        assert_eq!(site.listed("--user bob --machine laptop"), set_of([&bobs_copy]));
        assert!(!site.listed("--machine laptop").contains(&bobs_key));

        site.admin("revoke --user ann --machine laptop --yes").success();
        assert!(!site.has(&pointing_at_bob));
        assert_eq!(site.listed("--never-expiring"), set_of([&desktop, &bobs_key, &bobs_copy]));
        // With the first token gone, nothing shows whose claim is true.
        let outcome = site.admin(&format!("revoke --login {anns_key} --yes")).failure();
        assert_has(&outcome.stderr, "add --user");
    });
}

#[test]
fn naming_a_logins_first_token_warns_that_the_login_ends() {
    with_site(Generation::V2_12, |site| {
        let described =
            |user, description: &str| site.key(user, ApiKey { description, ..ApiKey::default() });
        let [first, unrelated] = [(); 2].map(|()| described(&site.ann, ""));
        let lease = described(&site.ann, &lease_of("laptop", &first, "c1"));
        described(&site.bob, &lease_of("laptop", &unrelated, "c2"));
        for name in [&unrelated, &lease] {
            let plan = site.admin(&format!("revoke {name} --dry-run")).success().stdout;
            assert!(!plan.contains("This ends"), "{plan}");
        }
        let plan = site.admin(&format!("revoke {first} --dry-run")).success().stdout;
        assert_has(&plan, "Plan: delete 1 token");
        assert_has(&plan, "This ends 1 kubecred login.");

        site.rancher.switch_on(Switch::ExtUnavailable);
        let outcome = site.admin(&format!("revoke {unrelated} --yes")).success();
        assert_has(&outcome.stdout, "Cannot tell whether this ends a login");
        assert!(!site.has(&unrelated));
    });
}

#[test]
fn successors_are_taken_and_a_failed_run_can_be_repeated() {
    with_site(Generation::V2_12, |site| {
        let first = site.key(&site.ann, ApiKey::default());
        let description = lease_of("laptop", &first, "c1");
        // A finalizer keeps a deleted token listed.
        let fields = json!({"description": description, "finalizers": ["example.com/hold"]});
        site.plant("token-lease", "u-ann", 0, &fields);

        site.rancher.inject(Fault::BadGateway.on(&format!("DELETE {V3_PATH}/{first}")));
        let failed = site.admin("revoke --user ann --machine laptop --yes").failure();
        assert_has(&failed.stdout, "0 deleted, 2 failed");
        site.rancher.clear_faults();

        let arguments = ["admin", "revoke", "--user=ann", "--machine=laptop"];
        let mut terminal = Terminal::start(site.person.on_terminal("kubecred", &arguments));
        terminal.expect("Delete them?");
        let description =
            format!("kubecred login on renamed, first login {first}, request 1, chain c1");
        let successor =
            site.key(&site.ann, ApiKey { description: &description, ..ApiKey::default() });
        let unrelated = site.key(&site.ann, ApiKey::default());
        terminal.send_line("y");
        terminal.expect("1 token appeared meanwhile.");
        terminal.expect("3 deleted, 0 failed, 0 spared.");
        terminal.wait_success();
        assert_eq!([&first, &successor, &unrelated].map(|id| site.has(id)), [false, false, true]);
    });
}

#[test]
fn each_login_that_ends_is_counted_once() {
    with_site(Generation::V2_12, |site| {
        let described =
            |description: &str| site.key(&site.ann, ApiKey { description, ..ApiKey::default() });
        let [shared, replaced] = [(); 2].map(|()| described(""));
        for (machine, chain) in [("laptop", "c1"), ("laptop", "c1"), ("desktop", "c2")] {
            described(&lease_of(machine, &shared, chain));
        }
        described(&format!(
            "kubecred login on server, first login {replaced}, request 1, chain c3"
        ));
        let plan = |words: &str| site.admin(&format!("revoke {words} --dry-run")).success().stdout;
        for words in [&shared, "--user ann --machine laptop"] {
            let plan = plan(words);
            assert_has(&plan, "This ends 2 kubecred logins.");
            assert_has(&plan, &format!("2 logins share {shared}: on desktop, laptop."));
        }
        assert_has(&plan("--machine server"), "This ends 1 kubecred login.");
        assert!(!plan(&replaced).contains("This ends"));
    });
}
