//! Caching the server's [`LeaseSettings`], which limit a lease's life and decide its scope.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kubecred_api::rancher::RancherClient;
use kubecred_api::rancher::settings::LeaseSettings;
use kubecred_protocol::{Result, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::recent::{Recent, is_recent, login_token_key};
use crate::TaskContext;

/// How long a changed setting can go unnoticed.
const MAX_AGE: Duration = Duration::from_mins(1);

/// The limit that was read at login. Its serialised names are part of the store's format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LeaseLimit {
    #[serde(flatten)]
    pub settings: LeaseSettings,
    pub read_at: Timestamp,
}

impl LeaseLimit {
    pub fn read_now(settings: LeaseSettings) -> Self {
        Self { settings, read_at: Timestamp::now() }
    }
}

#[derive(Default)]
pub struct LeaseLimitCache {
    recent: Recent<OnceCell<Result<LeaseSettings>>>,
    /// The last limit that was read from each server, however long ago.
    last: Mutex<HashMap<String, Option<Duration>>>,
}

impl LeaseLimitCache {
    /// The limit that [`Self::current`] will probably give.
    pub fn expected(
        &self,
        client: &RancherClient,
        at_login: Option<LeaseLimit>,
    ) -> Option<Duration> {
        let last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.get(client.server.as_str()).copied().unwrap_or_else(|| at_login?.settings.shortest_ttl)
    }

    pub async fn current(
        &self,
        client: &RancherClient,
        at_login: Option<LeaseLimit>,
        context: &TaskContext,
    ) -> Result<LeaseSettings> {
        // A job asks for its tokens right after its login, so reusing that limit saves a request.
        if let Some(limit) =
            at_login.filter(|limit| context.is_job_daemon && is_recent(limit.read_at, MAX_AGE))
        {
            return Ok(limit.settings);
        }
        let key = login_token_key(context)?;
        let settings = self.recent.get_or_fetch(&key, MAX_AGE, client.lease_settings()).await?;
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.insert(client.server.to_string(), settings.shortest_ttl);
        Ok(settings)
    }
}
