//! The tokens that filters leave alone, because revoking them would do lasting harm.

use kubecred_testbed::Generation;
use kubecred_testbed::rancher::ApiKey;
use serde_json::json;

use super::site::{DAY_MS, with_site};
use crate::support::{assert_has, person};

const OWNER_KIND: &str = "objectset.rio.cattle.io/owner-gvk";

#[test]
fn an_ext_token_whose_life_would_be_cut_is_disabled_only_by_name() {
    with_site(Generation::V2_15, |site| {
        let old = site.plant_ext("token-old", "u-ann", 400);
        let young = site.key(&site.ann, ApiKey { ext: true, ..ApiKey::default() });
        site.key(&site.ann, ApiKey::default());
        let plan = site.admin("revoke --never-expiring --disable --yes").success().stdout;
        assert_has(&plan, "2 tokens whose life Rancher would cut");
        assert_has(&plan, "1 disabled, 0 failed, 2 spared.");
        for id in [&old, &young] {
            let spec = &site.object(id).unwrap()["spec"];
            assert_eq!(json!([spec["enabled"], spec["ttl"]]), json!([true, -1]));
        }

        let plan = site.admin(&format!("revoke {old} {young} --disable --yes")).success().stdout;
        assert_has(&plan, &format!("{young} to 90d from its creation. That cannot be undone."));
        assert_has(&plan, &format!("{old} to 90d from its creation. It is older than that"));
        assert_eq!(site.object(&old).unwrap()["spec"]["ttl"], 90 * DAY_MS);

        let plan = site.admin("revoke --user ann --enable --yes").success().stdout;
        assert_has(&plan, &format!("1 token that expired, and would not work again ({old})"));
        assert_has(&plan, "2 enabled, 0 failed, 1 spared.");
        let named = site.admin(&format!("revoke {old} --enable --yes")).failure();
        assert_has(&named.stdout, "0 enabled, 1 failed");
        assert_has(&named.stderr, "will not work again: it has expired");
    });
}

#[test]
fn tokens_that_an_object_owns_are_spared_by_revoke_audit_and_prune() {
    with_site(Generation::V2_15, |site| {
        let kubeconfig = ApiKey { kind: Some("kubeconfig"), ..ApiKey::default() };
        let harvester = site.key(&site.ann, kubeconfig);
        site.rancher.annotate_token(&harvester, OWNER_KIND, "/v1, Kind=Secret");
        let owned = site.key(&site.ann, ApiKey::default());
        site.rancher.set_token_owner(&owned, "Cluster", "prod");
        site.plant("u-scaler", "u-bob", 1, &json!({"kind": "autoscaler", "ttl": 365 * DAY_MS}));
        let ext = site.key(&site.ann, ApiKey { ext: true, ..ApiKey::default() });
        site.rancher.annotate_token(&ext["ext/".len()..], OWNER_KIND, "/v1, Kind=Secret");

        let audit = site.admin("audit -o json").json();
        for finding in audit["findings"].as_array().unwrap() {
            assert_eq!(finding["users"], json!([]), "{finding}");
        }
        assert_has(&audit["notes"].to_string(), "name an owning object");
        for (filter, spared) in
            [("--never-expiring", "3 tokens"), ("--outlives-maximum", "1 token")]
        {
            let plan = site.admin(&format!("revoke {filter} --yes")).success().stdout;
            assert_has(&plan, &format!("{spared} that Rancher itself uses"));
        }
        let (ann, ordinary) = (person(), site.key(&site.ann, ApiKey::default()));
        ann.login(&site.rancher, &site.ann);
        ann.kubecred(&["tokens", "prune", "--all", "--unused-for=0s", "--yes"]).success();
        assert!(!site.has(&ordinary));
        assert!([&harvester, &owned, &ext, "u-scaler"].iter().all(|id| site.has(id)));

        // A user can write an ext token's annotations, so they do not prevent a cut-off.
        let plan = site.admin("revoke --user ann --yes").success().stdout;
        assert_has(&plan, &format!("Warning: {ext} names an object that needs it."));
        assert_eq!([&harvester, &owned, &ext].map(|id| site.has(id)), [true, true, false]);
    });
}
