//! How the task runner calls a source.

use kubecred_protocol::requests::{CredentialResponse, GetStatus};
use kubecred_protocol::{Capabilities, Error, ErrorKind, Invocation, Revocation};

use super::harness::{Harness, get};
use crate::agent::Mode;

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
    harness.agent.shut_down(std::time::Duration::from_secs(10)).await;
    assert_eq!(harness.source.calls(), ["revoke one"]);
}

#[tokio::test]
async fn a_revocation_falls_back_to_the_logins_own_proxy() {
    let harness = logged_in().await;
    harness.source.fail_next(Error::transient("cannot reach the proxy"));
    let variables = [("HTTPS_PROXY".to_owned(), "wrong".into())].into();
    let result = harness.log_out(Invocation { variables, ..Invocation::default() }).await;
    assert_eq!(result.revocation, Ok(Revocation::Revoked(1)));
    assert_eq!(harness.source.calls()[..2], ["revoke one through wrong", "revoke one"]);
}

#[tokio::test]
async fn a_revocation_that_the_server_delays_stays_pending() {
    let harness = logged_in().await;
    harness.source.fail_next(Error::new(ErrorKind::Throttled(60), "slow down"));
    let result = harness.log_out(Invocation::default()).await;
    assert!(result.revocation.is_err() && result.will_retry);
}
