//! One run of `login`, for any source: from taking the login lock to reporting the new login.

use kubecred_login::Prompter;
use kubecred_protocol::requests::{BeginLogin, GetDaemonStatus, GetStatus};
use kubecred_protocol::{
    Error, Invocation, Label, Login, LoginDefaults, LoginKey, LoginState, Paths, Result, Status,
    StoreKind, Timestamp, variables,
};
use kubecred_sources::CredentialRequest;

use crate::client::{self, DaemonClient, GuardFlags, guarded_clusters};
use crate::output;

/// A login in progress. It holds one account's login lock until it is finished or dropped.
pub struct Attempt {
    client: DaemonClient,
    pub request: CredentialRequest,
    /// What the account's last login used.
    pub previous: LoginDefaults,
    /// The patterns of the new login's guard. `None` keeps the account's guard.
    confirm: Option<Vec<String>>,
}

impl Attempt {
    pub fn begin(
        request: CredentialRequest,
        invocation: &Invocation,
        rotates_key: bool,
        guard_flags: &GuardFlags,
    ) -> Result<Self> {
        kubecred_daemon::end_keyring_pause(&client::existing_paths());
        let mut client = DaemonClient::new();
        check_store(&mut client, rotates_key)?;
        let Some(LoginKey::Interactive(key)) = request.spec.login else {
            return Err(Error::permanent("this credential needs no login").hint("just use it"));
        };
        let required_store = StoreKind::parse(invocation.variable(variables::STORE))?;
        let label = request.spec.label.clone();
        let previous = client.send(BeginLogin { key, label, required_store })?;
        let confirm = guard_flags.patterns(&request.spec.label, &previous)?;
        Ok(Self { client, request, previous, confirm })
    }

    pub fn label(&self) -> &Label {
        &self.request.spec.label
    }

    /// Runs the login of `request`, or else of the request that the attempt began with.
    pub fn authenticate(
        &mut self,
        request: Option<&CredentialRequest>,
        invocation: &Invocation,
        prompter: &dyn Prompter,
    ) -> Result<Login> {
        let request = request.unwrap_or(&self.request);
        client::authenticate(&mut self.client, request, invocation, &self.previous, prompter)
    }

    pub fn finish(mut self, result: Result<Login>) -> Result<()> {
        let to_replace = result.as_ref().ok().filter(|login| login.replacement.is_some());
        let first_token_id = to_replace.map(|login| login.id.clone());
        client::submit_login(
            &mut self.client,
            &self.request,
            &self.previous,
            self.confirm.clone(),
            result,
        )?;
        let mut status = self.client.send(GetStatus)?;
        status.daemon.store_notes.retain(|note| !self.client.has_printed(note));
        report(&status, &self.label().without_scope(), first_token_id.as_deref())
    }
}

/// Fails if the store would lose the login when this command exits, or could lose a rotated API
/// key, of which the user has no copy.
fn check_store(client: &mut DaemonClient, rotates_key: bool) -> Result<()> {
    let daemon = client.send(GetDaemonStatus)?;
    let is_in_memory = daemon.store == StoreKind::Memory;
    let is_unwritable = client::existing_paths().is_temporary();
    let (message, hint) = if rotates_key && is_unwritable {
        (
            "--rotate needs a permanent store, but kubecred's folder cannot be written",
            "set KUBECRED_HOME to a folder that is kept",
        )
    } else if client.is_in_process() && (is_in_memory || is_unwritable) {
        (
            "with no daemon and no store on disk, a login would be lost at once",
            "set KUBECRED_HOME to a folder that can be written, or use `kubecred run`",
        )
    } else if rotates_key && is_in_memory {
        (
            "--rotate needs a store on disk to keep the new key in",
            if Paths::is_under_run() {
                "log in outside `kubecred run`"
            } else {
                "unset KUBECRED_STORE"
            },
        )
    } else {
        return Ok(());
    };
    Err(Error::permanent(message).hint(hint))
}

/// `first_token_id` names a token that the daemon was to replace.
fn report(status: &Status, label: &Label, first_token_id: Option<&str>) -> Result<()> {
    let find = |state| status.logins.iter().find(|it| it.label == *label && it.state == state);
    let login = find(LoginState::Active).ok_or_else(|| {
        let reason = find(LoginState::Ended).and_then(|ended| ended.note.as_ref());
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        Error::permanent(format!("the login ended as soon as it was made{reason}"))
            .hint("see `kubecred status`")
    })?;
    let user = login.details.get("username").map(|name| format!(" as {name}")).unwrap_or_default();
    let until = login.ends_at.map_or_else(String::new, |end| {
        format!(" until {} ({})", output::date(end), output::duration(end.since(Timestamp::now())))
    });
    output::message(&format!("Logged in to {}{user}{until}.", label.server));
    if let Some(patterns) = login.confirm.as_ref().filter(|patterns| !patterns.is_empty()) {
        let clusters = guarded_clusters(patterns);
        output::message(&format!(
            "You will be asked before a program gets a token for {clusters}."
        ));
        if !patterns.iter().any(|pattern| pattern == "*") {
            output::message(
                "note: you are also asked for any token that is not confined to one cluster; with \
                 Rancher's default settings, that is every token",
            );
        }
    }
    for note in login.note.iter().chain(&status.daemon.store_notes) {
        output::message(&format!("note: {note}"));
    }
    if let Some(id) = first_token_id
        && login.id.as_deref() == Some(id)
    {
        output::message(&format!(
            "note: token {id} has not been replaced yet by one that names this machine; kubecred \
             will try again"
        ));
    } else if first_token_id.is_some() && find(LoginState::Revoking).is_some() {
        output::message("note: an earlier token is still to be revoked; see `kubecred status`");
    }
    if client::daemon_is_off()? && login.rolling {
        output::message(
            "note: with KUBECRED_DAEMON=off this login is renewed only when it is used",
        );
    }
    Ok(())
}
