//! How a session answers each request.

use std::time::Duration;

use kubecred_protocol::requests::{
    BeginLogin, CredentialResponse, GetCredential, GetStatus, PluginResult, Stop, SubmitLease,
    SubmitLeaseResponse,
};
use kubecred_protocol::{Capabilities, ErrorKind, Invocation, StoreKind};

use super::fake_source::{label, lease, login_key};
use super::harness::{Harness, get, invocation, send, submit_login};
use crate::mode::Mode;

const ON_TERMINAL: Capabilities = Capabilities::command(true);
const IN_SCRIPT: Capabilities = Capabilities::command(false);

#[tokio::test]
async fn the_plugin_hands_over_when_a_login_is_needed() {
    let response = Harness::new(Mode::User).send(get("fake ann", Capabilities::EXEC)).await;
    assert!(matches!(response, Ok(CredentialResponse::HandOver)));
}

#[tokio::test]
async fn an_invalid_command_line_is_handed_over() {
    let response = Harness::new(Mode::User).send(get("fake --what", Capabilities::EXEC)).await;
    assert!(matches!(response, Ok(CredentialResponse::HandOver)));
}

#[tokio::test]
async fn a_caller_that_cannot_prompt_is_told_the_login_command() {
    let harness = Harness::new(Mode::User);
    let error = harness.send(get("fake ann", IN_SCRIPT)).await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::LoginNeeded);
    assert_eq!(error.hint.as_deref(), Some("run `kubecred login fake`"));
    assert_eq!(harness.send(GetStatus).await.unwrap().failures[0].error, error);
}

#[tokio::test]
async fn a_second_caller_waits_for_the_first_callers_login() {
    let harness = Harness::new(Mode::User);
    let mut first = harness.session();
    let response = send(&mut first, get("fake ann", ON_TERMINAL)).await;
    assert!(matches!(response, Ok(CredentialResponse::RunLogin(_))));
    let (second, ()) =
        tokio::join!(biased; harness.send(get("fake ann", ON_TERMINAL)), harness.log_in("one"));
    assert!(matches!(second, Ok(CredentialResponse::Ready { .. })));
}

#[tokio::test]
async fn a_disconnect_passes_the_login_lock_on() {
    let harness = Harness::new(Mode::User);
    let mut first = harness.session();
    send(&mut first, get("fake ann", ON_TERMINAL)).await.unwrap();
    let (second, ()) =
        tokio::join!(biased; harness.send(get("fake ann", ON_TERMINAL)), async { drop(first) });
    assert!(matches!(second, Ok(CredentialResponse::RunLogin(_))));
}

#[tokio::test]
async fn a_login_under_another_key_releases_the_lock_that_was_taken() {
    let harness = Harness::new(Mode::User);
    let mut session = harness.session();
    send(&mut session, get("fake ann", ON_TERMINAL)).await.unwrap();
    send(&mut session, submit_login("bob", "one")).await.unwrap();
    assert!(
        !harness
            .agent
            .state
            .update(|state, _| state.lifecycle.view().is_login_pending(&login_key("ann")))
    );
}

#[tokio::test]
async fn a_notification_has_the_login_command_before_any_credential_call() {
    let harness = Harness::new(Mode::User);
    harness.log_in("one").await;
    let command =
        harness.agent.state.update(|state, _| state.requests.login_command(&login_key("ann")));
    assert_eq!(command.as_deref(), Some("kubecred login fake"));
}

#[tokio::test]
async fn a_login_for_another_kind_of_store_is_refused() {
    let request = BeginLogin {
        key: login_key("ann"),
        label: label("ann"),
        required_store: Some(StoreKind::File),
    };
    let error = Harness::new(Mode::User).send(request).await.unwrap_err();
    assert_eq!(error.message, "KUBECRED_STORE is file, but the running daemon's store is memory");
}

/// An invocation that has its plugin's key.
fn wrapped() -> Invocation {
    Invocation { plugin_key: Some(login_key("plugin")), ..invocation("fake ann --plugin") }
}

fn printed(lifetime: Duration) -> PluginResult {
    PluginResult::Cache(Box::new(lease("printed", lifetime)))
}

async fn get_wrapped(harness: &Harness, invocation: Invocation) -> CredentialResponse {
    harness.send(GetCredential { invocation, capabilities: IN_SCRIPT }).await.unwrap()
}

/// Takes the plugin's lock, then submits a result.
async fn submit_lease(harness: &Harness, result: PluginResult) -> SubmitLeaseResponse {
    let mut session = harness.session();
    let request = GetCredential { invocation: wrapped(), capabilities: IN_SCRIPT };
    assert!(matches!(send(&mut session, request).await, Ok(CredentialResponse::RunPlugin)));
    send(&mut session, SubmitLease(result)).await.unwrap()
}

#[tokio::test]
async fn a_wrapped_plugins_lease_is_served_only_to_a_caller_with_a_key() {
    let harness = Harness::new(Mode::User);
    submit_lease(&harness, printed(Duration::from_hours(1))).await;
    let CredentialResponse::Ready { output, .. } = get_wrapped(&harness, wrapped()).await else {
        panic!("the lease is not served");
    };
    assert!(output.expose().contains("printed"));
    let response = get_wrapped(&harness, invocation("fake ann --plugin")).await;
    assert!(matches!(response, CredentialResponse::NeedsPluginKey { .. }));
}

#[tokio::test]
async fn a_lease_whose_key_changed_while_the_plugin_ran_is_not_cached() {
    let harness = Harness::new(Mode::User);
    let response = submit_lease(&harness, PluginResult::DoNotCache).await;
    assert_eq!(response, SubmitLeaseResponse::NotCached);
    assert!(harness.send(GetStatus).await.unwrap().leases.is_empty());
}

#[tokio::test]
async fn a_lease_that_is_about_to_expire_is_not_cached() {
    let response = submit_lease(&Harness::new(Mode::User), printed(Duration::from_secs(1))).await;
    assert_eq!(response, SubmitLeaseResponse::NotCached);
}

#[tokio::test]
async fn no_request_or_cache_is_kept_after_logout() {
    let harness = Harness::new(Mode::User);
    harness.log_in("one").await;
    harness.token("fake ann").await.unwrap();
    harness.log_out(Invocation::default()).await;
    assert!(harness.agent.state.update(|state, _| state.requests.is_empty()));
    assert_eq!(harness.source.calls().last().unwrap(), "clear caches");
}

#[tokio::test]
async fn a_jobs_daemon_refuses_to_stop() {
    assert!(Harness::new(Mode::Run).send(Stop).await.is_err());
}
