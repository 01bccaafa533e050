//! Exporting an OIDC context.

use kubecred_testbed::{PATIENCE, Pki, TlsServer};
use serde_json::json;

use super::Setting;
use crate::support::distinct;

#[test]
fn an_export_is_refreshed_with_the_one_login() {
    let Some(setting) = Setting::logged_in(75) else { return };
    let pki = Pki::generate();
    let cluster = TlsServer::start(&pki, |_| axum::Router::new().fallback(|| async { "{}" }));
    let config = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": cluster.url(), "certificate-authority": pki.ca_file()}}],
        "users": [{"name": "u", "user": {"exec": {"command": "kubecred-exec", "args": setting.flags}}}],
    });
    setting.person.write_kubeconfig(&config.to_string());
    let script = r#"cd "$KUBECRED_EXPORT_DIR"; first=$(cat token)
        while [ "$(cat token)" = "$first" ]; do sleep 0.2; done; echo "$first"; cat token"#;
    let export = setting.person.spawn("kubecred", &["export", "--", "sh", "-c", script]);
    let ended = export.wait_for(PATIENCE).success();
    let tokens: Vec<_> = ended.stdout.lines().map(str::to_owned).collect();
    assert_eq!((distinct(&tokens), ended.stderr.as_str()), (2, ""));
    assert!(tokens.iter().all(|token| token.split('.').count() == 3));
    setting.assert_one_login_and_no_reuse();
}
