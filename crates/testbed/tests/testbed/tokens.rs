use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Cluster, Provider, Switch, TokenInfo, settings};
use kubecred_testbed::{Generation, Rancher};
use serde_json::json;

use crate::{call, credentials, post, request, send, text};

const EXT: &str = "/apis/ext.cattle.io/v1/tokens";

#[test]
fn password_logins_work_on_the_public_apis_of_each_generation() {
    for generation in Generation::ALL {
        let rancher = Rancher::start(generation);
        let modern = generation >= Generation::V2_13;
        for provider in Provider::PASSWORD {
            let body = credentials(&rancher.add_user_with("ann", "pw", provider));
            let v3 = format!("/v3-public/{}s/{}?action=login", provider.type_name(), provider.id());
            let (status, token) = post(&rancher, &v3, "", &body);
            assert_eq!((status, token["ttl"].is_null()), (201, modern));
            assert_eq!(
                rancher.token(text(&token["token"])).unwrap().ttl.unwrap().as_secs(),
                2_592_000
            );
            let on_v1 = post(&rancher, "/v1-public/login", "", &body).0;
            assert_eq!(on_v1, if modern { 201 } else { 404 });
        }
    }
}

#[test]
fn switches_remove_what_they_name() {
    let rancher = Rancher::start(Generation::V2_15);
    let ann = rancher.add_user("ann");
    rancher.add_provider(Provider::GitHub);
    rancher.switch_on(Switch::TokenHashing);
    let key = rancher.create_key(&ann, &ApiKey::default()).bearer;
    assert_eq!(call(&rancher, "GET /v3/tokens", &format!("{key}x")).0, 401);
    for (switch, line) in [
        (Switch::NoV3Public, "GET /v3-public/authProviders"),
        (Switch::NoV3Tokens, "GET /v3/tokens"),
        (Switch::NoExtTokens, "GET /apis/ext.cattle.io/v1/tokens"),
    ] {
        assert_eq!(call(&rancher, line, &key).0, 200);
        rancher.switch_on(switch);
        assert_eq!(call(&rancher, line, &key).0, 404);
    }
    rancher.switch_on(Switch::HideLocalProvider);
    assert_eq!(post(&rancher, "/v1-public/login", "", &credentials(&ann)).0, 404);
    let listed = call(&rancher, "GET /v1-public/authproviders", "").1;
    let [only] = &listed["data"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!([&only["id"], &only["type"]], ["github", "githubProvider"]);
}

#[test]
fn a_token_expires_by_the_servers_clock() {
    let rancher = Rancher::start(Generation::V2_14);
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default()).bearer;
    rancher.set_setting(settings::MAX_TTL, 60);
    let (_, made) = post(&rancher, "/v3/tokens", &key, &json!({"ttl": 7_200_000}));
    assert_eq!((&made["ttl"], text(&made["expiresAt"])), (&json!(3_600_000), ""));
    let lease = text(&made["token"]);
    assert!(rancher.remaining_life(lease) > Duration::from_mins(55));

    rancher.advance_clock(Duration::from_hours(1));
    assert_eq!(rancher.remaining_life(lease), Duration::ZERO);
    let refused = request(&rancher, "GET /v3/tokens").bearer_auth(lease).send().unwrap();
    assert_eq!(refused.status(), 401);
    assert_eq!(refused.headers()["x-api-cattle-auth"], "false");
    let date = jiff::fmt::rfc2822::parse(refused.headers()["date"].to_str().unwrap()).unwrap();
    assert!(date.timestamp().duration_since(jiff::Timestamp::now()).as_mins() >= 55);
    let read = call(&rancher, &format!("GET /v3/tokens/{}", text(&made["id"])), &key);
    assert_eq!((read.0, &read.1["expired"]), (200, &json!(true)));
}

#[test]
fn ext_tokens_differ_by_generation() {
    for (generation, has_bearer, scoped, on_v3) in [
        (Generation::V2_12, false, false, 401),
        (Generation::V2_13, true, true, 401),
        (Generation::V2_15, true, true, 201),
    ] {
        let rancher = Rancher::start(generation);
        rancher.add_cluster(Cluster::new("c-1", "prod"));
        let key = ApiKey { ext: true, ..ApiKey::default() };
        let key = rancher.create_key(&rancher.add_user("ann"), &key).bearer;
        assert_eq!(post(&rancher, "/v3/tokens", &key, &json!({})).0, on_v3);

        let (_, made) = post(&rancher, EXT, &key, &json!({"spec": {"clusterName": "c-1"}}));
        let name = text(&made["metadata"]["name"]);
        let bearer = format!("ext/{name}:{}", text(&made["status"]["value"]));
        assert_eq!(made["status"]["bearerToken"] == bearer, has_bearer);
        assert_eq!(rancher.token(&bearer).unwrap().cluster.is_some(), scoped);
        assert_eq!(call(&rancher, &format!("DELETE {EXT}/{name}"), &key).0, 200);
        assert_eq!(call(&rancher, &format!("GET {EXT}/{name}"), &key).1["reason"], "NotFound");
    }
}

#[test]
fn thousands_of_ext_tokens_come_in_pages() {
    let rancher = Rancher::start(Generation::V2_14);
    let ann = rancher.add_user("ann");
    let key = ApiKey { ext: true, ..ApiKey::default() };
    let keys: Vec<_> = (0..2500).map(|_| rancher.create_key(&ann, &key)).collect();
    let (mut sizes, mut next) = (Vec::new(), Some(String::new()));
    while let Some(marker) = next {
        let line = format!("GET {EXT}?limit=1000&continue={marker}");
        let page = call(&rancher, &line, &keys[0].bearer).1;
        sizes.push(page["items"].as_array().unwrap().len());
        next = page["metadata"]["continue"].as_str().map(str::to_owned);
    }
    assert_eq!(sizes, [1000, 1000, 500]);
}

#[test]
fn a_browser_needs_its_csrf_cookie_echoed() {
    let rancher = Rancher::start(Generation::V2_12);
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default()).bearer;
    let create = || {
        request(&rancher, "POST /v3/tokens")
            .header("user-agent", "MOZILLA")
            .header("cookie", format!("CSRF=abc; R_SESS={key}"))
            .json(&json!({}))
    };
    assert_eq!(send(create()).0, 422);
    assert_eq!(send(create().header("x-api-csrf", "abc")).0, 201);
}

#[test]
fn the_scope_of_an_ext_token_is_ignored_and_that_of_its_v3_token_holds() {
    let rancher = Rancher::start(Generation::V2_15);
    rancher.add_cluster(Cluster::new("c-1", "prod"));
    rancher.add_cluster(Cluster::new("c-2", "test"));
    let ext = ApiKey { ext: true, cluster: Some("c-1"), ..ApiKey::default() };
    let ext = rancher.create_key(&rancher.add_user("ann"), &ext).bearer;
    let v3 = post(&rancher, "/v3/tokens", &ext, &json!({"clusterId": "c-1"})).1;
    let elsewhere = |bearer| call(&rancher, "GET /k8s/clusters/c-2/version", bearer).0;
    assert_eq!((elsewhere(&ext), elsewhere(text(&v3["token"]))), (200, 403));
    assert_eq!(call(&rancher, &format!("DELETE /v3/tokens/{}", text(&v3["id"])), &ext).0, 204);
}

#[test]
fn a_logout_deletes_a_v3_bearer_and_only_says_so_of_an_ext_bearer() {
    let rancher = Rancher::start(Generation::V2_15);
    let ann = rancher.add_user("ann");
    for ext in [false, true] {
        let key = rancher.create_key(&ann, &ApiKey { ext, ..ApiKey::default() });
        assert_eq!(call(&rancher, "POST /v1/logout", &key.bearer).0, 200);
        assert_eq!(rancher.token(&key.name).is_some(), ext);
    }
}

#[test]
fn without_its_api_server_rancher_refuses_or_misses_good_tokens() {
    let rancher = Rancher::start(Generation::V2_15);
    let local = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default());
    let ldap = rancher.add_user_with("lee", "pw", Provider::OpenLdap);
    let ldap = rancher.create_key(&ldap, &ApiKey::default());
    let on_itself = |method, key: &TokenInfo| {
        call(&rancher, &format!("{method} /v3/tokens/{}", key.name), &key.bearer)
    };
    rancher.switch_on(Switch::ApiServerDown);
    assert_eq!(on_itself("GET", &ldap).0, 401);
    for method in ["GET", "DELETE"] {
        let (status, error) = on_itself(method, &local);
        assert!(status == 404 && !text(&error["message"]).ends_with("not found"), "{error}");
    }
    rancher.switch_on(Switch::TokenHashing);
    assert_eq!(on_itself("GET", &local).0, 401);
    rancher.switch_off(Switch::ApiServerDown);
    assert_eq!((on_itself("GET", &ldap).0, on_itself("GET", &local).0), (200, 200));
}

#[test]
fn disabling_an_old_ext_token_ends_it_for_good() {
    let rancher = Rancher::start(Generation::V2_15);
    let ann = rancher.add_user("ann");
    let caller = rancher.create_key(&ann, &ApiKey::default()).bearer;
    let old = rancher.create_key(&ann, &ApiKey { ext: true, ..ApiKey::default() }).name;
    rancher.set_setting(settings::MAX_TTL, 60);
    rancher.advance_clock(Duration::from_hours(2));
    assert!(rancher.token(&old).unwrap().live);
    for enabled in [false, true] {
        let patch = request(&rancher, &format!("PATCH {EXT}/{old}")).bearer_auth(&caller);
        assert_eq!(send(patch.json(&json!({"spec": {"enabled": enabled}}))).0, 200);
    }
    let old = rancher.token(&old).unwrap();
    assert_eq!((old.enabled, old.ttl, old.live), (true, Some(Duration::from_hours(1)), false));
}

#[test]
fn the_ext_api_can_be_down_while_v3_works() {
    let rancher = Rancher::start(Generation::V2_14);
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default()).bearer;
    let statuses =
        || [EXT, "/v3/tokens"].map(|path| call(&rancher, &format!("GET {path}"), &key).0);
    rancher.switch_on(Switch::ExtUnavailable);
    assert_eq!(statuses(), [503, 200]);
    rancher.switch_off(Switch::ExtUnavailable);
    assert_eq!(statuses(), [200, 200]);
}

#[test]
fn ten_thousand_v3_tokens_come_in_one_list() {
    let rancher = Rancher::start(Generation::V2_12);
    let ann = rancher.add_user("ann");
    let telemetry = rancher.create_telemetry_token(&ann);
    rancher.create_keys(&ann, &ApiKey::default(), 10_000);
    let (_, list) = call(&rancher, "GET /v3/tokens", &telemetry.bearer);
    assert_eq!(list["data"].as_array().unwrap().len(), 10_001);
    assert_eq!(list["data"][0]["name"], "telemetry");
}

#[test]
fn a_scoped_token_has_two_ways_to_an_unscoped_one() {
    let rancher = Rancher::start(Generation::V2_14);
    rancher.add_cluster(Cluster::new("local", "local"));
    let scoped = ApiKey { cluster: Some("local"), ..ApiKey::default() };
    let scoped = rancher.create_key(&rancher.add_user("ann"), &scoped).bearer;
    let status = |path: &str| post(&rancher, path, &scoped, &json!({})).0;
    assert_eq!(status(EXT), 401);
    assert_eq!(status("/v3/clusters/local?action=generateKubeconfig"), 200);
    assert_eq!(status(&format!("/k8s/clusters/local{EXT}")), 201);
    assert_eq!(rancher.live_tokens().iter().filter(|token| token.cluster.is_none()).count(), 2);
}
