//! The authorization-code grant, with PKCE.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_protocol::{Problem, Secret};
use url::Url;

use super::{Callback, Client, Grant, Visit, random_text, refused};

/// What to ask the authorization endpoint for.
pub struct Authorization<'a> {
    pub endpoint: &'a Url,
    pub redirect: &'a str,
    pub uses_pkce: bool,
    /// The scope, and whatever else the flow itself does not set.
    pub parameters: &'a [(&'a str, &'a str)],
}

struct Pending {
    page: Url,
    state: String,
    verifier: Option<Secret>,
}

impl Client {
    /// The browser brings the code back to `callback`.
    pub async fn by_callback(
        &self,
        request: &Authorization<'_>,
        callback: Callback,
        visit: &Visit<'_>,
    ) -> Result<Grant, Problem> {
        let pending = self.begin(request);
        visit.show("in a browser on this machine", &pending.page);
        let _spinner = visit.person.wait("Waiting for the browser");
        let code = tokio::time::timeout(visit.patience, callback.code(&pending.state)).await;
        self.finish(request, &pending, &code.map_err(|_| visit.unfinished())??).await
    }

    /// The person brings the code back, so the browser may be on another machine.
    pub async fn by_pasted_code(
        &self,
        request: &Authorization<'_>,
        visit: &Visit<'_>,
    ) -> Result<Grant, Problem> {
        let pending = self.begin(request);
        visit.show("in a browser, on any machine", &pending.page);
        visit.person.tell("Then paste the code, or the address of the last page even if it fails.");
        let pasted = visit.person.ask_secret("Code or address")?;
        let pasted = pasted.expose().trim();
        let code = match Url::parse(pasted).ok().filter(|url| url.query().is_some()) {
            Some(address) => outcome(&address, &pending.state).ok_or_else(|| {
                Problem::lasting("that address is not the end of this login")
                    .hint("log in again, and paste the address that has `code=` in it")
            })??,
            None => pasted.into(),
        };
        self.finish(request, &pending, &code).await
    }

    fn begin(&self, request: &Authorization<'_>) -> Pending {
        let (mut page, state) = (request.endpoint.clone(), random_text());
        let verifier = request.uses_pkce.then(|| Secret::from(random_text()));
        page.query_pairs_mut().extend_pairs(request.parameters).extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", request.redirect),
            ("state", &state),
        ]);
        if let Some(verifier) = &verifier {
            let hash = digest(&SHA256, verifier.expose().as_bytes());
            page.query_pairs_mut()
                .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(hash))
                .append_pair("code_challenge_method", "S256");
        }
        Pending { page, state, verifier }
    }

    async fn finish(
        &self,
        request: &Authorization<'_>,
        pending: &Pending,
        code: &Secret,
    ) -> Result<Grant, Problem> {
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code.expose()),
            ("redirect_uri", request.redirect),
        ];
        form.extend(pending.verifier.as_ref().map(|it| ("code_verifier", it.expose())));
        self.redeem(&form).await
    }
}

/// The code or the error in a redirect. `None` if it does not answer the request with this state.
pub(super) fn outcome(address: &Url, state: &str) -> Option<Result<Secret, Problem>> {
    let field = |name| address.query_pairs().find(|(it, _)| it == name).map(|(_, value)| value);
    field("state").filter(|given| given == state)?;
    match field("error") {
        Some(code) => Some(Err(refused(&code, field("error_description").as_deref()))),
        None => field("code").map(|code| Ok(code.as_ref().into())),
    }
}
