//! Rancher's rules, against the double in this process. No test waits for time to pass.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use kubecred_api::http::{ConnectionConfig, HttpPool, NetworkConfig, Trust};
use kubecred_api::rancher::{Bearer, RancherClient};
use kubecred_protocol::{
    Credential, Details, ErrorKind, Invocation, Lease, Login, NewRevocation, Result, Revocation,
    RevocationAttempt, RevocationReason, Scope, Timestamp, TokenToRevoke, Validity,
};
use kubecred_testbed::Generation;
use kubecred_testbed::rancher::{ApiKey, Cluster, Fault, Rancher, Switch, User, settings};
use tokio::runtime::{Builder, Runtime};

use super::check::RancherChecker;
use super::lease::RancherIssuer;
use super::renew::RancherRenewer;
use super::revoke::RancherRevoker;
use super::stored_login::StoredRancherLogin;
use crate::{
    CheckBatch, CheckLease, IssueLease, ParentCredentials, RenewLogin, RevocationQueue,
    RevokeLogin, TaskContext,
};

const HOUR: Duration = Duration::from_hours(1);

#[derive(Default)]
struct Daemon {
    queue: Mutex<Vec<NewRevocation>>,
}

impl RevocationQueue for Daemon {
    fn add(&self, revocation: NewRevocation) {
        self.queue.lock().unwrap().push(revocation);
    }
}

#[async_trait]
impl ParentCredentials for Daemon {
    async fn credential(&self, _: &Invocation) -> Result<Credential> {
        unreachable!("a Rancher token has no parent")
    }
}

struct Server {
    runtime: Runtime,
    rancher: Rancher,
    user: User,
    daemon: Arc<Daemon>,
    context: TaskContext,
}

impl Server {
    /// A server with the cluster `c-1`, and a login whose token kubecred created.
    fn start(generation: Generation, ext: bool) -> Self {
        let rancher = Rancher::start(generation);
        let user = rancher.add_user("ann");
        rancher.add_cluster(Cluster::new("c-1", "prod"));
        let key = rancher.create_key(&user, &ApiKey { ext, ..ApiKey::default() });
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let http = HttpPool::default();
        let trust = Trust::from_pem(rancher.pki().ca_pem(), "the CA").unwrap();
        let connection = ConnectionConfig::new(trust, NetworkConfig::default());
        let login = runtime.block_on(async {
            let client = RancherClient::new(&http, &rancher.host().parse().unwrap(), connection);
            let client = client.unwrap();
            let token = client.inspect_token(&Bearer::parse(&key.bearer).unwrap()).await;
            let token = token.unwrap().unwrap();
            let stored = StoredRancherLogin::new(&client, &token, true);
            stored.to_login(&client, &token, Details::new(), None)
        });
        let daemon = Arc::new(Daemon::default());
        let context = TaskContext {
            http,
            caller: None,
            login: Some(Arc::new(login)),
            chain_id: "chain".into(),
            login_ends_at: None,
            old_lease_until: None,
            is_job_daemon: false,
            parents: daemon.clone(),
            revocations: daemon.clone(),
        };
        Self { runtime, rancher, user, daemon, context }
    }

    fn new() -> Self {
        Self::start(Generation::V2_15, false)
    }

    fn login(&self) -> &Login {
        self.context.login().unwrap()
    }

    fn issue(&self, cluster: Option<&str>) -> Lease {
        let issuer = RancherIssuer {
            cluster: cluster.map(str::to_owned),
            user_id: None,
            ttl: HOUR,
            export_id: None,
            endpoints: Arc::default(),
            lease_limits: Arc::default(),
        };
        self.runtime.block_on(issuer.issue(&self.context)).unwrap().lease.unwrap()
    }

    fn check(&self, lease: &Lease) -> Result<Validity> {
        self.runtime.block_on(RancherChecker.check(&self.context, lease))
    }

    /// Returns the result, and the ids that are left in the entry.
    fn revoke(
        &self,
        reason: RevocationReason,
        tokens: Vec<TokenToRevoke>,
    ) -> (Result<Revocation>, Vec<String>) {
        let mut attempt = RevocationAttempt { reason, tokens, current_login: None };
        let result = self.runtime.block_on(RancherRevoker.revoke(&self.context, &mut attempt));
        (result, attempt.tokens.into_iter().map(|token| token.id).collect())
    }

    fn log_out(&self, leases: &[&Lease]) -> (Result<Revocation>, Vec<String>) {
        let mut tokens = vec![TokenToRevoke::of_login(self.login())];
        tokens.extend(leases.iter().map(|lease| queued(lease)));
        self.revoke(RevocationReason::LoggedOut, tokens)
    }

    fn work_off_queue(&self) {
        for entry in self.daemon.queue.lock().unwrap().drain(..) {
            self.revoke(entry.reason, entry.tokens).0.unwrap();
        }
    }
}

fn queued(lease: &Lease) -> TokenToRevoke {
    let secret = lease.credential.token.clone();
    let secret = secret.filter(|_| Scope::of(&lease.details).works_everywhere());
    TokenToRevoke { id: lease.id.clone(), expires_at: None, secret }
}

fn life(lease: &Lease) -> u64 {
    (lease.expires_at.since(lease.issued_at).as_secs() + 30) / 60
}

#[test]
fn an_ext_login_makes_v3_leases_as_soon_as_rancher_allows() {
    for (generation, scope) in [
        (Generation::V2_12, Scope::NotEnforced),
        (Generation::V2_14, Scope::NotEnforced),
        (Generation::V2_15, Scope::Holds),
    ] {
        let server = Server::start(generation, true);
        server.rancher.set_setting(settings::GENERATE_TOKEN, false);
        assert_eq!(Scope::of(&server.issue(Some("c-1")).details), scope, "{generation:?}");
    }
}

#[test]
fn a_lease_keeps_to_the_servers_limit_and_the_longer_guess_is_revoked() {
    let server = Server::new();
    server.rancher.set_setting(settings::KUBECONFIG_TTL, 10);
    assert_eq!(life(&server.issue(None)), 10);
    assert_eq!(server.rancher.tokens().len(), 3);
    server.work_off_queue();
    assert_eq!(server.rancher.tokens().len(), 2);
}

#[test]
fn a_lease_ends_with_its_login() {
    let mut server = Server::new();
    server.context.login_ends_at = Some(Timestamp::now() + HOUR / 2);
    assert!((28..=30).contains(&life(&server.issue(None))));
}

#[test]
fn a_check_ends_a_lease_only_on_a_true_miss_or_a_dead_record() {
    let server = Server::new();
    let [kept, deleted, disabled] = [(); 3].map(|()| server.issue(None));
    server.rancher.delete_token(&deleted.id);
    server.rancher.disable_token(&disabled.id);
    assert_eq!(server.check(&kept), Ok(Validity::Valid));
    assert_eq!(server.check(&deleted), Ok(Validity::Revoked));
    assert_eq!(server.check(&disabled), Ok(Validity::Revoked));
    server.rancher.switch_on(Switch::ApiServerDown);
    assert_eq!(server.check(&kept).unwrap_err().kind, ErrorKind::Transient);
}

#[test]
fn a_long_or_slow_list_is_costly() {
    let is_costly = |server: &Server| {
        let leases = [Arc::new(server.issue(None))];
        let batch = server.runtime.block_on(RancherChecker.check_batch(&server.context, &leases));
        batch.unwrap().was_costly
    };
    let long = Server::new();
    long.rancher.create_keys(&long.user, &ApiKey::default(), 500);
    assert!(is_costly(&long));
    assert!(super::check::is_costly(2, Duration::from_secs(1)));
    assert!(!super::check::is_costly(500, Duration::from_millis(100)));
}

#[test]
fn a_logout_finds_the_tokens_of_its_chain_that_the_entry_lacks() {
    let server = Server::new();
    server.issue(None);
    let other = server.rancher.create_key(&server.user, &ApiKey::default());
    assert_eq!(server.log_out(&[]), (Ok(Revocation::Revoked(2)), Vec::new()));
    assert_eq!(server.rancher.tokens().len(), 1);
    assert!(server.rancher.token(&other.name).is_some());
}

#[test]
fn the_logins_token_stays_while_a_lease_needs_it() {
    let server = Server::new();
    let lease = server.issue(Some("c-1"));
    server.rancher.inject(Fault::BadGateway.on(&format!("DELETE /v3/tokens/{}", lease.id)));
    let (result, left) = server.log_out(&[&lease]);
    assert!(result.unwrap_err().is_transient());
    assert_eq!(left, [server.login().id.clone(), lease.id]);
}

#[test]
fn a_401_confirms_nothing() {
    let server = Server::new();
    server.rancher.deactivate_user(&server.user);
    let (result, left) = server.log_out(&[]);
    assert_eq!(result.unwrap_err().kind, ErrorKind::LoginEnded);
    assert_eq!(left, [server.login().id.clone()]);
}

#[test]
fn an_unscoped_lease_confirms_that_a_deleted_login_is_gone() {
    let server = Server::new();
    let lease = server.issue(None);
    server.rancher.delete_token(&server.login().id);
    assert_eq!(server.log_out(&[&lease]), (Ok(Revocation::Revoked(1)), Vec::new()));
    assert_eq!(server.rancher.tokens().len(), 0);
}

#[test]
fn a_renewal_whose_reply_was_lost_leaves_no_token() {
    let server = Server::new();
    server.rancher.inject(Fault::LoseReply.on("POST /v3/tokens"));
    server.runtime.block_on(RancherRenewer.renew(&server.context)).unwrap_err();
    assert_eq!(server.rancher.tokens().len(), 2);
    server.work_off_queue();
    assert_eq!(server.rancher.tokens().len(), 1);
    assert!(server.rancher.token(&server.login().id).is_some());
}

#[test]
fn an_export_takes_along_what_another_process_made_with_its_token() {
    let server = Server::new();
    let exported = server.issue(None);
    let description = format!("kubecred lease on ci, first login {}, chain other", exported.id);
    server
        .rancher
        .create_key(&server.user, &ApiKey { description: &description, ..ApiKey::default() });
    let end = || server.revoke(RevocationReason::ExportEnded("id".into()), vec![queued(&exported)]);

    server.rancher.inject(Fault::BadGateway.on("GET /v3/tokens").times(1));
    assert_eq!(end().1, [exported.id.as_str()], "the next search needs its id");
    assert_eq!(server.rancher.tokens().len(), 2);
    assert_eq!(end(), (Ok(Revocation::Revoked(1)), Vec::new()));
    assert_eq!(server.rancher.tokens().len(), 1);
}
