//! SAML logins, in which the dashboard hands a token over, encrypted to a key of kubecred's.

use kubecred_api::rancher::{Provider, RancherClient, Token};
use kubecred_protocol::{Error, ErrorKind, Result};

use super::api::saml::{SamlHandoff, wait_for_saml_token};
use crate::Prompter;

pub async fn log_in(
    client: &RancherClient,
    provider: &Provider,
    prompter: &dyn Prompter,
) -> Result<Token> {
    let handoff =
        SamlHandoff::generate().ok_or_else(|| Error::permanent("cannot make an RSA key"))?;
    let (server, page) = (&client.server, handoff.login_page(&client.server));
    prompter
        .show(&format!("Log in to {server} with {} in a browser, on any machine:", provider.id));
    prompter.show(&format!("  {page}"));
    prompter.show_required(&format!(
        "If the page shows a request id, it must be {}.",
        handoff.request_id
    ));
    prompter.open_browser(page.as_str());
    let _spinner = prompter.spinner("Waiting for the browser");
    wait_for_saml_token(client, provider, &handoff, prompter.timeout()).await?.ok_or_else(|| {
        let hint = format!(
            "run `kubecred login {server}` again; if the page has no login button, add \
             --auth-flow window, or use an API key with --token-stdin"
        );
        Error::new(ErrorKind::LoginNeeded, "the login in the browser was not finished in time")
            .hint(hint)
    })
}
