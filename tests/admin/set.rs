//! `admin set`, and the settings that only the newest servers have.

use std::time::Duration;

use kubecred_testbed::rancher::settings::{
    DEFAULT_TTL, KUBECONFIG_MAX_TTL, KUBECONFIG_TTL, ListBehavior, MAX_TTL, SESSION_IDLE_TTL,
    SESSION_TTL,
};
use kubecred_testbed::rancher::{ApiKey, Switch, crds};
use kubecred_testbed::{Generation, Terminal};
use serde_json::json;

use super::site::{Site, with_site};
use crate::jobs::{job, key_job, password_job};
use crate::support::{Scene, assert_has};

fn stored(site: &Site<'_>, name: &str) -> String {
    let (_, setting) = site.lab.request("GET", &format!("{}/{name}", crds::SETTINGS), None);
    setting["value"].as_str().unwrap().to_owned()
}

fn patch(site: &Site<'_>, name: &str, change: &serde_json::Value) {
    assert_eq!(
        site.lab.request("PATCH", &format!("{}/{name}", crds::SETTINGS), Some(change)).0,
        200
    );
}

#[test]
fn a_change_is_explained_confirmed_and_takes_effect() {
    with_site(Generation::V2_12, |site| {
        let start = |value| {
            let arguments = ["admin", "set", KUBECONFIG_TTL, value];
            let mut terminal = Terminal::start(site.person.on_terminal("kubecred", &arguments));
            terminal.expect("Change it?");
            terminal
        };
        assert_has(&site.admin(&format!("set {KUBECONFIG_TTL} 8h")).failure().stderr, "--yes");
        for (answer, value) in [("n", ""), ("y", "480")] {
            let mut terminal = start("8h");
            for text in
                ["old: 43200 (30d)", "new: 480 (8h)", "will expire after 8h", "Existing tokens"]
            {
                assert_has(&terminal.transcript(), text);
            }
            terminal.send_line(answer);
            terminal.wait_success();
            assert_eq!(stored(site, KUBECONFIG_TTL), value);
        }
        assert_has(&site.person.kubecred(&["settings"]).success().stdout, "lasts at most 8h");

        let mut terminal = start("4h");
        patch(site, KUBECONFIG_TTL, &json!({"value": "60"}));
        terminal.send_line("y");
        terminal.expect("somebody else changed");
        assert_eq!(stored(site, KUBECONFIG_TTL), "60");

        let host = site.rancher.host();
        let report = site.admin(&format!("set {MAX_TTL} 7d {host} --yes -o json")).success().json();
        assert_eq!(
            json!([report["old"], report["new"], report["changed"]]),
            json!(["129600", "10080", true])
        );
        assert_has(&site.admin(&format!("set {host} {MAX_TTL} 10080")).success().stdout, "already");
    });
}

#[test]
fn a_lower_maximum_says_whose_keys_it_will_hit() {
    with_site(Generation::V2_12, |site| {
        let days = |days: u64| Some(Duration::from_hours(24 * days));
        site.rancher.set_setting(KUBECONFIG_TTL, 60);
        site.key(&site.ann, ApiKey { ttl: days(7), ..ApiKey::default() });
        site.key(&site.ann, ApiKey { kind: Some("agent"), ..ApiKey::default() });
        let bobs = [(false, days(8)), (true, None)]
            .map(|(ext, ttl)| site.key(&site.bob, ApiKey { ext, ttl, ..ApiKey::default() }));
        let plan = |value: &str| site.admin(&format!("set {MAX_TTL} {value} --dry-run")).success();

        let text = plan("7d").stdout;
        assert_has(&text, "This hits 2 API keys");
        assert_has(&text, "every 7d: bob (2).");
        let command = text.split("To list them: kubecred admin tokens").nth(1).unwrap();
        assert_eq!(site.listed(command.lines().next().unwrap()), bobs.into());
        let bob = json!({"name": "bob", "id": "u-bob", "count": 2});
        assert_eq!(plan("7d -o json").json()["affected_users"], json!([bob]));
        assert!(!plan("100d").stdout.contains("This hits"));

        site.rancher.switch_on(Switch::ExtUnavailable);
        assert_has(&plan("7d").stdout, "Cannot tell whose API keys this will hit");
    });
}

#[test]
fn under_a_short_maximum_a_jobs_key_ends_and_a_jobs_password_keeps_working() {
    let (mut by_key, by_password) = (job(), password_job());
    for scene in [&by_key, &by_password] {
        scene.rancher.set_setting(KUBECONFIG_TTL, 8 * 60);
        scene.rancher.set_setting(MAX_TTL, 7 * 24 * 60);
    }
    let longest = ApiKey { ttl: Some(Duration::from_hours(7 * 24)), ..ApiKey::default() };
    let key = by_key.rancher.create_key(&by_key.ann, &longest);
    by_key.person.set_env("KUBECRED_RANCHER_TOKEN", &key.bearer);
    let run = |scene: &Scene| scene.person.kubecred(&["run", "--cluster=prod", "--", "true"]);
    for scene in [&by_key, &by_password] {
        run(scene).success();
        scene.rancher.advance_clock(Duration::from_hours(8 * 24));
    }
    assert_has(&run(&by_key).failure().stderr, "refused API key");
    run(&by_password).success();
    assert!(by_password.rancher.tokens().is_empty());
}

#[test]
fn forbidden_and_fixed_values_are_refused() {
    with_site(Generation::V2_12, |site| {
        let refuses = |name: &str, value: &str, cause: &str| {
            assert_has(&site.admin(&format!("set {name} {value} --yes")).failure().stderr, cause);
        };
        refuses(SESSION_IDLE_TTL, "17h", &format!("would be above {SESSION_TTL} (16h)"));
        refuses(KUBECONFIG_TTL, "91d", &format!("would be above {MAX_TTL}"));
        refuses(KUBECONFIG_TTL, "0", "(no limit) would be above");
        refuses(MAX_TTL, "7d", &format!("{KUBECONFIG_TTL} 7d`"));
        refuses(KUBECONFIG_TTL, "30s", "whole minutes");
        refuses("server-url", "x", "not a token setting");
        refuses(DEFAULT_TTL, "1h", "does not have");
        patch(site, SESSION_TTL, &json!({"source": "env"}));
        refuses(SESSION_TTL, "20h", "CATTLE_AUTH_USER_SESSION_TTL_MINUTES");
        for name in [SESSION_IDLE_TTL, SESSION_TTL, KUBECONFIG_TTL, MAX_TTL] {
            assert_eq!(stored(site, name), "");
        }

        site.rancher.set_setting(DEFAULT_TTL, 60);
        site.rancher.set_setting(KUBECONFIG_MAX_TTL, 50_000);
        refuses(KUBECONFIG_TTL, "40d", &format!("would be above {KUBECONFIG_MAX_TTL}"));
        refuses(DEFAULT_TTL, "91d", &format!("would be above {MAX_TTL}"));
        site.admin(&format!("set {MAX_TTL} 7d --yes")).success();
        site.admin(&format!("set {DEFAULT_TTL} 2h --yes")).success();
        assert_eq!(stored(site, DEFAULT_TTL), "120");
    });
}

#[test]
fn the_session_settings_follow_ranchers_webhook() {
    with_site(Generation::V2_15, |site| {
        let set = |name: &str, value: &str| site.admin(&format!("set {name} {value} --yes"));
        let is_contradictory =
            || site.admin("audit -o json").json()["findings"].to_string().contains("contradictory");
        assert_has(&set(SESSION_IDLE_TTL, "0").failure().stderr, "does not accept 0");
        set(SESSION_TTL, "8h").success();
        assert!(stored(site, SESSION_TTL) == "480" && !is_contradictory());

        set(SESSION_IDLE_TTL, "4h").success();
        assert_has(&set(SESSION_TTL, "2h").success().stdout, &format!("{SESSION_IDLE_TTL} 2h"));
        set(SESSION_TTL, "0").success();
        assert_has(&set(SESSION_IDLE_TTL, "1h").failure().stderr, "no idle time while");
        assert_has(&set(SESSION_IDLE_TTL, "0").failure().stderr, "does not accept 0");

        for (name, value, too_long) in [
            ("delete-inactive-user-after", "336h0m0s", "15d"),
            ("disable-inactive-user-after", "24h", "25h"),
        ] {
            let path = format!("{}/{name}", crds::SETTINGS);
            site.lab.request("DELETE", &path, None);
            site.lab
                .create(crds::SETTINGS, &crds::object("Setting", name, json!({"value": value})));
            assert_has(&set(SESSION_TTL, too_long).failure().stderr, &format!("above {name}"));
        }
        assert!(stored(site, SESSION_TTL) == "0" && !is_contradictory());
        set(SESSION_TTL, "24h").success();
    });
}

#[test]
fn a_value_that_is_not_minutes_is_never_called_no_limit() {
    with_site(Generation::V2_12, |site| {
        // The double, like Rancher, makes no token under such a maximum.
        site.admin("tokens").success();
        patch(site, MAX_TTL, &json!({"value": "90d"}));
        let audit = site.admin("audit").failure().stdout;
        assert_has(&audit, &format!("SERIOUS  {MAX_TTL} is `90d`, which is not a number"));
        assert!(!audit.contains("no limit"), "{audit}");
        let settings = site.person.kubecred(&["settings"]).success().stdout;
        assert_has(&settings, "not a number of minutes");
        let refusal = site.admin("revoke --outlives-maximum --yes").failure().stderr;
        assert_has(&refusal, &format!("{MAX_TTL} 90d`"));
        site.admin(&format!("set {MAX_TTL} 90d --yes")).success();
        assert_eq!(stored(site, MAX_TTL), "129600");
    });
}

#[test]
fn hashing_is_turned_on_with_a_warning_and_never_off() {
    with_site(Generation::V2_12, |site| {
        site.key(&site.ann, ApiKey::default());
        let is_hashed =
            || site.admin("tokens --user ann -o json").success().json()[0]["hashed"] == true;
        let warning = site.admin("set token-hashing true --dry-run").success().stdout;
        assert_has(&warning, "cannot be undone");
        for text in [warning, site.admin("audit").stdout] {
            assert_has(&text, "hashing breaks new logins with the `issuer` flow");
        }
        assert!(!is_hashed());
        site.admin("set token-hashing on --yes").success();
        assert!(is_hashed());
        assert_has(
            &site.admin("set token-hashing false --yes").failure().stderr,
            "cannot be turned off",
        );
    });
}

#[test]
fn the_newest_settings_are_shown_and_limit_leases() {
    for name in [DEFAULT_TTL, KUBECONFIG_MAX_TTL] {
        let scene = Scene::new().logged_in();
        scene.rancher.set_setting(name, 7);
        let token = scene.rancher.token(&scene.token(&[])).unwrap();
        assert_eq!(token.ttl, Some(Duration::from_mins(7)), "{name}");
        let text = scene.person.kubecred(&["settings"]).success().stdout;
        assert_has(text.lines().find(|line| line.starts_with(name)).unwrap(), "at most 7m");
    }
    // A job uses the limit that its login read.
    for scene in [password_job(), key_job().0] {
        scene.rancher.set_setting(DEFAULT_TTL, 7);
        let token = scene.arguments(&[]).join(" ");
        let script = format!("kubecred {token} >/dev/null && kubecred tokens list -o json");
        let tokens = scene.person.kubecred(&["run", "--", "sh", "-c", &script]).success().json();
        let lease =
            tokens.as_array().unwrap().iter().find(|it| it["kind"] == "kubecred-lease").unwrap();
        let time = |field: &str| lease[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert_eq!(time("expires_at").duration_since(time("created_at")).as_mins(), 7);
    }
}

#[test]
fn leases_obey_the_limits_whatever_the_server_does_with_the_list_of_settings() {
    let refusals = [400, 403, 404, 405, 422].map(ListBehavior::Refuses);
    let others = [ListBehavior::IgnoresFilter, ListBehavior::MatchesNothing, ListBehavior::Pages];
    for behavior in refusals.into_iter().chain(others) {
        let scene = Scene::new();
        scene.rancher.set_settings_list(behavior);
        scene.rancher.set_setting(DEFAULT_TTL, 7);
        let scene = scene.logged_in();
        let token = scene.rancher.token(&scene.token(&[])).unwrap();
        assert_eq!(token.ttl, Some(Duration::from_mins(7)), "{behavior:?}");
    }
}
