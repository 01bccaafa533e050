//! Running the login that a source's request describes.

use std::any::Any;

use kubecred_protocol::{Error, Login, Result};
use kubecred_sources::InteractiveLogin;
use kubecred_sources::oidc::OidcParams;
use kubecred_sources::rancher::login::InteractiveRancherLogin;

use crate::{LoginContext, oidc, rancher};

/// Runs the prompts or the browser flow of a login.
pub async fn log_in(params: &dyn InteractiveLogin, context: &LoginContext<'_>) -> Result<Login> {
    let params: &dyn Any = params;
    if let Some(params) = params.downcast_ref::<InteractiveRancherLogin>() {
        rancher::log_in(params, context).await
    } else if let Some(params) = params.downcast_ref::<OidcParams>() {
        oidc::log_in(params, context).await
    } else {
        Err(Error::permanent("this source has no interactive login"))
    }
}
