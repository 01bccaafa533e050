//! How the task runner calls a source.

use std::time::Duration;

use kubecred_protocol::requests::{CredentialResponse, GetCredential, GetStatus, SubmitLogin};
use kubecred_protocol::{Capabilities, Error, ErrorKind, Invocation, Revocation, Selection};

use super::harness::{Harness, get, submit_login, with_proxy};
use crate::mode::Mode;
use crate::shared_state::Attempt;
use crate::shutdown::shut_down;
use crate::state::State;

async fn logged_in() -> Harness {
    let harness = Harness::new(Mode::User);
    harness.log_in("one").await;
    harness
}

#[tokio::test]
async fn concurrent_callers_share_one_task() {
    let harness = logged_in().await;
    let tokens = tokio::try_join!(harness.token("fake ann"), harness.token("fake ann")).unwrap();
    assert_eq!(tokens, ("lease-of-one".into(), "lease-of-one".into()));
    assert_eq!(harness.source.calls(), ["issue with one"]);
}

#[tokio::test]
async fn a_failed_task_reaches_the_caller_and_status() {
    let (harness, error) = (logged_in().await, Error::transient("the server is down"));
    harness.source.fail_next(error.clone());
    assert_eq!(harness.token("fake ann").await, Err(error.clone()));
    assert_eq!(harness.send(GetStatus).await.unwrap().failures[0].error, error);
}

#[tokio::test]
async fn a_refused_login_ends() {
    let harness = logged_in().await;
    harness.source.fail_next(Error::new(ErrorKind::LoginEnded, "it was deleted"));
    let response = harness.send(get("fake ann", Capabilities::command(true))).await;
    assert!(matches!(response, Ok(CredentialResponse::RunLogin(_))));
}

#[tokio::test]
async fn a_superseded_login_is_revoked_before_shutdown() {
    let harness = logged_in().await;
    harness.log_in("two").await;
    shut_down(&harness.agent, Duration::from_secs(10)).await;
    assert_eq!(harness.source.calls(), ["revoke one"]);
}

#[tokio::test]
async fn a_revocation_falls_back_to_the_logins_own_proxy() {
    let harness = logged_in().await;
    let result = harness.log_out(with_proxy("logout", "wrong")).await;
    assert_eq!(result.revocation, Ok(Revocation::Revoked(1)));
    assert_eq!(harness.source.calls()[..1], ["revoke one through wrong or the stored routes"]);
}

#[tokio::test]
async fn a_revocation_that_the_server_delays_stays_pending() {
    let harness = logged_in().await;
    harness.source.fail_next(Error::new(ErrorKind::Throttled(60), "slow down"));
    let result = harness.log_out(Invocation::default()).await;
    assert!(result.revocation.is_err() && result.will_retry);
}

#[tokio::test]
async fn a_revocation_that_another_command_cancels_is_not_reported_as_done() {
    let harness = logged_in().await;
    let cancel = async {
        let all = Selection::default();
        harness.agent.state.update(|state, _| state.lifecycle.cancel_revocations(&all));
    };
    // The revocation waits for that of the replaced login, so it has not started when it is cancelled.
    let replace = harness.send(submit_login("ann", "two"));
    let (_, result, ()) =
        tokio::join!(biased; replace, harness.log_out(Invocation::default()), cancel);
    assert!(result.revocation.unwrap_err().message.contains("another command cancelled"));
}

#[tokio::test]
async fn the_fallback_keeps_the_callers_secret_and_needs_no_daemon() {
    for mode in [Mode::User, Mode::InProcess, Mode::Run] {
        let harness = Harness::new(mode);
        harness.log_in("one").await;
        let mut request = get("fake ann", Capabilities::EXEC);
        request.invocation.variables.insert("SECRET".into(), "key".into());
        harness.send(request).await.unwrap();
        harness.log_out(with_proxy("logout", "wrong")).await;
        let expected = ["revoke one through wrong or the stored routes using key"];
        assert_eq!(harness.source.calls()[1..2], expected, "{mode:?}");
    }
}

#[tokio::test]
async fn a_lease_is_renewed_through_its_own_callers_proxy() {
    let harness = logged_in().await;
    for (command_line, proxy) in [("fake ann a", "proxy-a"), ("fake ann b", "proxy-b")] {
        let invocation = with_proxy(command_line, proxy);
        harness.send(GetCredential { invocation, capabilities: Capabilities::EXEC }).await.unwrap();
    }
    let renewal_age = Duration::from_mins(40);
    harness.agent.state.update(|state, now| state.lifecycle.handle_timeout(now + renewal_age));
    let is_idle = |state: &State| state.lifecycle.running_tasks().next().is_none();
    let attempt =
        |state: &mut State, _| if is_idle(state) { Attempt::Done(()) } else { Attempt::Wait(None) };
    harness.agent.state.wait_for(attempt).await;
    let mut renewals = harness.source.calls().split_off(2);
    renewals.sort();
    assert_eq!(renewals, ["issue with one through proxy-a", "issue with one through proxy-b"]);
}

#[tokio::test]
async fn a_superseded_login_is_revoked_through_the_new_logins_proxy() {
    let harness = logged_in().await;
    let invocation = with_proxy("login", "new");
    harness.send(SubmitLogin { invocation, ..submit_login("ann", "two") }).await.unwrap();
    shut_down(&harness.agent, Duration::from_secs(10)).await;
    assert_eq!(harness.source.calls(), ["revoke one through new or the stored routes"]);
}
