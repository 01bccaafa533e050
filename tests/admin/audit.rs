//! `admin audit`.

use kubecred_testbed::rancher::{ApiKey, settings};
use kubecred_testbed::{Generation, PATIENCE, wait_until};
use serde_json::{Value, json};

use super::site::{DAY_MS, Site, days_ago, lease_of, with_site};
use crate::support::{assert_has, person};

fn findings(site: &Site<'_>) -> Vec<Value> {
    site.admin("audit -o json").json()["findings"].as_array().unwrap().clone()
}

#[test]
fn each_finding_has_its_count_and_a_command_that_fixes_it() {
    with_site(Generation::V2_12, |site| {
        let carol = site.rancher.add_user("carol");
        site.rancher.deactivate_user(&carol);
        site.rancher.set_setting(settings::SESSION_IDLE_TTL, 2000);
        site.key(&site.bob, ApiKey { ext: true, ..ApiKey::default() });
        site.key(&site.bob, ApiKey { kind: Some("agent"), ..ApiKey::default() });
        let ttl = 80 * DAY_MS;
        site.plant("token-eternal", "u-ann", 1, &json!({}));
        site.plant("token-long", "u-ann", 1, &json!({"ttl": 365 * DAY_MS}));
        site.plant("token-unused", "u-bob", 60, &json!({"ttl": ttl, "lastUsedAt": days_ago(50)}));
        site.plant("token-carol", "u-carol", 1, &json!({"ttl": ttl}));
        site.plant("token-orphan", "u-gone", 1, &json!({"ttl": ttl}));
        let downloaded = json!({"kind": "kubeconfig", "ttl": ttl, "lastUsedAt": days_ago(2)});
        site.plant_all(
            (0..101).map(|index| format!("kubeconfig-{index}")),
            "u-ann",
            9,
            &downloaded,
        );

        let found = findings(site);
        let summary: Vec<_> =
            found.iter().map(|it| json!([it["id"], it["severity"], it["count"]])).collect();
        let expected = json!([
            ["never-expiring", "serious", 2],
            ["unhashed", "serious", 109],
            ["outlives-maximum", "serious", 1],
            ["contradictory-settings", "serious", 1],
            ["downloaded-kubeconfigs", "warning", 1],
            ["inactive-user", "warning", 2],
            ["unused", "warning", 1],
            ["many-tokens", "warning", 1],
        ]);
        assert_eq!(json!(summary), expected);
        let screen = site.admin("audit");
        assert_has(&screen.stdout, "SERIOUS  2 tokens that will never expire: ann (1), bob (1)");
        assert!(screen.code == 1 && screen.stdout.lines().count() <= 24, "{}", screen.stdout);

        for finding in &found {
            let command =
                finding["command"].as_str().unwrap().strip_prefix("kubecred admin ").unwrap();
            site.admin(&format!("{command} --yes")).success();
        }
        assert_has(&site.admin("audit").success().stdout, "0 serious findings, 0 warnings.");
    });
}

#[test]
fn only_users_of_downloaded_kubeconfigs_must_move() {
    with_site(Generation::V2_8, |site| {
        let kubeconfig = |last_used: Option<i64>| json!({"kind": "kubeconfig", "ttl": 80 * DAY_MS, "lastUsedAt": last_used.map(days_ago)});
        let must_move = || {
            let found = findings(site).into_iter().find(|it| it["id"] == "downloaded-kubeconfigs");
            let found = found.unwrap();
            let names = found["users"].as_array().unwrap().iter().map(|user| user["name"].clone());
            (names.collect::<Value>(), found["summary"].as_str().unwrap().to_owned())
        };
        site.plant("kubeconfig-ann", "u-ann", 60, &kubeconfig(None));
        site.plant("kubeconfig-bob", "u-bob", 60, &kubeconfig(None));
        let (users, summary) = must_move();
        assert_eq!(users, json!(["ann", "bob"]), "the administrator uses kubecred");
        assert_has(&summary, "may have to move");
        assert_has(&site.admin("audit").stdout, "does not record last use");

        site.plant("kubeconfig-ann", "u-ann", 60, &kubeconfig(Some(1)));
        site.plant("kubeconfig-bob", "u-bob", 60, &kubeconfig(Some(45)));
        let claim =
            json!({"description": lease_of("laptop", "kubeconfig-ann", "c1"), "ttl": DAY_MS});
        site.plant("token-claim", "u-bob", 0, &claim);
        assert_eq!(must_move().0, json!(["ann"]));
        site.plant("token-lease", "u-ann", 0, &claim);
        assert_eq!(must_move().0, json!([]));
    });
}

#[test]
fn leases_count_as_very_many_only_past_a_thousand() {
    with_site(Generation::V2_12, |site| {
        let lease = json!({"description": lease_of("runner", "token-a", "c1"), "ttl": DAY_MS});
        for (user, count) in [("u-ann", 160), ("u-bob", 1001)] {
            site.plant_all((0..count).map(|index| format!("token-{user}{index}")), user, 0, &lease);
        }
        let found = findings(site).into_iter().find(|it| it["id"] == "many-tokens").unwrap();
        assert_eq!(found["users"], json!([{"name": "bob", "id": "u-bob", "count": 1001}]));
    });
}

#[test]
fn the_fix_for_a_contradiction_works_under_a_maximum_of_years() {
    with_site(Generation::V2_12, |site| {
        site.rancher.set_setting(settings::MAX_TTL, 2 * 365 * 24 * 60);
        site.rancher.set_setting(settings::KUBECONFIG_TTL, 0);
        let find = || findings(site).into_iter().find(|it| it["id"] == "contradictory-settings");
        let found = find().unwrap();
        let command = found["command"].as_str().unwrap().strip_prefix("kubecred admin ").unwrap();
        site.admin(&format!("{command} --yes")).success();
        assert_eq!(find(), None);
    });
}

#[test]
fn logging_in_again_removes_a_token_that_outlives_the_maximum() {
    with_site(Generation::V2_12, |site| {
        let (carol, person) = (site.rancher.add_user("carol"), person());
        person.login(&site.rancher, &carol);
        let long_tokens = || site.listed("--user carol --outlives-maximum").len();
        site.admin("set kubeconfig-default-token-ttl-minutes 8h --yes").success();
        site.admin("set auth-token-max-ttl-minutes 7d --yes").success();
        assert_eq!(long_tokens(), 1);
        person.login(&site.rancher, &carol);
        wait_until("the old token's deletion", PATIENCE, || long_tokens() == 0);
    });
}
