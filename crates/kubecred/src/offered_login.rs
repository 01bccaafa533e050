//! The login that a notification's "Log in" button runs.
//!
//! Any program can cause that notification, with flags of its choice. So the account's saved trust
//! settings outrank the caller's, and no click turns off verification that the last login had.

use kubecred_api::http::Trust;
use kubecred_api::rancher::Server;
use kubecred_protocol::desktop::LoginNotice;
use kubecred_sources::oidc::{self, GrantType, OidcParams};
use kubecred_sources::rancher::{self, LoginFlags, LoginOptions, ProviderFlags};

pub enum OfferedLogin {
    Rancher(Box<LoginOptions>),
    Oidc(Box<OidcParams>),
}

impl OfferedLogin {
    /// `None` if the login can only be made on a terminal.
    pub fn of(notice: &LoginNotice) -> Option<Self> {
        let saved_trust = notice.saved_trust.clone().map(Trust::from);
        match notice.label.source.as_str() {
            rancher::NAME => Self::rancher(notice, saved_trust.as_ref()),
            oidc::NAME => Self::oidc(notice, saved_trust.as_ref()),
            _ => None,
        }
    }

    fn rancher(notice: &LoginNotice, saved_trust: Option<&Trust>) -> Option<Self> {
        let (requested, provider_flags): (LoginFlags, ProviderFlags) = match &notice.params {
            Some(params) => serde_json::from_str(params.expose()).ok()?,
            None => Default::default(),
        };
        let mut flags = LoginFlags { account: notice.label.account.clone(), ..Default::default() };
        match saved_trust {
            Some(Trust::Unverified) if requested.cacerts.is_none() => {
                flags.skip_verify = Some(true);
            }
            Some(Trust::Unverified) => flags.cacerts = requested.cacerts,
            _ if requested.skip_verify == Some(true) => return None,
            // With no flag, a login uses the trust settings of the last one.
            Some(Trust::System | Trust::CaCertificates(_)) => {}
            None => flags.cacerts = requested.cacerts,
        }
        let server: Server = notice.label.server.parse().ok()?;
        Some(Self::Rancher(Box::new(LoginOptions::new(server, flags, provider_flags))))
    }

    fn oidc(notice: &LoginNotice, saved_trust: Option<&Trust>) -> Option<Self> {
        let mut params: OidcParams = serde_json::from_str(notice.params.as_ref()?.expose()).ok()?;
        let lacks_secret = params.flags.ask_client_secret && params.client_secret.is_none();
        if lacks_secret || params.flags.grant_type == GrantType::AuthcodeKeyboard {
            return None;
        }
        match saved_trust {
            Some(Trust::Unverified) => params.trust = params.trust.or(Some(Trust::Unverified)),
            _ if params.trust == Some(Trust::Unverified) => return None,
            Some(saved) => params.trust = Some(saved.clone()),
            None => {}
        }
        // There is no terminal to show the address on.
        params.flags.browser.skip_open_browser = false;
        Some(Self::Oidc(Box::new(params)))
    }
}

#[cfg(test)]
mod tests {
    use kubecred_protocol::{Invocation, Secret};
    use kubecred_sources::{LoginMethod, Sources};

    use super::*;

    const RANCHER: &str = "token --server=example.test:8443 --account=work";
    const OIDC: &str = "oidc --oidc-issuer-url=https://example.test --oidc-client-id=kube";

    fn offered(command_line: &str, saved_trust: Option<Trust>) -> Option<OfferedLogin> {
        let arguments = command_line.split(' ').map(Secret::from).collect();
        let request =
            Sources::new().parse(&Invocation { arguments, ..Default::default() }).unwrap();
        let Some(LoginMethod::Interactive(login)) = &request.login_method else { panic!() };
        OfferedLogin::of(&LoginNotice {
            label: request.spec.label.clone(),
            ends_at: None,
            command: None,
            params: Some(login.to_json()),
            saved_trust: saved_trust.map(String::from),
        })
    }

    #[test]
    fn the_desktop_login_skips_verification_only_if_the_last_login_did() {
        for call in
            [format!("{RANCHER} --skip-verify"), format!("{OIDC} --insecure-skip-tls-verify")]
        {
            assert!(offered(&call, None).is_none(), "{call}");
            assert!(offered(&call, Some(Trust::System)).is_none(), "{call}");
            assert!(offered(&call, Some(Trust::Unverified)).is_some(), "{call}");
        }
    }

    #[test]
    fn the_desktop_login_has_the_callers_account_and_options() {
        let call =
            format!("{RANCHER} --auth-flow=issuer --oidc-client-id=cli --keep-browser-profile");
        let Some(OfferedLogin::Rancher(options)) = offered(&call, None) else { panic!() };
        assert_eq!(options.server.as_str(), "example.test:8443");
        assert_eq!(options.flags.account, "work");
        assert_eq!(options.provider_flags.oidc_client_id.as_deref(), Some("cli"));
        assert!(options.provider_flags.keep_browser_profile);
    }

    #[test]
    fn no_desktop_login_is_offered_if_something_must_be_typed() {
        assert!(offered(OIDC, None).is_some());
        for flag in ["--grant-type=authcode-keyboard", "--ask-client-secret"] {
            assert!(offered(&format!("{OIDC} {flag}"), None).is_none(), "{flag}");
        }
    }
}
