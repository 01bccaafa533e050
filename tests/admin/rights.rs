//! The rights that the manual lists, under a real API server's RBAC.

use kubecred_testbed::Generation;
use kubecred_testbed::rancher::crds::{self, EXT_GROUP, MANAGEMENT_GROUP};
use kubecred_testbed::rancher::{ApiKey, settings};
use serde_json::{Value, json};

use super::site::with_site;
use crate::support::assert_has;

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// What Rancher asks of anyone who reaches `local` through it.
fn access_to_local() -> Value {
    let mut rule = rule(MANAGEMENT_GROUP, &["clusters"], &["get"]);
    rule["resourceNames"] = json!(["local"]);
    rule
}

/// The rights to list tokens and users, with `verbs` on tokens of both APIs.
fn token_rules(verbs: &[&str], verbs_on_everything: &[&str]) -> Vec<Value> {
    vec![
        access_to_local(),
        rule(MANAGEMENT_GROUP, &["users"], &["list"]),
        rule(MANAGEMENT_GROUP, &["tokens"], verbs),
        rule(EXT_GROUP, &["tokens"], verbs),
        rule("", &["*"], verbs_on_everything),
    ]
}

#[test]
fn the_documented_rights_are_enough() {
    with_site(Generation::V2_15, |site| {
        let ttl = Some(std::time::Duration::from_hours(1));
        let keys = |user| {
            [false, true].map(|ext| site.key(user, ApiKey { ext, ttl, ..ApiKey::default() }))
        };
        let (anns, bobs) = (keys(&site.ann), keys(&site.bob));
        let with_rules = |name, rules: &[Value]| site.person_with_rules(name, &json!(rules));
        let list_settings = rule(MANAGEMENT_GROUP, &["settings"], &["list"]);

        let mut rules = token_rules(&["list"], &["list"]);
        let listing = site.admin_as(&with_rules("lister", &rules), "tokens").success().stdout;
        for key in &anns {
            assert_has(&listing, key);
        }

        rules.extend([list_settings.clone(), rule(MANAGEMENT_GROUP, &["features"], &["get"])]);
        let audit = site.admin_as(&with_rules("auditor", &rules), "audit -o json").json();
        assert_eq!(audit["complete"], true);

        let mut rules = token_rules(&["list", "patch"], &["list", "update"]);
        rules.push(list_settings);
        let outcome =
            site.admin_as(&with_rules("disabler", &rules), "revoke --user ann --disable --yes");
        assert_has(&outcome.success().stdout, "2 disabled, 0 failed");

        let verbs = ["list", "get", "delete"];
        let deleter = with_rules("deleter", &token_rules(&verbs, &verbs));
        site.admin_as(&deleter, "revoke --user ann --yes").success();
        site.admin_as(&deleter, &format!("revoke {} --yes", bobs.join(" "))).success();
        assert!(!anns.iter().chain(&bobs).any(|key| site.has(key)));

        let rules = [access_to_local(), rule(MANAGEMENT_GROUP, &["settings"], &["list", "patch"])];
        let command = format!("set {} 60d --yes", settings::MAX_TTL);
        site.admin_as(&with_rules("setter", &rules), &command).success();
    });
}

#[test]
fn hashing_is_turned_on_with_either_update_or_patch() {
    // Rancher's role `features-manage` has `update`.
    for verb in ["update", "patch"] {
        with_site(Generation::V2_15, |site| {
            let rules =
                json!([access_to_local(), rule(MANAGEMENT_GROUP, &["features"], &["get", verb])]);
            let person = site.person_with_rules(&format!("features-{verb}"), &rules);
            site.admin_as(&person, "set token-hashing true --yes").success();
            let path = format!("{}/token-hashing", crds::FEATURES);
            assert_eq!(site.lab.request("GET", &path, None).1["spec"]["value"], true);
        });
    }
}

#[test]
fn missing_rights_are_named_by_resource_and_verb() {
    with_site(Generation::V2_12, |site| {
        let key = site.key(&site.ann, ApiKey::default());
        site.key(&site.ann, ApiKey { ext: true, ..ApiKey::default() });
        let reading = |resources: &[&str]| {
            [MANAGEMENT_GROUP, EXT_GROUP].map(|group| rule(group, resources, &["get", "list"]))
        };
        let everything = ["users", "tokens", "settings", "features"];
        let with_access = |name, rules: [Value; 2]| {
            site.person_with_rules(name, &json!([access_to_local(), rules[0], rules[1]]))
        };
        let clerk = with_access("clerk", reading(&["users"]));
        let reader = with_access("reader", reading(&everything));
        let outsider = site.person_with_rules("outsider", &json!(reading(&everything)));
        for (person, command, missing) in [
            (&outsider, "tokens", "`get` on clusters.management.cattle.io"),
            (&clerk, "tokens", "`list` on tokens.management.cattle.io"),
            (&clerk, "audit", "`list` on settings.management.cattle.io"),
            (&reader, &format!("revoke {key} --yes"), "`delete` on tokens.management.cattle.io"),
            (
                &reader,
                &format!("revoke {key} --disable --yes"),
                "`patch` on tokens.management.cattle.io",
            ),
            (&reader, "set token-hashing true --yes", "`update` on features.management.cattle.io"),
            (&reader, "tokens", "cannot list other users' tokens.ext.cattle.io"),
        ] {
            let error = site.admin_as(person, command).failure().stderr;
            assert_has(&error, missing);
            assert!(!error.contains("may be down"), "{error}");
        }
        assert_has(&site.admin_as(&reader, "tokens").stdout, &key);
    });
}

#[test]
fn an_ext_token_that_rancher_hides_is_not_called_revoked() {
    with_site(Generation::V2_15, |site| {
        let ttl = Some(std::time::Duration::from_hours(1));
        let ext = site.key(&site.ann, ApiKey { ext: true, ttl, ..ApiKey::default() });
        let mut rules = token_rules(&["list", "get", "delete", "patch"], &["list"]);
        rules.push(rule(MANAGEMENT_GROUP, &["settings"], &["list"]));
        let person = site.person_with_rules("half-admin", &json!(rules));
        for (command, result, verb) in [
            ("--user ann", "0 deleted, 1 failed", "delete"),
            ("--user ann --disable", "0 disabled, 1 failed", "update"),
            (&ext, "There is no token to delete", "get"),
        ] {
            let outcome = site.admin_as(&person, &format!("revoke {command} --yes")).failure();
            assert_has(&outcome.stdout, result);
            assert_has(&outcome.stderr, &format!("`{verb}` on the resource `*`"));
        }
        assert_eq!(site.object(&ext).unwrap()["spec"]["enabled"], true);
    });
}
