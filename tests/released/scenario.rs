//! Makes every kind of login, lease and failure, and runs every command that prints JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_testbed::chromium::{self, Setup};
use kubecred_testbed::oidc::{self, CLIENT_SECRET, Issuer};
use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{
    ApiKey, AtLoginPage, Cluster, Fault, Provider, User, crds, settings,
};
use kubecred_testbed::{
    Generation, Lab, Outcome, PATIENCE, Person, Port, Rancher, Running, Terminal, Tool, lab, tools,
    wait_until,
};
use serde_json::{Value, json};

use super::{call, fields};
use crate::support::{CLUSTER, files_under};

/// Stands for the home folder in everything that is recorded.
pub const HOME: &str = "/home/ann";
const HOUR: Duration = Duration::from_hours(1);

pub struct Recording {
    /// The text of `store.json`.
    pub store: String,
    /// The text of `login-ends.json`.
    pub login_ends: String,
    /// What `status -o json` printed for that store.
    pub status: Value,
    /// By name: each call's `arguments` and `variables`, and the `credential` that it printed.
    pub calls: BTreeMap<String, Value>,
    /// The files in the home folder that those calls read.
    pub files: BTreeMap<String, String>,
    /// The [`fields::list`] of every JSON output.
    pub fields: BTreeSet<String>,
}

struct Scenario<'a> {
    person: Person,
    binaries: &'a Path,
    recording: Recording,
}

/// `None` if a tool is missing.
pub fn run(binaries: &Path) -> Option<Recording> {
    tools::require(Tool::Kubectl)?;
    oidc::install();
    let issuer = Issuer::start(HOUR)?;
    let lab = Lab::start_with(lab::Options { controllers: true, ..lab::Options::default() })?;
    let (rancher, failing) = (start_rancher(), start_rancher());
    let (with_github, managed) = (start_rancher_at(Generation::V2_15), start_rancher());
    let recording = Recording {
        store: String::new(),
        login_ends: String::new(),
        status: Value::Null,
        calls: BTreeMap::new(),
        files: BTreeMap::new(),
        fields: BTreeSet::new(),
    };
    let mut scenario = Scenario { person: Person::new(binaries), binaries, recording };
    // A daemon that finds no desktop would not store the missing logins that it has reported.
    scenario.person.set_env("KUBECRED_NOTIFY", "off");
    scenario.service_accounts(&lab);
    scenario.rancher_people(&rancher);
    scenario.rancher_browser_flows(&with_github)?;
    scenario.rancher_jobs(&rancher);
    scenario.oidc_people(&issuer);
    scenario.oidc_jobs(&issuer);
    scenario.wrapped_plugins(&lab);
    scenario.listings(&rancher);
    scenario.administration(&managed, &lab);
    scenario.revoked_job_login(&failing);
    scenario.failures(&failing);
    let mut export = scenario.start_export();
    // A running export would start the daemon again, and one that has ended leaves no lease.
    export.signal(Signal::STOP);
    scenario.finish();
    export.signal(Signal::CONT);
    export.signal(Signal::TERM);
    export.wait();
    Some(scenario.recording)
}

fn start_rancher() -> Rancher {
    start_rancher_at(Generation::V2_12)
}

fn start_rancher_at(generation: Generation) -> Rancher {
    let rancher = Rancher::start(generation);
    rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
    // Otherwise `export` needs a flag that the released programs lack.
    rancher.set_setting(kubecred_testbed::rancher::settings::GENERATE_TOKEN, false);
    rancher
}

impl Scenario<'_> {
    fn service_accounts(&mut self, lab: &Lab) {
        let namespace = "/api/v1/namespaces/default";
        lab.grant_cluster_admin("system:serviceaccount:default:app");
        lab.create(&format!("{namespace}/serviceaccounts"), &json!({"metadata": {"name": "app"}}));
        let metadata =
            json!({"name": "app", "annotations": {"kubernetes.io/service-account.name": "app"}});
        let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
        lab.create(&format!("{namespace}/secrets"), &secret);
        wait_until("the Secret's token", PATIENCE, || {
            lab.request("GET", &format!("{namespace}/secrets/app"), None).1["data"]["token"]
                .is_string()
        });
        self.file("lab.json", &lab_kubeconfig(lab));

        let admin = "service-account --kubeconfig=lab.json --context=admin";
        let bound = self.lease("bound", &format!("{admin} default/app"), &[]);
        let object = "--audience=vault --bound-object-kind=Secret --bound-object-name=app";
        self.lease("bound to an object", &format!("{admin} default/app {object} --ttl=2h"), &[]);
        self.lease("Secret", &format!("{admin} --secret=default/app"), &[]);
        self.lease("self-renewing", &format!("{admin} default/app --secret=app"), &[]);
        self.file("token", bound["token"].as_str().unwrap());
        self.lease("token file", "service-account --token-file=token", &[]);
        let child = "service-account default/app --kubeconfig=lab.json --audience";
        self.lease("with a parent", &format!("{child}=child --context=app"), &[]);

        // The daemon cannot run this context's plugin, and records that as a failure.
        let status = json!({"token": lab.admin_token()});
        self.person.add_script("cloud", &format!("echo '{}'", exec_credential(&status)));
        self.kubecred(&format!("{child}=cloud --context=cloud")).success();
    }

    fn rancher_people(&mut self, rancher: &Rancher) {
        let (ann, token) = (rancher.add_user("ann"), format!("token --server={}", rancher.host()));
        self.file("rancher.pem", rancher.pki().ca_pem());
        self.log_in(rancher, &ann, "default");
        rancher.create_key(&ann, &ApiKey { kind: Some("kubeconfig"), ..ApiKey::default() });
        self.lease("unscoped", &token, &[]);
        self.lease("scoped", &format!("{token} --cluster={CLUSTER} --cacerts=rancher.pem"), &[]);

        for (account, cluster, flag) in [
            ("key", None, "--skip-verify"),
            ("rotating", None, "--cacerts=rancher.pem --rotate"),
            ("scoped-key", Some(CLUSTER), &format!("--cacerts=rancher.pem --cluster={CLUSTER}")),
        ] {
            let key = ApiKey { ttl: Some(HOUR * 240), cluster, ..ApiKey::default() };
            let login =
                format!("login {} --token-stdin --account={account} {flag}", rancher.host());
            let key = rancher.create_key(&ann, &key).bearer;
            self.person.kubecred_with_stdin(&words(&login), &key).success();
        }
        self.lease("API key", &format!("{token} --account=key --ttl=2h"), &[]);
        self.lease("rotating key", &format!("{token} --account=rotating --min-ttl=1h"), &[]);

        // A login rolls when its token is shorter than a dashboard session.
        rancher.set_setting(settings::KUBECONFIG_TTL, 600);
        self.log_in(rancher, &ann, "rolling");
        self.lease("rolling", &format!("{token} --account=rolling"), &[]);
    }

    fn rancher_browser_flows(&mut self, rancher: &Rancher) -> Option<()> {
        rancher.add_user_with("eve", "password of eve", Provider::GitHub);
        rancher.set_at_login_page(AtLoginPage::LogsIn);
        let login = format!("login {} --cacerts={}", rancher.host(), rancher.ca_file());
        let token = format!("token --server={}", rancher.host());

        chromium::install(&mut self.person, Setup::default())?;
        self.kubecred(&format!("{login} --auth-flow=window --account=window")).success();
        self.person.unset_env("DISPLAY");
        self.lease("window", &format!("{token} --account=window"), &[]);

        let port = Port::reserve();
        rancher.enable_oidc_provider();
        let client = rancher.add_oidc_client(&format!("http://localhost:{}", port.number()));
        let mut command = self.person.command("kubecred");
        command.args(words(&login)).args(["--auth-flow=issuer", "--account=issuer"]);
        command.args(["--oidc-client-id", &client.id]);
        command.env("KUBECRED_OIDC_CLIENT_SECRET", &client.secret);
        command.env("CATTLE_OAUTH_CALLBACK_PORT", port.number().to_string());
        let opened = self.person.opened_urls().len();
        let running = Running::start(&mut command);
        wait_until("the browser", PATIENCE, || self.person.opened_urls().len() > opened);
        rancher.browse_with_cookies(&self.person.opened_urls()[opened]);
        running.wait().success();
        self.lease("issuer", &format!("{token} --account=issuer"), &[]);
        self.lease("issuer, scoped", &format!("{token} --account=issuer --cluster={CLUSTER}"), &[]);
        Some(())
    }

    fn rancher_jobs(&mut self, rancher: &Rancher) {
        let (bob, host) = (rancher.add_user("bob"), rancher.host());
        let token = format!("token --server={host}");
        let key = || rancher.create_key(&bob, &ApiKey::default()).bearer;
        let server = ("KUBECRED_RANCHER_SERVER", host.as_str());
        let ca = ("KUBECRED_RANCHER_CACERTS", "rancher.pem");
        let user = ("KUBECRED_RANCHER_USERNAME", "bob");
        let password = |text| [server, ca, user, ("KUBECRED_RANCHER_PASSWORD", text)];
        self.lease("job password", &token, &password(&bob.password));
        self.lease("job key", &token, &[server, ca, ("KUBECRED_RANCHER_TOKEN", &key())]);
        let terraform = [
            ("RANCHER_URL", host.as_str()),
            ("RANCHER_CA_CERTS", rancher.pki().ca_pem()),
            ("RANCHER_TOKEN_KEY", &key()),
        ];
        self.lease("Terraform's key", &token, &terraform);
        // Jobs share a label, and so a record of failure, unless their clusters differ.
        let scoped = format!("{token} --cluster={CLUSTER}");
        let rejected = describe(&words(&scoped), &password("wrong"));
        self.call(&rejected).failure();
        self.recording.calls.insert("rejected password".into(), rejected);
    }

    fn oidc_people(&mut self, issuer: &Issuer) {
        self.file("issuer.pem", issuer.pki().ca_pem());
        let flags = format!(
            "oidc --oidc-issuer-url={} --certificate-authority=issuer.pem \
             --listen-address=127.0.0.1:0 --oidc-extra-scope=offline_access",
            issuer.url()
        );
        let public = format!("{flags} --oidc-client-id=kube --oidc-auth-request-extra-params=a=b");
        self.log_in_with_browser(issuer, &words(&public));
        self.lease("OIDC person", &public, &[]);

        // The answer to a refresh is stored while its signature cannot be verified.
        let confidential = format!("{flags} --oidc-client-id=confidential --account=unverified");
        let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
        let confidential = [words(&confidential), vec![&secret]].concat();
        self.log_in_with_browser(issuer, &confidential);
        issuer.set_fault(Some("bad-signature"));
        self.person.plugin(&[confidential, vec!["--min-ttl=58m"]].concat()).failure();
        issuer.set_fault(None);
    }

    fn oidc_jobs(&mut self, issuer: &Issuer) {
        let oidc = "oidc --certificate-authority=issuer.pem";
        let robot = "--oidc-client-id=robot --grant-type=client-credentials";
        self.lease(
            "client credentials",
            &format!("{oidc} --oidc-issuer-url={} {robot}", issuer.url()),
            &[("KUBECRED_OIDC_CLIENT_SECRET", CLIENT_SECRET)],
        );
        let github = [
            ("ACTIONS_ID_TOKEN_REQUEST_URL", &*issuer.job_token_url()),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-one"),
        ];
        self.lease("GitHub job", &format!("{oidc} --ci --audience=kube"), &github);
        let given = issuer.sign("two", "kube", 3600);
        self.lease("CI token", "oidc --ci", &[("KUBECRED_ID_TOKEN", &given)]);
    }

    /// The plugin's output is not among the recorded files, so a later call can only use the lease.
    fn wrapped_plugins(&mut self, lab: &Lab) {
        self.file("profile", "production");
        let cluster = json!({
            "server": lab.url(), "tls-server-name": "localhost", "config": {"region": "north"},
            "certificate-authority-data": BASE64_STANDARD.encode(lab.pki().ca_pem()),
        });
        let info = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
            "spec": {"interactive": false, "cluster": cluster},
        })
        .to_string();
        let certificate = json!({"clientCertificateData": "certificate", "clientKeyData": "key"});
        let narrowed = "--key-env=CLOUD_* --key-file=profile";
        for (name, flags, status) in [
            ("wrapped certificate", "--key-file=profile", certificate),
            ("wrapped token", narrowed, json!({"token": lab.admin_token()})),
        ] {
            self.person.write("printed", exec_credential(&status).to_string());
            let start = format!("wrap --ttl=1h {flags} -- sh -c");
            let mut variables = vec![("CLOUD_PROFILE", "one"), ("TERM", "xterm")];
            variables.extend((flags == narrowed).then_some(("KUBERNETES_EXEC_INFO", &*info)));
            // A file that the command named would put its full path in the key.
            let arguments = [words(&start), vec!["cat printe?"]].concat();
            self.record_lease(name, describe(&arguments, &variables));
        }
    }

    fn listings(&mut self, rancher: &Rancher) {
        let target = format!("--server={} --account=default", rancher.host());
        let admin = "--kubeconfig=lab.json --context=admin";
        self.print_json("kubeconfig sync", &target);
        let synced = self.person.kubectl(&["config", "view", "-o", "json"]).success().json();
        let mark = &synced["contexts"][0]["context"]["extensions"];
        self.recording.fields.extend(fields::list("kubeconfig sync extensions", mark));
        let context = synced["contexts"][0]["name"].as_str().unwrap();

        for (command, flags) in [
            ("tokens list", target.as_str()),
            ("settings", &target),
            ("clusters", &target),
            ("whoami", admin),
            ("doctor", &format!("--context={context}")),
            ("doctor", "--context=absent"),
            ("keys status", &format!("{admin} --service-account=default/app -n default")),
            ("daemon status", ""),
        ] {
            self.print_json(command, flags);
        }
        let mut files = files_under(&self.person.kubecred_home()).into_iter();
        let history =
            files.find(|it| it.file_name().unwrap().to_string_lossy().starts_with("keys"));
        let history = serde_json::from_slice(&fs::read(history.unwrap()).unwrap()).unwrap();
        self.recording.fields.extend(fields::list("keys history file", &history));
    }

    fn administration(&mut self, rancher: &Rancher, lab: &Lab) {
        let [admin, fay] = ["admin", "fay"].map(|name| rancher.add_user(name));
        crds::install(lab);
        lab.grant_cluster_admin(&admin.id);
        rancher.run_in(lab);
        self.log_in(rancher, &admin, "admin");
        rancher.create_key(&admin, &ApiKey { kind: Some("kubeconfig"), ..ApiKey::default() });
        rancher.create_key(&fay, &ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() });
        rancher.sync_objects();
        for (command, flags) in [
            ("admin tokens", ""),
            ("admin tokens --by=user", ""),
            ("admin audit", ""),
            ("admin set", "kubeconfig-default-token-ttl-minutes 1440 --dry-run"),
            ("admin revoke", "--user=fay --yes"),
        ] {
            self.print_json(
                command,
                &format!("{flags} --server={} --account=admin", rancher.host()),
            );
        }
    }

    /// Exports the context that `kubeconfig sync` made current.
    fn start_export(&self) -> Running {
        let mut export = self.person.spawn("kubecred", &["export", "--dir=exported"]);
        wait_until("the export", PATIENCE, || {
            assert!(export.is_running(), "{}", export.stderr_so_far());
            export.stderr_so_far().contains("Exported")
        });
        export
    }

    /// The job logs in again, and the refusal stays on record.
    fn revoked_job_login(&self, rancher: &Rancher) {
        let (dan, host) = (rancher.add_user("dan"), rancher.host());
        self.person.write("failing.pem", rancher.pki().ca_pem());
        let variables = [
            ("KUBECRED_RANCHER_SERVER", &*host),
            ("KUBECRED_RANCHER_CACERTS", "failing.pem"),
            ("KUBECRED_RANCHER_USERNAME", "dan"),
            ("KUBECRED_RANCHER_PASSWORD", &dan.password),
        ];
        let call =
            |ttl| describe(&["token", "--server", &host, "--cluster", CLUSTER, ttl], &variables);
        self.call(&call("--ttl=30m")).success();
        rancher.tokens().iter().for_each(|token| rancher.delete_token(&token.name));
        self.call(&call("--ttl=40m")).success();
    }

    fn failures(&self, rancher: &Rancher) {
        let (cat, host) = (rancher.add_user("cat"), rancher.host());
        let token = format!("token --server={host}");
        let fail = |line: String| self.kubecred(&line).failure();
        self.log_in(rancher, &cat, "ended");
        rancher.delete_token(&rancher.tokens().last().unwrap().name);
        fail(format!("{token} --account=ended"));
        for account in ["outage", "throttled", "superseded", "revoking"] {
            self.log_in(rancher, &cat, account);
        }
        fail(format!("{token} --account=absent"));
        fail(
            "service-account --secret=default/absent --kubeconfig=lab.json --context=admin".into(),
        );
        let key = rancher.create_key(&cat, &ApiKey::default()).bearer;
        let untrusted = [("KUBECRED_RANCHER_SERVER", &*host), ("KUBECRED_RANCHER_TOKEN", &key)];
        self.call(&describe(&words(&token), &untrusted)).failure();

        self.kubecred(&format!("{token} --account=revoking")).success();

        // The hour's pause keeps a daemon that opens this store from trying these at once.
        rancher.inject(Fault::TooManyRequests(HOUR).on("DELETE"));
        self.log_in(rancher, &cat, "superseded");
        fail(format!("logout {host} --account=revoking"));
        rancher.inject(Fault::TooManyRequests(HOUR).on("POST").times(1));
        fail(format!("{token} --account=throttled"));
        rancher.inject(Fault::BadGateway);
        fail(format!("{token} --account=outage"));
    }

    fn finish(&mut self) {
        let home = self.person.home().display().to_string();
        self.print_json("status", "");
        // Clusters' names come from the kubeconfig, which is not recorded.
        fs::remove_file(self.person.kubeconfig()).unwrap();
        let status = self.print_json("status", "").to_string();
        self.recording.status = serde_json::from_str(&status.replace(&home, HOME)).unwrap();
        self.kubecred("daemon stop").success();
        let stopped = self.kubecred("daemon status -o json").json();
        self.recording.fields.extend(fields::list("daemon status", &stopped));
        let store = fs::read_to_string(self.person.kubecred_home().join("store/store.json"));
        self.recording.store = store.unwrap().replace(&home, HOME);
        let ends = fs::read_to_string(self.person.kubecred_home().join("store/login-ends.json"));
        self.recording.login_ends = ends.unwrap();
    }

    fn file(&mut self, name: &str, text: &str) {
        self.person.write(name, text);
        self.recording.files.insert(name.into(), text.into());
    }

    fn kubecred(&self, line: &str) -> Outcome {
        self.person.kubecred(&words(line))
    }

    fn print_json(&mut self, command: &str, flags: &str) -> Value {
        let printed = self.kubecred(&format!("{command} {flags} -o json")).json();
        self.recording.fields.extend(fields::list(command, &printed));
        printed
    }

    fn log_in(&self, rancher: &Rancher, user: &User, account: &str) {
        self.person.try_login(rancher, user, &["--account", account]).success();
    }

    fn log_in_with_browser(&self, issuer: &Issuer, arguments: &[&str]) {
        let opened = self.person.opened_urls().len();
        let login = self.person.on_terminal("kubecred", &[&["login"], arguments].concat());
        let mut terminal = Terminal::start(login);
        wait_until("the browser", PATIENCE, || self.person.opened_urls().len() > opened);
        issuer.browse(&self.person.opened_urls()[opened]);
        terminal.wait_success();
    }

    fn call(&self, call: &Value) -> Outcome {
        // These calls lack the variables that choose the store, so they must not start the daemon.
        self.kubecred("daemon start").success();
        Running::start(&mut call::command(&self.person, self.binaries, call)).wait()
    }

    #[track_caller]
    fn lease(&mut self, name: &str, line: &str, variables: &[(&str, &str)]) -> Value {
        self.record_lease(name, describe(&words(line), variables))
    }

    #[track_caller]
    fn record_lease(&mut self, name: &str, mut call: Value) -> Value {
        let printed = self.call(&call).success().json();
        self.recording.fields.extend(fields::list("ExecCredential", &printed));
        let credential = call::credential(printed);
        call["credential"] = credential.clone();
        self.recording.calls.insert(name.into(), call);
        credential
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn describe(arguments: &[&str], variables: &[(&str, &str)]) -> Value {
    let variables: BTreeMap<_, _> = variables.iter().copied().collect();
    json!({"arguments": arguments, "variables": variables})
}

fn exec_credential(status: &Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    json!({"apiVersion": version, "kind": "ExecCredential", "status": status})
}

/// `admin` has a token, `app` gets one from kubecred, and `cloud` from another plugin.
fn lab_kubeconfig(lab: &Lab) -> String {
    let exec = |line| {
        json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": words(line)[0], "args": words(line)[1..],
        }})
    };
    let app = "kubecred-exec service-account default/app --kubeconfig=lab.json --context=admin";
    let users = [
        ("admin", json!({"token": lab.admin_token()})),
        ("app", exec(app)),
        ("cloud", exec("cloud")),
    ];
    let authority = BASE64_STANDARD.encode(lab.pki().ca_pem());
    let cluster = json!({"server": lab.url(), "certificate-authority-data": authority});
    let context = |name| json!({"name": name, "context": {"cluster": "lab", "user": name}});
    json!({
        "apiVersion": "v1", "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "contexts": users.iter().map(|(name, _)| context(name)).collect::<Value>(),
        "users": users.iter().map(|(name, it)| json!({"name": name, "user": it})).collect::<Value>(),
    })
    .to_string()
}
