use kubecred_testbed::rancher::conformance;
use serde_json::{Value, json};

fn exchange(case: &str, path: &str, bearer: Option<&str>, response: &Value) -> Value {
    let request = json!({"method": "GET", "path": path, "bearer": bearer, "body": null});
    json!({"case": case, "request": request, "response": response})
}

fn json_response(status: u16, body: &Value) -> Value {
    json!({"status": status, "contentType": "application/json", "body": body})
}

fn report(exchanges: &[Value]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines: Vec<_> = exchanges.iter().map(Value::to_string).collect();
    std::fs::write(&file, lines.join("\n")).unwrap();
    conformance::replay(file.path()).unwrap().to_string()
}

#[test]
fn a_replay_reports_what_differs() {
    let refusal = |case, body| exchange(case, "/v3/tokens", None, &json_response(401, &body));
    let message = "Unauthorized 401: must authenticate";
    let same = refusal("same", json!({"type": "error", "status": "401", "message": message}));
    let other = refusal("other", json!({"status": 401, "message": message}));
    assert_eq!(
        report(&[same, other]),
        "2 of 2 exchanges compared, 1 agree\n\
         differs: other: .body.status: recorded 401, the double gave \"401\"\n\
         differs: other: .body.type: recorded nothing, the double gave \"error\"\n"
    );
}

#[test]
fn a_replay_of_2_15_names_what_it_leaves_out_and_looks_inside_lists() {
    let version = json!({"Version": "v2.15.0", "GitCommit": "f00", "RancherPrime": "false"});
    let version = json!({"status": 200, "contentType": null, "body": version});
    let ok =
        |case, path, body| exchange(case, path, Some("token-aaaaa"), &json_response(200, &body));
    let report = report(&[
        exchange("version", "/rancherversion", None, &version),
        ok("activity", "/apis/ext.cattle.io/v1/useractivities/token-aaaaa", json!({})),
        ok("clusters", "/v3/clusters", json!({"data": [{"type": "cluster", "name": "wrong"}]})),
    ]);
    assert!(report.starts_with("2 of 3 exchanges compared, 1 agree\nleft out: activity: "));
    let difference = r#"clusters: .body.data[0].name: recorded "wrong", the double gave "prod""#;
    assert!(report.contains(difference), "{report}");
}
