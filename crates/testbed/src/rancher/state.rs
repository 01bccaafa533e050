//! All that the double knows, behind one lock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::azure_state::Azure;
use super::cluster::Registered;
use super::dashboard_state::Dashboard;
use super::http::Call;
use super::object_store::ObjectStore;
use super::tokens::Token;
use super::{Cluster, Fault, FaultRule, Generation, Provider, Switch, User};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedRequest {
    pub method: String,
    /// With the query.
    pub path: String,
    /// The name of the token that was sent, valid or not.
    pub token: Option<String>,
    pub arrived: Instant,
    pub is_http2: bool,
}

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub fn new(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    /// A test that panicked under the lock still needs the server while it cleans up.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct State {
    pub generation: Generation,
    pub switches: HashSet<Switch>,
    pub url: String,
    pub clock_offset: SignedDuration,
    pub page_size: usize,
    /// Only those that differ from their defaults.
    pub settings: HashMap<String, String>,
    /// The names of the settings that an environment variable fixes.
    pub settings_from_env: HashSet<String>,
    pub settings_list: ListBehavior,
    pub providers: BTreeSet<Provider>,
    pub users: Vec<User>,
    pub deactivated: HashSet<String>,
    pub administrators: HashSet<String>,
    pub must_change_password: HashSet<String>,
    pub tokens: BTreeMap<String, Token>,
    /// Kept because authorized endpoints learn of a deletion late.
    pub deleted_tokens: HashMap<String, Token>,
    pub clusters: BTreeMap<String, Registered>,
    pub ace_delay: Duration,
    pub browser_results: HashMap<String, Value>,
    pub azure: Azure,
    pub dashboard: Dashboard,
    pub faults: Vec<FaultRule>,
    pub requests: Vec<LoggedRequest>,
    pub login_attempts: usize,
    pub object_store: Option<Arc<ObjectStore>>,
}

impl State {
    pub fn new(generation: Generation) -> Self {
        Self {
            generation,
            switches: HashSet::new(),
            url: String::new(),
            clock_offset: SignedDuration::ZERO,
            page_size: 1000,
            settings: HashMap::new(),
            settings_from_env: HashSet::new(),
            settings_list: ListBehavior::Filters,
            providers: BTreeSet::from([Provider::Local]),
            users: Vec::new(),
            deactivated: HashSet::new(),
            administrators: HashSet::new(),
            must_change_password: HashSet::new(),
            tokens: BTreeMap::new(),
            deleted_tokens: HashMap::new(),
            clusters: BTreeMap::new(),
            ace_delay: Duration::ZERO,
            browser_results: HashMap::new(),
            azure: Azure::default(),
            dashboard: Dashboard::default(),
            faults: Vec::new(),
            requests: Vec::new(),
            login_attempts: 0,
            object_store: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.clock_offset
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }

    pub fn since(&self, generation: Generation) -> bool {
        self.generation >= generation
    }

    pub fn add_user(&mut self, name: &str, password: &str, provider: Provider) -> User {
        let letters: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
        let mut id = format!("u-{}", letters.to_lowercase());
        while self.users.iter().any(|user| user.id == id) {
            id.push('x');
        }
        let display_name =
            if provider == Provider::Local { name.to_owned() } else { format!("Dr {name}") };
        let user = User {
            id,
            name: name.to_owned(),
            display_name,
            password: password.to_owned(),
            provider,
        };
        self.providers.insert(provider);
        self.users.push(user.clone());
        user
    }

    pub fn deactivate(&mut self, user_id: &str) {
        self.deactivated.insert(user_id.to_owned());
        let now = self.now();
        // Unlike v3 tokens, these do not recover when the user does.
        for token in self.tokens.values_mut().filter(|token| token.ext && token.user.id == user_id)
        {
            token.revoked = Some(now);
        }
    }

    pub fn is_administrator(&self, user: &User) -> bool {
        self.administrators.contains(&user.id)
    }

    /// Whether `user` may reach the cluster.
    pub fn admits(&self, cluster: &Cluster, user: &User) -> bool {
        self.is_administrator(user) || cluster.has_member(user)
    }

    /// The person at the browser: the newest user of an enabled provider among `providers`.
    pub fn browser_user(&self, providers: &[Provider]) -> Option<User> {
        let fits = |user: &&User| {
            providers.contains(&user.provider) && self.providers.contains(&user.provider)
        };
        self.users.iter().rfind(fits).cloned()
    }

    pub(super) fn take_fault(&mut self, call: &Call) -> Option<Fault> {
        let request = format!("{} {}", call.method(), call.target());
        let mut rules = self.faults.iter_mut();
        let rule = rules.find(|rule| rule.remaining > 0 && request.starts_with(&rule.request))?;
        rule.remaining -= 1;
        Some(rule.fault.clone())
    }
}

/// How the double answers `GET /v3/settings?name_in=...`, which Rancher does not document.
#[derive(Clone, Copy, Debug)]
pub enum ListBehavior {
    /// As Rancher 2.15 does.
    Filters,
    IgnoresFilter,
    MatchesNothing,
    /// Answers with this status.
    Refuses(u16),
    /// Leaves the last setting for another page.
    Pages,
}
