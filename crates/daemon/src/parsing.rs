//! Parsing a caller's request without making other callers wait for its files.
//!
//! A file may be large, or on a network mount that hangs. So code that reads a file runs on a
//! thread of its own.

use std::sync::Arc;

use kubecred_protocol::{Invocation, Key, LoginKey, Result};
use kubecred_sources::{CredentialRequest, ParseContext, Policy, Sources};

use crate::file_reader::FileReader;
use crate::password_hasher::PasswordHasher;
use crate::shared_state::SharedState;

pub struct RequestParser {
    sources: Sources,
    state: Arc<SharedState>,
    pub file_reader: FileReader,
    pub password_hasher: PasswordHasher,
}

impl RequestParser {
    pub fn new(sources: Sources, state: Arc<SharedState>, salt: Key) -> Self {
        let password_hasher = PasswordHasher::new(salt);
        Self { sources, state, file_reader: FileReader::default(), password_hasher }
    }

    /// `None` if the arguments are not a valid command line of any source.
    pub async fn try_parse(
        &self,
        policy: &Arc<Policy>,
        invocation: &Invocation,
    ) -> Result<Option<CredentialRequest>> {
        if !self.sources.parse_reads_files(invocation) {
            return self.sources.try_parse_under(policy, invocation);
        }
        let (sources, policy, owned) = (self.sources.clone(), policy.clone(), invocation.clone());
        let parse = move || sources.try_parse_under(&policy, &owned);
        Box::pin(self.file_reader.run(Some(invocation), parse)).await
    }

    /// Returns the request with its stored keys.
    pub async fn parse(
        &self,
        policy: &Arc<Policy>,
        invocation: &Invocation,
    ) -> Result<Arc<CredentialRequest>> {
        let request = self.try_parse(policy, invocation).await?;
        Ok(self.derive_stored_keys(request.ok_or_else(ParseContext::invalid_arguments)?).await)
    }

    /// Gives a parsed request the keys under which its lease and login are stored. The strings
    /// "stretched" and "descendant" are part of the store's format.
    pub async fn derive_stored_keys(
        &self,
        mut request: CredentialRequest,
    ) -> Arc<CredentialRequest> {
        let spec = &mut request.spec;
        if request.key_derived_from_password {
            let hashed = self.password_hasher.hash(spec.login_key().unwrap_or(spec.key)).await;
            spec.key = Key::builder("stretched").part(hashed.0).part(spec.key.0).finish();
            if let Some(LoginKey::Interactive(key) | LoginKey::Unattended(key)) = &mut spec.login {
                *key = hashed;
            }
        }
        // A lease made with a parent's login must not be served after that login is logged out or
        // replaced by another user's. Both change the login's chain id, so the key includes it.
        if spec.login.is_none()
            && let Some(parent) = &request.parent
        {
            let login = |key| self.state.update(|state, _| state.lifecycle.view().login(&key));
            let chain_id = parent.interactive_login.and_then(login).map(|(_, chain_id)| chain_id);
            spec.key = Key::builder("descendant").part(spec.key.0).optional_part(chain_id).finish();
        }
        Arc::new(request)
    }
}
