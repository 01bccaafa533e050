//! The OAuth flows in which the user logs in with a browser. OIDC and Rancher logins use them.

use std::time::Duration;

use kubecred_api::oauth::{OAuthClient, TokenResponse};
use kubecred_protocol::{Error, ErrorKind, Result};
use url::Url;

use super::authorization_code::{
    AuthorizationRequest, exchange_code, parse_redirect, start_authorization,
};
use super::callback::CallbackListener;
use super::device_code::{poll_device_tokens, start_device_authorization};
use crate::Prompter;

pub struct BrowserLogin<'a> {
    pub client: &'a OAuthClient,
    pub prompter: &'a dyn Prompter,
    /// Completes the sentence "Log in to ...".
    pub server_name: &'a str,
    pub opens_browser: bool,
    pub timeout: Duration,
    pub timeout_hint: &'a str,
}

impl BrowserLogin<'_> {
    /// The authorization code flow, in which the browser is redirected to `listener`.
    pub async fn with_callback(
        &self,
        request: &AuthorizationRequest<'_>,
        listener: CallbackListener,
    ) -> Result<TokenResponse> {
        let pending = start_authorization(self.client, request);
        self.show_url("in a browser on this machine", &pending.url);
        let _spinner = self.prompter.spinner("Waiting for the browser");
        let code = tokio::time::timeout(self.timeout, listener.wait_for_code(&pending.state)).await;
        exchange_code(self.client, &pending, &code.map_err(|_| self.timeout_error())??).await
    }

    /// The authorization code flow, in which the user pastes the code or the redirect's address.
    pub async fn with_pasted_code(
        &self,
        request: &AuthorizationRequest<'_>,
    ) -> Result<TokenResponse> {
        let pending = start_authorization(self.client, request);
        self.show_url("in a browser, on any machine", &pending.url);
        self.prompter
            .show("Then paste the code, or the address of the last page even if it fails.");
        let pasted = self.prompter.ask_secret("Code or address")?;
        let pasted = pasted.expose().trim();
        let code = match Url::parse(pasted).ok().filter(|url| url.query().is_some()) {
            Some(redirect) => parse_redirect(&redirect, &pending.state).ok_or_else(|| {
                Error::permanent("that address is not the end of this login")
                    .hint("log in again, and paste the address that has `code=` in it")
            })??,
            None => pasted.into(),
        };
        exchange_code(self.client, &pending, &code).await
    }

    pub async fn with_device_code(
        &self,
        endpoint: &Url,
        parameters: &[(&str, &str)],
        uses_pkce: bool,
    ) -> Result<TokenResponse> {
        let device =
            start_device_authorization(self.client, endpoint, parameters, uses_pkce).await?;
        self.show_url("in a browser, on any machine", &device.verification_url);
        self.prompter
            .show_required(&format!("The code to enter or confirm there is {}", device.user_code));
        let _spinner = self.prompter.spinner("Waiting for the browser");
        let tokens = poll_device_tokens(self.client, &device, self.timeout).await?;
        tokens.ok_or_else(|| self.timeout_error())
    }

    fn show_url(&self, which_browser: &str, url: &Url) {
        self.prompter.show(&format!("Log in to {} {which_browser}:", self.server_name));
        self.prompter.show(&format!("  {url}"));
        if self.opens_browser {
            self.prompter.open_browser(url.as_str());
        }
    }

    fn timeout_error(&self) -> Error {
        Error::new(ErrorKind::LoginNeeded, "the login in the browser was not finished in time")
            .hint(self.timeout_hint)
    }
}
