//! Every request that the daemon answers, each with the type of its response.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::desktop::{Answer, Question};
use crate::{
    Capabilities, DaemonStatus, Error, ExportedLease, Invocation, Key, Label, Lease, Login,
    LoginDefaults, LoginEnd, NewRevocation, Result, Revocation, Secret, Selection, Status,
    StoreKind,
};

/// A request to the daemon.
pub trait Request {
    type Response: Serialize + DeserializeOwned;
    /// Send this request on the previous connection, because the daemon tied a lock to that one.
    const CONTINUES_CONNECTION: bool = false;

    fn into_message(self) -> Message<impl Serialize>;
}

macro_rules! requests {
    ($($request:ident => $response:ty $(, continues: $continues:literal)?;)*) => {
        /// Any request, as it is sent. `Q` is the type of the queries that sources define.
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Message<Q> {
            $($request(Box<$request>),)*
            Query(Box<Q>),
            /// Its serialised form never changes, so that any caller can stop any daemon.
            Stop,
        }

        $(impl Request for $request {
            type Response = $response;
            $(const CONTINUES_CONNECTION: bool = $continues;)?

            fn into_message(self) -> Message<impl Serialize> {
                Message::<()>::$request(Box::new(self))
            }
        })*
    };
}

requests! {
    GetCredential => CredentialResponse;
    BeginLogin => LoginDefaults;
    SubmitLogin => (), continues: true;
    BeginRenewal => RenewalResponse;
    SubmitLease => SubmitLeaseResponse, continues: true;
    GetQuestion => Option<Question>, continues: true;
    AnswerQuestion => (), continues: true;
    Approve => bool;
    Lock => ();
    Unlock => bool;
    Logout => Vec<LogoutResult>;
    DropLeases => usize;
    DropTokens => ();
    Revoke => ();
    UpdateExport => Vec<LogoutResult>;
    FlushHistory => ();
    GetStatus => Status;
    GetLoginEnds => Vec<LoginEnd>;
    GetDaemonStatus => DaemonStatus;
}

/// Asks for the credential that an invocation names.
#[derive(Serialize, Deserialize)]
pub struct GetCredential {
    pub invocation: Invocation,
    pub capabilities: Capabilities,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialResponse {
    /// Print `output`. With `start_renewal`, also start a process that sends [`BeginRenewal`].
    Ready {
        output: Secret,
        start_renewal: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        warning: Option<LoginWarning>,
        /// Set if the caller is an export.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exported: Option<Box<ExportedLease>>,
    },
    /// This caller cannot do what is needed, so `kubecred` must take over.
    HandOver,
    /// This connection now holds the login lock. Log in, then send [`SubmitLogin`].
    RunLogin(LoginDefaults),
    /// This connection alone may now run the wrapped plugin. Run it, then send [`SubmitLease`].
    RunPlugin,
    /// The credential depends on this wrapped plugin. Ask again, with [`Invocation::plugin_key`].
    NeedsPluginKey { wrap_arguments: Vec<Secret>, exec_env: Vec<(String, Secret)> },
}

/// Says that a login is about to end, or may not work for what the caller asked.
#[derive(Serialize, Deserialize)]
pub struct LoginWarning {
    /// Identifies the warning, so that it is printed only once.
    pub id: Key,
    pub text: String,
}

impl LoginWarning {
    /// The key, in a lease's details, of a warning for those who are served the lease.
    pub const LEASE_DETAIL: &str = "warning";
}

/// Starts an explicit `kubecred login`. The connection takes the login lock if that is free.
#[derive(Serialize, Deserialize)]
pub struct BeginLogin {
    pub key: Key,
    pub label: Label,
    /// The caller's `KUBECRED_STORE`. A daemon with another kind of store refuses.
    pub required_store: Option<StoreKind>,
}

/// Gives the daemon a new login, or the reason why there is none, and releases the login lock.
#[derive(Serialize, Deserialize)]
pub struct SubmitLogin {
    pub key: Key,
    pub label: Label,
    pub result: Result<Login>,
    /// Supplies the proxy for revoking the login that this one replaces.
    pub invocation: Invocation,
    /// The command that repeats this login, for the notification that it is ending.
    pub command: Option<String>,
    /// The patterns of the clusters to guard. `None` keeps the account's guard.
    #[serde(default)]
    pub confirm: Option<Vec<String>>,
}

/// Waits until a wrapped plugin's lease is due for renewal. A caller's detached child sends it.
#[derive(Serialize, Deserialize)]
pub struct BeginRenewal {
    pub invocation: Invocation,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RenewalResponse {
    /// Run the wrapped plugin, then send [`SubmitLease`].
    RunPlugin,
    /// The lease is gone, or another process is renewing it.
    NotNeeded,
}

/// Gives the daemon the result of running a wrapped plugin.
#[derive(Serialize, Deserialize)]
pub struct SubmitLease(pub PluginResult);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginResult {
    Cache(Box<Lease>),
    /// The lease's key is made from its credential, so only a caller that has it is served it.
    CacheForHolder(Box<Lease>),
    /// The plugin's key changed while it ran, so the credential may be another identity's.
    DoNotCache,
    Failed(Error),
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubmitLeaseResponse {
    /// [`GetCredential`] now gets the lease.
    Cached,
    NotCached,
}

/// Follows an `ApprovalNeeded` error. The response is `None` if the daemon has been replaced since.
#[derive(Serialize, Deserialize)]
pub struct GetQuestion;

/// Gives the daemon the answer that the person typed. It fails unless that allows the request.
#[derive(Serialize, Deserialize)]
pub struct AnswerQuestion(pub Answer);

/// Gets approval for a credential ahead of time. The response is whether it needed any.
#[derive(Serialize, Deserialize)]
pub struct Approve {
    pub invocation: Invocation,
}

/// Withdraws all approvals, and guards every person's login.
#[derive(Serialize, Deserialize)]
pub struct Lock;

/// Undoes [`Lock`], once a person has approved that. The response is whether there was a lock.
#[derive(Serialize, Deserialize)]
pub struct Unlock;

/// Stops serving the selected logins and leases, and revokes them at their servers.
#[derive(Serialize, Deserialize)]
pub struct Logout {
    pub selection: Selection,
    /// CI jobs share a label. This narrows the selection to the login that the variables of
    /// `invocation` supply.
    pub only_own_job: bool,
    /// Forget a login that cannot be revoked now, instead of trying again later.
    pub force: bool,
    /// Supplies the proxy, and a CI job's secret, for the revocation requests.
    pub invocation: Invocation,
    /// The secrets that callers supply, by login key. They are not stored, but revoking needs them.
    pub secrets: Vec<(Key, Secret)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogoutResult {
    pub label: Label,
    pub revocation: Result<Revocation>,
    /// Whether a failed revocation will be tried again.
    pub will_retry: bool,
}

/// Forgets the selected leases without revoking them. The response is their number.
#[derive(Serialize, Deserialize)]
pub struct DropLeases(pub Selection);

/// Stops serving the tokens with these ids, which the caller has had their server delete.
#[derive(Serialize, Deserialize)]
pub struct DropTokens(pub Vec<String>);

/// Adds to the revocation queue, and waits a few seconds for the first attempt.
#[derive(Serialize, Deserialize)]
pub struct Revoke {
    pub login_key: Key,
    pub label: Label,
    pub revocation: NewRevocation,
}

/// Says what to do with an export's own tokens. The response has a result for each login whose
/// tokens [`ExportAction::Revoke`] revokes.
#[derive(Serialize, Deserialize)]
pub struct UpdateExport {
    pub id: String,
    pub action: ExportAction,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportAction {
    /// The export is still running. The daemon revokes the tokens of one that stops saying so.
    Continue,
    /// The export is still running, but cannot use new tokens.
    StopRenewals,
    /// The export has ended, and its tokens are to stay valid.
    Keep,
    /// The export has ended.
    Revoke,
}

/// Waits until the record's files hold every call that has been answered.
#[derive(Serialize, Deserialize)]
pub struct FlushHistory;

#[derive(Serialize, Deserialize)]
pub struct GetStatus;

/// A shell prompt sends this all day, so it does not keep an idle daemon from exiting.
#[derive(Serialize, Deserialize)]
pub struct GetLoginEnds;

#[derive(Serialize, Deserialize)]
pub struct GetDaemonStatus;

/// Stops the daemon. The connection closes once the store is saved and unlocked.
pub struct Stop;

impl Request for Stop {
    type Response = ();

    fn into_message(self) -> Message<impl Serialize> {
        Message::<()>::Stop
    }
}
