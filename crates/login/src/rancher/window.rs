//! The `window` flow: the person logs in on Rancher's own page, in a browser window that kubecred
//! opens. kubecred creates the login's token with the dashboard session, and ends that session.

use std::time::{Duration, Instant};

use kubecred_api::http::Trust;
use kubecred_api::http::retry_transient;
use kubecred_api::rancher::{Bearer, RancherClient, Token, TokenKind, TokenRecord};
use kubecred_os::signals::DeferredSignals;
use kubecred_protocol::{
    Details, Error, ErrorKind, Login, NewRevocation, Result, RevocationReason, Timestamp,
    TokenToRevoke,
};
use kubecred_sources::rancher::LoginOptions;

use super::api::certificates::inspect_connection;
use super::api::dashboard::{
    LOGIN_PAGE, SESSION_COOKIE, log_out_session, must_change_password, session_bearer,
};
use super::flow_choice::window_obstacle;
use super::session::{create_first_token, login_after_browser_flow, login_for_queue};
use crate::window::{LoginWindow, WindowEnd, WindowRequest};
use crate::{LoginContext, Prompter};

const OTHER_FLOWS: &str = "`--auth-flow issuer` (your own browser, on Rancher 2.14 or later) or \
    `--auth-flow paste` (an API key)";
/// How often Rancher is asked whether the person has chosen a new password. The session also lasts
/// this long afterwards, because on a new server the same page goes on to save settings.
const PASSWORD_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Rancher's default for `auth-user-session-ttl-minutes`.
const DEFAULT_SESSION_TTL: Duration = Duration::from_hours(16);

pub enum WindowLogin {
    Finished(Box<Login>),
    /// No window could be opened, so nothing has happened on the server.
    NoWindow(Error),
}

pub async fn log_in(
    client: &RancherClient,
    options: &LoginOptions,
    details: Details,
    context: &LoginContext<'_>,
) -> Result<WindowLogin> {
    let (server, prompter) = (&client.server, context.prompter);
    if let Some(error) = window_obstacle()? {
        return Ok(WindowLogin::NoWindow(error.context("cannot open a window")));
    }
    let (page, timeout) = (server.url(LOGIN_PAGE, &[]), prompter.timeout());
    let connection = inspect_connection(client).await?;
    let account = &options.flags.account;
    let request = WindowRequest { page: &page, connection: &connection, account, timeout };
    prompter.show(&format!("Log in to {server} in the browser window that opens."));
    if matches!(client.connection.trust, Trust::CaCertificates(_)) {
        prompter.show("kubecred has verified the server, even if the window says \"Not secure\".");
    }
    let mut window = match context.windows.open(&request) {
        Ok(window) => window,
        Err(error) => return Ok(WindowLogin::NoWindow(error)),
    };

    let token = wait_for_token(client, &mut window, context).await?;
    let login = login_after_browser_flow(client, token, details, context).await?;
    if DeferredSignals::has_arrived() {
        // The process ends when the window is dropped, so this login would never be stored.
        context.revocations.add(NewRevocation::discard(login));
        return Err(unfinished(&WindowEnd::Interrupted));
    }
    if options.provider_flags.keep_browser_profile {
        window.keep_profile();
    }
    Ok(WindowLogin::Finished(Box::new(login)))
}

async fn wait_for_token(
    client: &RancherClient,
    window: &mut LoginWindow,
    context: &LoginContext<'_>,
) -> Result<Token> {
    let prompter = context.prompter;
    let deadline = Instant::now() + prompter.timeout();
    let mut newer_session = None;
    let mut refused_sessions = Vec::new();
    loop {
        let bearer = if let Some(bearer) = newer_session.take() {
            bearer
        } else {
            let _spinner = prompter.spinner("Waiting for the login window");
            wait_for_session(window, deadline).map_err(|end| unfinished(&end))?
        };
        let session = client.with_bearer(&bearer);
        let token = match wait_for_new_password(&session, window, deadline, prompter).await {
            PasswordWait::Ready => create_first_token(&session, context.revocations).await,
            PasswordWait::WindowEnded(end) => Err(unfinished(&end)),
            PasswordWait::NewSession(newer) => {
                end_session(&session, &bearer, None, context).await;
                newer_session = Some(newer);
                continue;
            }
        };
        // A kept profile still has the cookie of the last login's session, which has ended.
        if token.as_ref().is_err_and(|error| error.kind == ErrorKind::LoginEnded) {
            refused_sessions.push(bearer.id().to_owned());
            continue;
        }
        if let Ok(token) = &token {
            discard_sessions(client, token, refused_sessions, context);
        }
        end_session(&session, &bearer, token.as_ref().ok(), context).await;
        return token;
    }
}

/// Blocks until the window has a session that was not returned before.
fn wait_for_session(window: &mut LoginWindow, deadline: Instant) -> Result<Bearer, WindowEnd> {
    loop {
        if let Some(bearer) = session_bearer(&window.wait_for_cookie(SESSION_COOKIE, deadline)?) {
            return Ok(bearer);
        }
    }
}

enum PasswordWait {
    /// The dashboard needs the session no longer.
    Ready,
    /// The person has logged in again, maybe as another user.
    NewSession(Bearer),
    WindowEnded(WindowEnd),
}

/// The session begins before a forced password change, which fails if kubecred ends that session.
async fn wait_for_new_password(
    session: &RancherClient,
    window: &mut LoginWindow,
    deadline: Instant,
    prompter: &dyn Prompter,
) -> PasswordWait {
    // If Rancher does not say, the login goes on: the API itself demands no new password.
    if retry_transient(|| must_change_password(session)).await != Ok(true) {
        return PasswordWait::Ready;
    }
    prompter.show("Rancher asks for a new password. Set it in the window to finish the login.");
    loop {
        let waited =
            wait_for_session(window, deadline.min(Instant::now() + PASSWORD_POLL_INTERVAL));
        let is_pending = match must_change_password(session).await {
            Ok(is_pending) => is_pending,
            Err(error) => error.kind != ErrorKind::LoginEnded,
        };
        match waited {
            Ok(newer) => return PasswordWait::NewSession(newer),
            Err(_) if !is_pending => {
                tokio::time::sleep(PASSWORD_POLL_INTERVAL).await;
                return PasswordWait::Ready;
            }
            Err(WindowEnd::TimedOut) if Instant::now() < deadline => {}
            Err(end) => return PasswordWait::WindowEnded(end),
        }
    }
}

/// Logs the session out. If Rancher does not confirm that, the session joins the revocation queue,
/// which deletes it with `token`, or with the session itself if there is no token.
async fn end_session(
    session: &RancherClient,
    bearer: &Bearer,
    token: Option<&Token>,
    context: &LoginContext<'_>,
) {
    let Err(error) = log_out_session(session).await else { return };
    let login = match token {
        Some(token) => login_for_queue(session, token),
        // The person has logged out in the window, and no other token could confirm that.
        None if error.kind == ErrorKind::LoginEnded => return,
        None => login_for_queue(session, &session_token(bearer)),
    };
    let secret = Some(bearer.secret().clone());
    let tokens =
        vec![TokenToRevoke { secret, ..TokenToRevoke::new(bearer.id(), login.expires_at) }];
    context.revocations.add(NewRevocation { login, reason: RevocationReason::Discarded, tokens });
}

/// Rancher also refuses a working session in an outage, so only a deletion shows that it is gone.
fn discard_sessions(
    client: &RancherClient,
    token: &Token,
    ids: Vec<String>,
    context: &LoginContext<'_>,
) {
    if ids.is_empty() {
        return;
    }
    let expires_at = Some(Timestamp::now() + DEFAULT_SESSION_TTL);
    let tokens = ids.into_iter().map(|id| TokenToRevoke::new(id, expires_at)).collect();
    let login = login_for_queue(client, token);
    context.revocations.add(NewRevocation { login, reason: RevocationReason::Discarded, tokens });
}

/// Stands in for the session's record, which Rancher cannot be asked for during an outage.
fn session_token(bearer: &Bearer) -> Token {
    let now = Timestamp::now();
    Token {
        bearer: bearer.clone(),
        record: TokenRecord::placeholder(bearer.id(), TokenKind::Session),
        issued_at: now,
        expires_at: Some(now + DEFAULT_SESSION_TTL),
    }
}

fn unfinished(end: &WindowEnd) -> Error {
    let may_be_refused = format!(
        "some identity providers refuse a browser that a program controls; if yours did, use \
         {OTHER_FLOWS}"
    );
    match end {
        WindowEnd::Closed => {
            Error::permanent("the window was closed before the login was finished")
                .hint(may_be_refused)
        }
        WindowEnd::TimedOut => {
            Error::new(ErrorKind::LoginNeeded, "the login in the window was not finished in time")
                .hint(format!("run `kubecred login` again; {may_be_refused}"))
        }
        WindowEnd::Crashed => offer_other_flows(
            Error::permanent("the browser crashed before the login was finished").hint("try again"),
        ),
        WindowEnd::Interrupted => Error::permanent("the login was interrupted"),
    }
}

pub fn offer_other_flows(error: Error) -> Error {
    let first = error.hint.as_ref().map(|hint| format!("{hint}; or ")).unwrap_or_default();
    error.hint(format!("{first}use {OTHER_FLOWS}"))
}
