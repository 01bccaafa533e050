//! Azure AD logins.

use kubecred_protocol::Problem;

use super::providers::Provider;
use crate::Person;
use crate::rancher::api::Api;
use crate::rancher::arguments::Wanted;
use crate::rancher::tokens::Token;

pub async fn log_in(_: &Api, _: &Provider, _: &Wanted, _: &dyn Person) -> Result<Token, Problem> {
    Err(Problem::lasting("Azure AD logins are not supported").hint("log in with an API key"))
}
