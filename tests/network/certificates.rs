//! Certificates that kubectl accepts, and the causes named when a connection fails.

use std::io::{Read, Write};
use std::net::TcpListener;

use kubecred_testbed::lab::Options;
use kubecred_testbed::rancher::{ApiKey, Cluster};
use kubecred_testbed::{Generation, Lab, PATIENCE, Person, Pki, Rancher, wait_until};
use serde_json::{Value, json};

use super::{has_kubectl, kubectl_whoami};
use crate::support::{CLUSTER, Scene, assert_has, person};

fn write_context(person: &Person, cluster: &Value, user: &Value) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "c", "user": user}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
    });
    person.write_kubeconfig(&config.to_string());
}

#[test]
fn a_server_certificate_may_be_in_the_ca_file_or_marked_as_a_ca_but_its_name_is_checked() {
    if !has_kubectl() {
        return;
    }
    let issued = Pki::generate().trusting_only_the_server();
    for pki in
        [issued, Pki::self_signed(false), Pki::self_signed(true), Pki::generate_marked_as_ca()]
    {
        let (person, rancher) = (person(), Rancher::start_with_pki(Generation::V2_12, pki));
        let ann = rancher.add_user("ann");
        rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
        let kubeconfig = rancher.kubeconfig(&ann, CLUSTER);
        person.write_kubeconfig(&kubeconfig);
        assert_eq!(kubectl_whoami(&person, &[]), ann.id);
        assert_has(&person.kubecred(&["whoami"]).success().stdout, &ann.id);
        person.login(&rancher, &ann);

        let renamed =
            kubeconfig.replace("    server:", "    tls-server-name: other.test\n    server:");
        person.write_kubeconfig(&renamed);
        person.kubectl(&["auth", "whoami"]).failure();
        assert_has(&person.kubecred(&["whoami"]).failure().stderr, "not valid for name");
    }
}

#[test]
fn a_server_certificate_marked_as_a_ca_needs_a_good_chain_as_with_kubectl() {
    if !has_kubectl() {
        return;
    }
    let person = person();
    // `twin` has the name of `root` and another key.
    let script = r#"set -e
        new() { openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -keyout $1.key -subj /CN=$2 -out $1.csr; }
        extensions() { printf 'basicConstraints=CA:TRUE\nsubjectAltName=IP:127.0.0.1\n%s\n' "$1" > ext; }
        root() { new $1 root; extensions; openssl x509 -req -in $1.csr -signkey $1.key -extfile ext -out $1.pem; }
        sign() { new $1 $1; extensions "$3"; openssl x509 -req -in $1.csr -CA $2.pem -CAkey $2.key \
            -set_serial 2 -extfile ext -out $1.pem; }
        root root; root twin; sign middle root
        sign good middle; cat middle.pem >> good.pem
        sign forged twin
        sign client root extendedKeyUsage=clientAuth
        sign server root extendedKeyUsage=serverAuth"#;
    person.run("sh", &["-c", script]).success();
    let read = |name: &str| std::fs::read_to_string(person.home().join(name)).unwrap();
    for (name, trusted, refusal) in [
        ("good", "root.pem", None),
        ("forged", "root.pem", Some("unknown authority")),
        ("client", "root.pem", Some("RequiredEku")),
        ("server", "server.pem", None),
        ("client", "client.pem", Some("RequiredEku")),
    ] {
        let [chain, key] = ["pem", "key"].map(|extension| read(&format!("{name}.{extension}")));
        let pki = Pki::from_pem(&read(trusted), &chain, &key);
        let rancher = Rancher::start_with_pki(Generation::V2_12, pki);
        rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
        person.write_kubeconfig(&rancher.kubeconfig(&rancher.add_user("ann"), CLUSTER));
        let (kubectl, ours) = (person.kubectl(&["auth", "whoami"]), person.kubecred(&["whoami"]));
        if let Some(refusal) = refusal {
            assert_has(&kubectl.failure().stderr, "x509");
            assert_has(&ours.failure().stderr, refusal);
        } else {
            kubectl.success();
            ours.success();
        }
    }
}

#[test]
fn an_x509_v1_client_certificate_is_accepted_with_its_own_key() {
    let person = person();
    // OpenSSL 3.2 and later make a v1 certificate only when asked.
    let script = "openssl genrsa -out key.pem 2048 && openssl genrsa -out other.pem 2048 &&
        new='openssl req -new -key key.pem -subj /CN=admin/O=system:masters' &&
        { $new -x509v1 -out v1.pem || $new | openssl x509 -req -signkey key.pem -out v1.pem; } &&
        openssl x509 -in v1.pem -noout -text";
    assert_has(&person.run("sh", &["-c", script]).success().stdout, "Version: 1 ");
    let file = |name| person.home().join(name);
    let api_server_flags = vec![format!("--client-ca-file={}", file("v1.pem").display())];
    let lab = Lab::start_with(Options { api_server_flags, ..Options::default() });
    let Some(lab) = lab.filter(|_| has_kubectl()) else { return };
    let cluster = json!({"server": lab.url(), "certificate-authority": lab.pki().ca_file()});
    let user = |key| json!({"client-certificate": file("v1.pem"), "client-key": file(key)});

    write_context(&person, &cluster, &user("key.pem"));
    assert_eq!(kubectl_whoami(&person, &[]), "admin");
    assert_has(&person.kubecred(&["whoami"]).success().stdout, "admin");
    person.kubecred(&["doctor"]).success();

    write_context(&person, &cluster, &user("other.pem"));
    person.kubectl(&["auth", "whoami"]).failure();
    assert_has(&person.kubecred(&["whoami"]).failure().stderr, "does not belong");
}

#[test]
fn a_comment_in_any_pem_file_may_be_latin_1() {
    let person = person();
    let script = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out client.pem \
        -subj /CN=admin/O=system:masters";
    person.run("sh", &["-c", script]).success();
    let file = |name| person.home().join(name);
    let api_server_flags = vec![format!("--client-ca-file={}", file("client.pem").display())];
    let lab = Lab::start_with(Options { api_server_flags, ..Options::default() });
    let Some(lab) = lab.filter(|_| has_kubectl()) else { return };
    let commented = |name, source| {
        let pem = [b"# Soci\xe9t\xe9\n".to_vec(), std::fs::read(source).unwrap()].concat();
        person.write(name, pem);
        file(name)
    };
    let cluster =
        json!({"server": lab.url(), "certificate-authority": commented("ca", lab.pki().ca_file())});
    let user = json!({
        "client-certificate": commented("certificate", file("client.pem")),
        "client-key": commented("key", file("key.pem")),
    });
    write_context(&person, &cluster, &user);
    assert_eq!(kubectl_whoami(&person, &[]), "admin");
    assert_has(&person.kubecred(&["whoami"]).success().stdout, "admin");
    person.kubecred(&["doctor"]).success();

    let rancher = Rancher::start(Generation::V2_15);
    let ann = rancher.add_user("ann");
    person.write("key.txt", rancher.create_key(&ann, &ApiKey::default()).bearer);
    let ca = commented("rancher-ca", rancher.pki().ca_file());
    let login = format!(
        "kubecred login {} --cacerts {} --token-stdin < key.txt",
        rancher.host(),
        ca.display()
    );
    person.run("sh", &["-c", &login]).success();
}

#[test]
fn a_refused_handshake_names_its_cause() {
    let alert = |code: u8| vec![21, 3, 3, 0, 2, 2, code];
    for (reply, cause) in [
        (alert(40), "shares no cipher"),
        (alert(70), "shares no TLS version"),
        (alert(116), "wants a client certificate"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "speaks HTTPS"),
    ] {
        let (person, listener) = (person(), TcpListener::bind("127.0.0.1:0").unwrap());
        let server = format!("https://{}", listener.local_addr().unwrap());
        write_context(
            &person,
            &json!({"server": server, "insecure-skip-tls-verify": true}),
            &json!({}),
        );
        std::thread::spawn(move || {
            let (mut client, _) = listener.accept()?;
            client.read_exact(&mut [0])?;
            client.write_all(&reply)?;
            client.read_to_end(&mut Vec::new())
        });
        assert_has(&person.kubecred(&["whoami"]).failure().stderr, cause);
    }
}

#[test]
fn a_client_certificate_that_tls_1_3_demands_after_the_handshake_is_named() {
    let (person, pki) = (person(), Pki::generate());
    let [certificate, key] =
        [pki.certificate_file(), pki.key_file()].map(|it| it.display().to_string());
    for protocol in ["h2", "http/1.1"] {
        let options = "s_server -accept 127.0.0.1:0 -tls1_3 -Verify 1 -www -alpn".split(' ');
        let options: Vec<_> =
            options.chain([protocol, "-cert", &certificate, "-key", &key]).collect();
        let server = person.spawn("openssl", &options);
        let address = || {
            let output = server.stdout_so_far();
            Some(output.split_once("ACCEPT ")?.1.split_once('\n')?.0.to_owned())
        };
        wait_until("the server to listen", PATIENCE, || address().is_some());
        let server = format!("https://{}", address().unwrap());
        let cluster = json!({"server": server, "certificate-authority": pki.ca_file()});
        write_context(&person, &cluster, &json!({}));
        assert_has(&person.kubecred(&["whoami"]).failure().stderr, "wants a client certificate");
    }
}

#[test]
fn a_proxys_refusal_names_its_cause() {
    for (status, cause) in [(407, "wants a valid user and password"), (403, "proxy refused")] {
        let (person, listener) = (person(), TcpListener::bind("127.0.0.1:0").unwrap());
        let proxy = format!("http://{}", listener.local_addr().unwrap());
        let cluster = json!({"server": "https://cluster.test", "proxy-url": proxy});
        write_context(&person, &cluster, &json!({}));
        std::thread::spawn(move || {
            let (mut client, _) = listener.accept()?;
            client.read_exact(&mut [0])?;
            client.write_all(format!("HTTP/1.1 {status} No\r\n\r\n").as_bytes())?;
            client.read_to_end(&mut Vec::new())
        });
        assert_has(&person.kubecred(&["whoami"]).failure().stderr, cause);
    }
}

#[test]
fn too_many_open_files_is_not_blamed_on_the_network() {
    let Scene { person, rancher, ann } = &Scene::new();
    person.write_kubeconfig(&rancher.kubeconfig(ann, CLUSTER));
    let whoami = |limit| person.run("sh", &["-c", &format!("ulimit -n {limit}; kubecred whoami")]);
    let outcomes = (4..64).map(whoami).take_while(|outcome| outcome.code != 0);
    // With one file too few, the socket is what cannot be opened.
    assert_has(&outcomes.last().unwrap().stderr, "ulimit -n");
}
