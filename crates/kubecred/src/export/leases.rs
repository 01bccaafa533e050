//! The leases that an export hands out. Every one has passed the checks of its user and its scope.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubecred_login::{NoPrompter, Prompter};
use kubecred_protocol::{Error, ExportedLease, Result, Timestamp};
use kubecred_sources::Sources;

use super::contexts::{Export, ExportedContext, cannot_export};
use super::credential::known_expiry;
use super::identity::Identity;
use super::wider_access::{self, WiderAccess};
use crate::parallel;
use crate::supervisor::Supervisor;
use crate::terminal::Terminal;

/// One lease may expire while another is being replaced.
const MAX_REPLACEMENT_ROUNDS: usize = 3;

/// A context's lease, and what its replacements must keep to.
pub struct ContextLease {
    export: Arc<Export>,
    index: usize,
    pub current: ExportedLease,
    identity: Identity,
    allows_wider_access: bool,
}

impl ContextLease {
    pub fn context(&self) -> &ExportedContext {
        &self.export.contexts[self.index]
    }

    /// Asks the daemon again. After a failure, the current lease stays.
    pub fn refresh(&mut self) -> Result<()> {
        let context = &self.export.contexts[self.index];
        let new = context.source.fetch(&NoPrompter)?;
        if new.lease.credential != self.current.lease.credential {
            self.identity.check(context, &new)?;
            if !self.allows_wider_access
                && let Some(access) = WiderAccess::of(context, &new.lease)
            {
                return Err(access.withheld());
            }
        }
        self.current = new;
        Ok(())
    }

    /// A plugin may print an expiry that has already passed, only so that no client caches it.
    fn has_expired(&self) -> bool {
        let lease = &self.current.lease;
        known_expiry(lease).is_some_and(|at| lease.issued_at < at && at <= Timestamp::now())
    }
}

/// A lease for each context of an export that keeps running.
pub fn first_leases(
    export: &Arc<Export>,
    supervisor: &mut Supervisor,
) -> Result<Vec<ContextLease>> {
    fetch_and_confirm(export, supervisor, Refreshing::Continuous)
}

/// A lease for each context of `export --once`, ready to be handed out.
pub fn one_time_leases(
    export: &Arc<Export>,
    supervisor: &mut Supervisor,
) -> Result<Vec<ContextLease>> {
    replace_due(fetch_and_confirm(export, supervisor, Refreshing::Never)?, supervisor)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refreshing {
    Continuous,
    Never,
}

/// This is the only time at which an export may prompt.
fn fetch_and_confirm(
    export: &Arc<Export>,
    supervisor: &mut Supervisor,
    refreshing: Refreshing,
) -> Result<Vec<ContextLease>> {
    let export = export.clone();
    supervisor.prepare(move || {
        let terminal = Terminal::open()?;
        let mut leases = Vec::new();
        let mut wider = Vec::new();
        for (index, current) in fetch_all(&export.contexts, &terminal)?.into_iter().enumerate() {
            let context = &export.contexts[index];
            let access = WiderAccess::of(context, &current.lease);
            wider.extend(access.map(|access| (context.name.as_str(), access)));
            leases.push(ContextLease {
                export: export.clone(),
                index,
                current,
                identity: Identity::Unknown,
                allows_wider_access: export.allows_wider_access || access.is_some(),
            });
        }
        let identify = |lease: &mut ContextLease| {
            lease.identity = Identity::of(lease.context(), &lease.current);
        };
        parallel::for_each(&mut leases, identify, drop);
        for (lease, context) in leases.iter().zip(&export.contexts) {
            if refreshing == Refreshing::Continuous && matches!(lease.identity, Identity::Unknown) {
                wider.push((context.name.as_str(), WiderAccess::UNKNOWN_USER));
            }
        }
        if !export.allows_wider_access {
            wider_access::confirm(&wider, &terminal)?;
        }
        Ok(leases)
    })
}

/// A lease for each context. Contexts that may need a login, or whose plugin may prompt, are
/// fetched one at a time, and the others together.
fn fetch_all(contexts: &[ExportedContext], prompter: &dyn Prompter) -> Result<Vec<ExportedLease>> {
    let fetch = |context: &ExportedContext| {
        context.source.fetch(prompter).map_err(|error| cannot_export(error, &context.name))
    };
    let (sources, mut logins, mut fetched) = (Sources::new(), BTreeSet::new(), Vec::new());
    for context in contexts {
        let may_prompt = sources.parse(&context.source.invocation).map_or(true, |request| {
            let login = request.interactive_login();
            let is_first_of_login = login.is_some_and(|key| logins.insert(key));
            is_first_of_login || request.wrapped_plugin().is_some()
        });
        fetched.push(if may_prompt { Some(fetch(context)?) } else { None });
    }
    parallel::try_map_calls(contexts.iter().zip(fetched), |(context, fetched)| match fetched {
        Some(lease) => Ok(lease),
        None => fetch(context),
    })
}

/// Replaces the leases that have aged during a prompt, or while later contexts were fetched. Call
/// this just before they are handed out.
pub fn replace_due(
    mut leases: Vec<ContextLease>,
    supervisor: &mut Supervisor,
) -> Result<Vec<ContextLease>> {
    supervisor.prepare(move || {
        for _ in 0..MAX_REPLACEMENT_ROUNDS {
            parallel::try_map_calls(&mut leases, |lease| {
                if Timestamp::now() < lease.current.renew_at {
                    return Ok(());
                }
                match lease.refresh() {
                    Err(error) if lease.has_expired() => {
                        Err(cannot_export(error, &lease.context().name))
                    }
                    Ok(()) | Err(_) => Ok(()),
                }
            })?;
            if !leases.iter().any(ContextLease::has_expired) {
                return Ok(leases);
            }
        }
        Err(Error::permanent("some credentials expire before the others are ready")
            .hint("raise --ttl, or export fewer contexts"))
    })
}
