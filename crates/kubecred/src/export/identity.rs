//! Telling whether a context's new credential is that of the user whom the export started with.

use std::time::Duration;

use kubecred_api::http::{HttpPool, Response, StatusCode};
use kubecred_api::kubernetes::KubeClient;
use kubecred_api::oauth::jwt::Jwt;
use kubecred_protocol::{Credential, Error, ExportedLease, Key, Result};
use kubecred_sources::Sources;

use super::contexts::ExportedContext;
use crate::client::wrapped_plugin::key_of;
use crate::reviews::{UserInfo, self_subject_review};
use crate::runtime::block_on;

/// Perhaps only the machine that receives the export can reach the cluster.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(5);

/// What is known of a credential's user. The first variant that applies is used.
pub enum Identity {
    /// The user of the login that the lease was made from.
    Login(String),
    /// A JWT's issuer and subject.
    Subject(String),
    /// The user that the cluster names.
    ClusterUser { name: String, uid: String },
    /// The files and variables that decide a plugin's user.
    PluginKey(Key),
    /// The cluster refuses the credential, so the export has not acted as any user yet.
    Refused,
    /// Nothing would show a change of user.
    Unknown,
}

impl Identity {
    pub fn of(context: &ExportedContext, exported: &ExportedLease) -> Self {
        let credential = &exported.lease.credential;
        if let Some(user) = &exported.identity {
            return Self::Login(user.clone());
        }
        if let Some(subject) = subject(credential) {
            return Self::Subject(subject);
        }
        let response = ask_cluster(context, credential).ok();
        if let Some(Ok(user)) = response.as_ref().map(UserInfo::from_review) {
            return Self::ClusterUser { name: user.username, uid: user.uid };
        }
        if let Some(key) = plugin_key(context) {
            return Self::PluginKey(key);
        }
        // Rancher's proxy answers an invalid token with 403.
        match response.map(|response| response.status) {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Self::Refused,
            _ => Self::Unknown,
        }
    }

    /// Fails unless the lease is this user's. An unknown user becomes the first that is known.
    pub fn check(&mut self, context: &ExportedContext, exported: &ExportedLease) -> Result<()> {
        let credential = &exported.lease.credential;
        let is_same = match self {
            Self::Login(user) => exported.identity.as_ref() == Some(user),
            Self::Subject(first) => subject(credential).as_ref() == Some(first),
            Self::ClusterUser { name, uid } => {
                let user = ask_cluster(context, credential)
                    .and_then(|response| UserInfo::from_review(&response))
                    .map_err(|error| error.context("cannot check who owns the new credential"))?;
                // On EKS the name has a session's id, and only the uid stays the same.
                user.username == *name || !uid.is_empty() && user.uid == *uid
            }
            Self::PluginKey(key) => plugin_key(context) == Some(*key),
            Self::Refused | Self::Unknown => {
                *self = Self::of(context, exported);
                true
            }
        };
        if is_same {
            return Ok(());
        }
        Err(Error::permanent("its user has changed, and an export stays with its first user")
            .hint("log in as that user again, or start a new export"))
    }
}

fn subject(credential: &Credential) -> Option<String> {
    let jwt = Jwt::parse(credential.token.as_ref()?)?;
    Some(format!("{} {}", jwt.claims["iss"], jwt.claims["sub"].as_str()?))
}

fn ask_cluster(context: &ExportedContext, credential: &Credential) -> Result<Response> {
    let client =
        KubeClient::new(&HttpPool::default(), context.endpoint.clone(), credential.clone());
    block_on(async {
        let review = tokio::time::timeout(REVIEW_TIMEOUT, self_subject_review(&client)).await;
        review.map_err(|_| Error::transient("the cluster does not answer"))?
    })
}

fn plugin_key(context: &ExportedContext) -> Option<Key> {
    let request = Sources::new().parse(&context.source.invocation).ok()?;
    key_of(request.wrapped_plugin()?).ok().map(|key| key.key)
}
