//! A real Kubernetes control plane on loopback: etcd and kube-apiserver, with no nodes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{KeyPair, PKCS_RSA_SHA256};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::etcd::Etcd;
use crate::port::Port;
use crate::{Pki, Tool, holds_within, random_text, tools};

/// A start takes five seconds on an idle machine, and far longer beside a compiler.
const START_DEADLINE: Duration = Duration::from_mins(4);

/// A step in rotating the service-account signing key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Signs with key 1, accepts key 1.
    One,
    /// Signs with key 1, accepts both.
    Staged,
    /// Signs with key 2, accepts both.
    Two,
    /// Signs with key 2, accepts key 2.
    Three,
}

impl Phase {
    fn signer_and_accepted(self) -> (u8, &'static [u8]) {
        match self {
            Self::One => (1, &[1]),
            Self::Staged => (1, &[1, 2]),
            Self::Two => (2, &[1, 2]),
            Self::Three => (2, &[2]),
        }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// Also runs kube-controller-manager, which fills legacy token Secrets.
    pub controllers: bool,
    /// More flags for kube-apiserver.
    pub api_server_flags: Vec<String>,
    /// PEM for `--oidc-ca-file`.
    pub oidc_ca: Option<String>,
}

/// The processes are killed, and their data removed, on drop.
pub struct Lab {
    /// In the order of their start, so etcd comes first.
    processes: Vec<Child>,
    options: Options,
    etcd_port: Port,
    etcd_peer_port: Port,
    api_port: Port,
    admin_token: String,
    pki: Pki,
    client: Client,
    folder: TempDir,
}

impl Lab {
    /// `None`, announced as a skip, when a program is missing.
    pub fn start() -> Option<Self> {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Option<Self> {
        tools::require(Tool::Etcd)?;
        tools::require(Tool::KubeApiserver)?;
        if options.controllers {
            tools::require(Tool::KubeControllerManager)?;
        }
        let pki = Pki::generate();
        let mut lab = Self {
            processes: Vec::new(),
            options,
            etcd_port: Port::reserve(),
            etcd_peer_port: Port::reserve(),
            api_port: Port::reserve(),
            admin_token: random_text(48),
            client: pki.client(),
            pki,
            folder: TempDir::new().expect("create the lab's folder"),
        };
        lab.write_files().expect("write the lab's files");
        lab.start_etcd();
        lab.start_kubernetes(Phase::One);
        Some(lab)
    }

    /// `https://127.0.0.1:PORT`, which is also the issuer of service-account tokens.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.api_port.number())
    }

    pub fn pki(&self) -> &Pki {
        &self.pki
    }

    /// A static token of the user `admin`, in `system:masters`.
    pub fn admin_token(&self) -> &str {
        &self.admin_token
    }

    pub fn etcd(&self) -> Etcd {
        Etcd { url: self.etcd_url(), client: self.client.clone() }
    }

    /// A kubeconfig with cluster `lab`, user `admin` and context `lab`.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.folder.path().join("admin.kubeconfig")
    }

    /// Sends a request as the administrator, and returns the status and body. `PATCH` is a merge
    /// patch. A body that is not JSON comes back as a JSON string.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        self.request_as(&self.admin_token, method, path, body)
    }

    pub fn request_as(
        &self,
        token: &str,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> (u16, Value) {
        let verb = method.parse().expect("an HTTP method");
        let mut request = self.client.request(verb, self.url() + path).bearer_auth(token);
        if method == "PATCH" {
            request = request.header("content-type", "application/merge-patch+json");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().expect("reach the lab");
        let status = response.status().as_u16();
        let text = response.text().expect("read the lab's reply");
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// POSTs `object` to the collection at `path`, and returns what was created.
    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        let (status, created) = self.request("POST", path, Some(object));
        assert_eq!(status, 201, "POST {path}: {created}");
        created
    }

    /// Returns once the grant is in effect. A Rancher user goes by its id.
    pub fn grant_cluster_admin(&self, user: &str) {
        let binding = json!({
            "metadata": {"generateName": "admin-"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding);
        let review = json!({
            "spec": {"user": user, "resourceAttributes": {"verb": "*", "resource": "*"}},
        });
        crate::wait_until("the grant to take effect", crate::PATIENCE, || {
            let answer = self.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
            answer["status"]["allowed"] == true
        });
    }

    /// Restarts the API server on the same port with the keys of `phase`. The port is closed
    /// for some seconds meanwhile.
    pub fn rotate(&mut self, phase: Phase) {
        self.kill_all_but(1);
        self.start_kubernetes(phase);
    }

    /// Ends the controller manager, until the next [`Lab::rotate`].
    pub fn stop_controllers(&mut self) {
        self.kill_all_but(2);
    }

    fn write_files(&self) -> anyhow::Result<()> {
        let write = |name: &str, text: &str| fs::write(self.folder.path().join(name), text);
        for number in [1, 2] {
            let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
            write(&format!("sa{number}.key"), &key.serialize_pem())?;
            write(&format!("sa{number}.pub"), &key.public_key_pem())?;
        }
        write("tokens.csv", &format!("{},admin,admin,system:masters\n", self.admin_token))?;
        if let Some(pem) = &self.options.oidc_ca {
            write("oidc-ca.crt", pem)?;
        }
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": {
                "server": self.url(),
                "certificate-authority-data": BASE64_STANDARD.encode(self.pki.ca_pem()),
            }}],
            "users": [{"name": "admin", "user": {"token": self.admin_token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "current-context": "lab",
        });
        Ok(fs::write(self.admin_kubeconfig(), format!("{kubeconfig:#}\n"))?)
    }

    fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.etcd_port.number())
    }

    fn start_etcd(&mut self) {
        let client = self.etcd_url();
        let peer = format!("http://127.0.0.1:{}", self.etcd_peer_port.number());
        let flags = [
            "--data-dir=etcd".to_owned(),
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ];
        self.launch(Tool::Etcd, &flags, &[format!("{client}/health")]);
    }

    fn start_kubernetes(&mut self, phase: Phase) {
        let (signer, accepted) = phase.signer_and_accepted();
        let url = self.url();
        let mut flags = vec![
            format!("--etcd-servers={}", self.etcd_url()),
            "--bind-address=127.0.0.1".to_owned(),
            "--advertise-address=127.0.0.1".to_owned(),
            format!("--secure-port={}", self.api_port.number()),
            "--endpoint-reconciler-type=none".to_owned(),
            // With etcd 3.4 the cache fails a watch that names no resourceVersion.
            "--watch-cache=false".to_owned(),
            format!("--tls-cert-file={}", self.pki.certificate_file().display()),
            format!("--tls-private-key-file={}", self.pki.key_file().display()),
            "--token-auth-file=tokens.csv".to_owned(),
            "--authorization-mode=RBAC".to_owned(),
            "--service-cluster-ip-range=10.0.0.0/24".to_owned(),
            format!("--service-account-issuer={url}"),
            format!("--service-account-signing-key-file=sa{signer}.key"),
        ];
        flags.extend(accepted.iter().map(|key| format!("--service-account-key-file=sa{key}.pub")));
        flags.extend(self.options.oidc_ca.as_ref().map(|_| "--oidc-ca-file=oidc-ca.crt".into()));
        flags.extend_from_slice(&self.options.api_server_flags);
        let default_namespace = format!("{url}/api/v1/namespaces/default");
        let ready = [format!("{url}/readyz"), default_namespace.clone()];
        self.launch(Tool::KubeApiserver, &flags, &ready);

        if self.options.controllers {
            let flags = [
                "--kubeconfig=admin.kubeconfig".to_owned(),
                "--secure-port=0".to_owned(),
                "--leader-elect=false".to_owned(),
                "--controllers=serviceaccount-token,serviceaccount,namespace".to_owned(),
                format!("--service-account-private-key-file=sa{signer}.key"),
                format!("--root-ca-file={}", self.pki.ca_file().display()),
            ];
            let ready = [format!("{default_namespace}/serviceaccounts/default")];
            self.launch(Tool::KubeControllerManager, &flags, &ready);
        }
    }

    /// Starts `tool` and waits until every URL in `ready` answers. A program that exits is started
    /// again: the API server gives up when a starved start-up hook overruns.
    fn launch(&mut self, tool: Tool, flags: &[String], ready: &[String]) {
        let log_path = self.folder.path().join(format!("{}.log", tool.name()));
        for _attempt in 0..3 {
            let log = File::create(&log_path).expect("create a log");
            let mut child = Command::new(tools::find(tool).expect("found at the start"))
                .args(flags)
                .env_clear()
                .current_dir(self.folder.path())
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .expect("start a lab process");
            let mut exited = false;
            let settled = holds_within(START_DEADLINE, || {
                exited = !matches!(child.try_wait(), Ok(None));
                exited || ready.iter().all(|url| self.answers(url))
            });
            self.processes.push(child);
            match (settled, exited) {
                (true, false) => return,
                (true, true) => self.kill_all_but(self.processes.len() - 1),
                (false, _) => break,
            }
        }
        let log = fs::read_to_string(log_path).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        panic!("{} did not become ready. Its log ends:\n{tail}", tool.name());
    }

    fn answers(&self, url: &str) -> bool {
        let request = self.client.get(url).bearer_auth(&self.admin_token);
        request.timeout(Duration::from_secs(5)).send().is_ok_and(|reply| reply.status() == 200)
    }

    fn kill_all_but(&mut self, first: usize) {
        for mut child in self.processes.drain(first..).rev() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.kill_all_but(0);
    }
}
