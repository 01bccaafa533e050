//! Marking the requests that belong to one call, so that they can share a wrapped plugin's
//! credential which no other call may be served.

use kubecred_api::oauth::random_string;
use kubecred_protocol::Invocation;

/// The entry of [`Invocation::variables`] that holds the id. No variable has this name.
const CALL_ID: &str = "call=";

/// Gives an invocation an id, unless it has one. The invocations of its parents inherit it.
pub fn set_call_id(invocation: &mut Invocation) {
    invocation.variables.entry(CALL_ID.into()).or_insert_with(|| random_string().into());
}

/// The invocation's id, or else a new one that nothing shares.
pub fn call_id(invocation: &Invocation) -> String {
    invocation.variable(CALL_ID).map_or_else(random_string, str::to_owned)
}
