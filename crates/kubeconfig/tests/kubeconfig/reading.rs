use std::fmt::Write;
use std::fs::File;
use std::path::Path;

use kubecred_kubeconfig::{Error, Kubeconfig, MAX_FILE_BYTES, PemSource};

use crate::Scratch;

fn parse(text: &str) -> Result<Kubeconfig, Error> {
    Kubeconfig::parse(text, Path::new("/kube/config"))
}

#[test]
fn every_field_is_read_and_no_secret_is_shown() {
    let config = parse(
        "clusters:
- name: no
  cluster:
    server: https://example.test
    certificate-authority: certs/ca.pem
    insecure-skip-tls-verify: yes
    tls-server-name: api
    proxy-url: http://me:s3cret@proxy.example.test
    extensions: [{name: ours, extension: {id: 7}}]
users:
- name: 1e3
  user:
    token: s3cret
    password: s3cret
    tokenFile: /run/token
    client-certificate: ./me.pem
    client-key-data: czNjcmV0
    auth-provider: {name: oidc}
    as: admin
    as-groups: [ops]
    as-user-extra: {reason: [audit]}
    exec:
      command: bin/plugin
      args: [s3cret]
      env: [{name: KEY, value: s3cret}]
      apiVersion: client.authentication.k8s.io/v1
      interactiveMode: Never
      provideClusterInfo: true
- {name: bare, user: {exec: {command: plugin, args: null, env: null}}}
contexts:
- {name: 007, context: {cluster: no, user: 1e3, namespace: 12}}
",
    )
    .unwrap();
    let resolved = config.resolve(Some("007")).unwrap();
    let (cluster, user) = (resolved.cluster, resolved.user.unwrap());
    assert_eq!(resolved.context.namespace.as_deref(), Some("12"));
    assert_eq!(cluster.certificate_authority, Some(PemSource::File("/kube/certs/ca.pem".into())));
    assert!(cluster.insecure_skip_tls_verify && cluster.proxy_url.is_some());
    assert_eq!(cluster.tls_server_name.as_deref(), Some("api"));
    assert_eq!(cluster.extensions["ours"]["id"], 7);
    assert_eq!(user.token_file.as_deref(), Some(Path::new("/run/token")));
    assert_eq!(user.client_certificate, Some(PemSource::File("/kube/me.pem".into())));
    assert_eq!(user.client_key.as_ref().unwrap().load().unwrap(), b"s3cret");
    assert_eq!(user.auth_provider.as_deref(), Some("oidc"));
    assert_eq!(user.impersonation.user.as_deref(), Some("admin"));
    assert_eq!(user.impersonation.groups, ["ops"]);
    assert_eq!(user.impersonation.extra["reason"], ["audit"]);
    let exec = user.exec.as_ref().unwrap();
    assert_eq!(exec.command, Path::new("/kube/bin/plugin"));
    assert_eq!((exec.env[0].0.as_str(), exec.env[0].1.expose()), ("KEY", "s3cret"));
    assert_eq!(exec.interactive_mode.as_deref(), Some("Never"));
    assert!(exec.provide_cluster_info);
    assert_eq!(config.users["bare"].exec.as_ref().unwrap().command, Path::new("plugin"));
    assert!(!format!("{config:?}").contains("s3cret"));
}

#[test]
fn errors_name_the_cause_and_no_secret() {
    for (text, expected) in [
        (
            "users:\n- name: a\n  user:\n    token: s3cret: x\n",
            "line 4: mapping values are not allowed",
        ),
        ("kind: Config\ntoken: \"s3cret\n", "line 2"),
        ("kind: Config\ntoken: *s3cret\n", "line 2"),
        ("kind: Config\nusers: [s3cret\n", "unclosed bracket"),
        ("s3cret", "not a kubeconfig"),
        ("kind: Secret", "not a kubeconfig"),
        ("users: s3cret", "`users` must be a list"),
        ("users: [s3cret]", "entry 1 of `users`"),
        ("users: [{name: a}, {name: a}]", "two users are named \"a\""),
        ("users: [{name: a, user: s3cret}]", "in user \"a\", `user` must be"),
        ("users: [{name: a, user: {token: [s3cret]}}]", "`token` must be text"),
        ("users: [{name: a, user: {client-key-data: s3cret!}}]", "must be base64"),
    ] {
        let error = parse(text).unwrap_err();
        let message = error.to_string();
        assert!(message.contains("/kube/config") && message.contains(expected), "{message}");
        assert!(!format!("{message}{error:?}").contains("s3cret"), "{message}");
    }
}

#[test]
fn resolving_says_what_is_missing() {
    let config = parse(
        "clusters: [{name: c, cluster: {server: s}}, {name: blank}]
contexts:
- {name: anonymous, context: {cluster: c}}
- {name: a, context: {cluster: gone}}
- {name: b, context: {cluster: c, user: gone}}
- {name: c, context: {cluster: blank}}",
    )
    .unwrap();
    assert!(config.resolve(Some("anonymous")).unwrap().user.is_none());
    for (context, expected) in [
        (None, "no current context is set in /kube/config"),
        (Some("z"), "no context \"z\""),
        (Some("a"), "the cluster \"gone\""),
        (Some("b"), "the user \"gone\""),
        (Some("c"), "has no `server`"),
    ] {
        let message = config.resolve(context).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let scratch = Scratch::new(b"name: \xff");
    assert!(matches!(Kubeconfig::load(&scratch.files), Err(Error::Encoding { .. })));
    File::create(&scratch.path).unwrap().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
    assert!(matches!(Kubeconfig::load(&scratch.files), Err(Error::TooLarge { .. })));

    let deep = format!("x: {}{}", "[".repeat(100), "]".repeat(100));
    assert!(parse(&deep).unwrap_err().to_string().contains("nested"));
    let mut repeated = format!("a0: &a0 {}\n", "x".repeat(100_000));
    for level in 1..40 {
        writeln!(repeated, "a{level}: &a{level} [*a{0}, *a{0}]", level - 1).unwrap();
    }
    assert!(parse(&repeated).unwrap_err().to_string().contains("too many values"));
}
