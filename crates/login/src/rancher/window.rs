//! The `window` flow: the person logs in on Rancher's own page, in a browser window that kubecred
//! opens. kubecred creates the login's token with the dashboard session, and ends that session.

use std::time::Instant;

use kubecred_api::http::Trust;
use kubecred_api::rancher::{RancherClient, Token, retry_transient};
use kubecred_protocol::{Details, Error, ErrorKind, Login, Result};
use kubecred_sources::rancher::{LoginOptions, discard_login};

use super::api::certificates::inspect_connection;
use super::api::dashboard::{LOGIN_PAGE, SESSION_COOKIE, log_out_session, session_bearer};
use super::flow_choice::window_obstacle;
use super::session::{create_first_token, login_after_browser_flow};
use crate::{LoginContext, LoginWindow, Prompter, WindowEnd, WindowRequest};

const OTHER_FLOWS: &str = "`--auth-flow issuer` (your own browser, on Rancher 2.14 or later) or \
    `--auth-flow paste` (an API key)";

pub async fn log_in(
    client: &RancherClient,
    options: &LoginOptions,
    details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let (server, prompter) = (&client.server, context.prompter);
    if let Some(error) = window_obstacle(context)? {
        return Err(offer_other_flows(error.context("cannot open a window")));
    }
    let (page, timeout) = (server.url(LOGIN_PAGE, &[]), prompter.timeout());
    let connection = inspect_connection(client).await?;
    let account = &options.flags.account;
    let request = WindowRequest { page: &page, connection: &connection, account, timeout };
    prompter.show(&format!("Log in to {server} in the browser window that opens."));
    if matches!(client.connection.trust, Trust::CaCertificates(_)) {
        prompter.show("kubecred has verified the server, even if the window says \"Not secure\".");
    }
    let mut window = context.windows.open(&request).map_err(offer_other_flows)?;

    let token = wait_for_token(client, window.as_mut(), prompter).await?;
    let login = login_after_browser_flow(client, token, details).await?;
    if window.is_interrupted() {
        // The process ends when the window is dropped, so this login would never be stored.
        let _ = discard_login(context.http, &login).await;
        return Err(unfinished(&WindowEnd::Interrupted));
    }
    if options.provider_flags.keep_browser_profile {
        window.keep_profile();
    }
    Ok(login)
}

async fn wait_for_token(
    client: &RancherClient,
    window: &mut dyn LoginWindow,
    prompter: &dyn Prompter,
) -> Result<Token> {
    let deadline = Instant::now() + prompter.timeout();
    loop {
        let spinner = prompter.spinner("Waiting for the login window");
        let cookie = window.wait_for_cookie(SESSION_COOKIE, deadline);
        drop(spinner);
        let Some(bearer) = session_bearer(&cookie.map_err(|end| unfinished(&end))?) else {
            continue;
        };
        let session = client.with_bearer(&bearer);
        let token = match create_first_token(&session).await {
            // A kept profile still has the cookie of the last login's session, which has ended.
            Err(error) if error.kind == ErrorKind::LoginEnded => continue,
            token => token,
        };
        if let Err(error) = end_session(&session, bearer.id(), token.as_ref().ok()).await {
            let id = bearer.id();
            prompter.show(&format!("warning: the window's session {id} was not ended: {error}"));
            prompter.show(&format!("hint: once logged in, run `kubecred tokens delete {id}`"));
        }
        return token;
    }
}

async fn end_session(session: &RancherClient, id: &str, token: Option<&Token>) -> Result<()> {
    let Some(token) = token else { return retry_transient(|| log_out_session(session)).await };
    if log_out_session(session).await.is_ok() {
        return Ok(());
    }
    let client = session.with_bearer(&token.bearer);
    retry_transient(|| client.delete_token(id)).await.map(drop)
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

fn offer_other_flows(error: Error) -> Error {
    let first = error.hint.as_ref().map(|hint| format!("{hint}; or ")).unwrap_or_default();
    error.hint(format!("{first}use {OTHER_FLOWS}"))
}
