//! `admin audit`.

use jiff::Timestamp;
use kubecred_testbed::rancher::{ApiKey, Switch, settings};
use kubecred_testbed::{Generation, PATIENCE, wait_until};
use serde_json::{Value, json};

use super::site::{DAY_MS, Site, days_ago, lease_of, set_of, with_site};
use crate::support::{assert_has, person};

fn findings(site: &Site<'_>) -> Vec<Value> {
    site.admin("audit -o json").json()["findings"].as_array().unwrap().clone()
}

fn finding(site: &Site<'_>, id: &str) -> Option<Value> {
    findings(site).into_iter().find(|it| it["id"] == id)
}

fn names_in(finding: &Value) -> Value {
    finding["users"].as_array().unwrap().iter().map(|user| user["name"].clone()).collect()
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
            ["must-move", "warning", 1],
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
fn whoever_used_a_token_that_is_not_kubecreds_must_move() {
    with_site(Generation::V2_8, |site| {
        let token = |kind: &str, last_used: Option<i64>| json!({"kind": kind, "ttl": 80 * DAY_MS, "lastUsedAt": last_used.map(days_ago)});
        let named_by = |id| finding(site, id).as_ref().map_or(Value::Null, names_in);
        site.plant("kubeconfig-ann", "u-ann", 60, &token("kubeconfig", None));
        site.plant("kubeconfig-bob", "u-bob", 60, &token("kubeconfig", None));
        assert_eq!(named_by("must-move"), json!(["ann", "bob"]), "the administrator uses kubecred");
        let screen = site.admin("audit").stdout;
        assert_has(&screen, "may have to move");
        assert_has(&screen, "does not record last use");

        site.plant("kubeconfig-ann", "u-ann", 60, &token("kubeconfig", Some(1)));
        site.plant("kubeconfig-bob", "u-bob", 60, &token("kubeconfig", Some(45)));
        site.plant("token-dashboard", "u-bob", 0, &token("session", Some(0)));
        let claim =
            json!({"description": lease_of("laptop", "kubeconfig-ann", "c1"), "ttl": DAY_MS});
        site.plant("token-claim", "u-bob", 0, &claim);
        assert_eq!(named_by("must-move"), json!(["ann"]));

        site.plant("token-script", "u-bob", 9, &token("", Some(2)));
        assert_eq!(named_by("must-move"), json!(["ann", "bob"]));
        assert_eq!(named_by("downloaded-kubeconfigs"), json!(["ann"]));
        site.admin("set kubeconfig-generate-token false --yes").success();
        assert_eq!(named_by("must-move"), json!(["ann", "bob"]));
        assert_eq!(named_by("downloaded-kubeconfigs"), Value::Null);

        site.plant("token-lease", "u-ann", 0, &claim);
        assert_eq!(named_by("must-move"), json!(["bob"]));
        assert_eq!(site.listed("--not-kubecred"), set_of(["kubeconfig-bob", "token-script"]));
        site.admin("revoke token-script --disable --yes").success();
        assert_eq!(named_by("must-move"), Value::Null);
    });
}

#[test]
fn a_lease_that_lasts_over_a_day_is_a_finding() {
    with_site(Generation::V2_12, |site| {
        let ann = person();
        ann.login(&site.rancher, &site.ann);
        let server = format!("--server={}", site.rancher.host());
        let lease = |ttl| ann.kubecred(&["token", &server, "--ttl", ttl]).success().token();
        let day_long = lease("24h");
        assert_eq!(finding(site, "long-lease"), None);
        let longer = lease("25h");
        let found = finding(site, "long-lease").unwrap();
        assert_eq!(found["users"], json!([{"name": "ann", "id": "u-ann", "count": 1}]));
        let command = found["command"].as_str().unwrap().strip_prefix("kubecred admin ").unwrap();
        assert_has(&site.admin(&format!("{command} --yes")).success().stdout, "1 deleted");
        assert_eq!([day_long, longer].map(|it| site.rancher.token(&it).is_some()), [true, false]);
    });
}

#[test]
fn the_json_records_what_was_audited_and_passes_no_check_that_it_could_not_make() {
    with_site(Generation::V2_12, |site| {
        let with_result = |audit: &Value, result: &str| -> Value {
            let checks = audit["checks"].as_array().unwrap().iter();
            checks.filter(|it| it["result"] == result).map(|it| it["id"].clone()).collect()
        };
        site.admin("set auth-token-max-ttl-minutes 60d --yes").success();
        let started = Timestamp::now().as_second();
        let audit = site.admin("audit --context lab -o json").json();
        let time = |field: &str| audit[field].as_str().unwrap().parse::<Timestamp>().unwrap();
        assert!((started..=Timestamp::now().as_second()).contains(&time("audited_at").as_second()));
        assert_eq!(time("audited_at").duration_since(time("period_start")).as_hours(), 30 * 24);
        assert_eq!(audit["server"], site.rancher.url());
        assert_eq!(audit["server_version"], "v2.12.3");
        assert_eq!(audit["kubecred_version"], env!("CARGO_PKG_VERSION"));
        for (name, value) in [
            (settings::MAX_TTL, "86400"),
            (settings::SESSION_TTL, "960"),
            (settings::GENERATE_TOKEN, "true"),
            ("token-hashing", "false"),
        ] {
            assert_eq!(audit["settings"][name], value, "{name}");
        }
        assert_eq!(with_result(&audit, "failed"), json!(["unhashed", "downloaded-kubeconfigs"]));
        assert_eq!(with_result(&audit, "passed").as_array().unwrap().len(), 10);

        site.plant("token-silent", "u-ann", 60, &json!({"ttl": 60 * DAY_MS + DAY_MS / 2}));
        // The key may have been used before the server began to record use.
        let unknown = with_result(&site.admin("audit -o json").json(), "unknown");
        assert_eq!(unknown, json!(["must-move", "unused"]));
        site.rancher.switch_on(Switch::ExtUnavailable);
        let passed = with_result(&site.admin("audit -o json").json(), "passed");
        assert_eq!(passed, json!(["unreadable-setting", "contradictory-settings", "no-maximum"]));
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
        wait_until("the login to have one token", PATIENCE, || long_tokens() == 1);
        person.login(&site.rancher, &carol);
        wait_until("the old token's deletion", PATIENCE, || long_tokens() == 0);
    });
}
