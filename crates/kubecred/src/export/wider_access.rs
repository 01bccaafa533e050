//! Asking before an export gives its receiver more than its clusters, or gives them for longer.

use kubecred_login::Prompter;
use kubecred_protocol::{Error, Lease, Result, Scope};

use super::contexts::{ExportedContext, list_names};
use super::credential::known_expiry;
use crate::exec_args::TokenEntry;

/// What the receiver of a credential could do beyond the export.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WiderAccess {
    ability: &'static str,
    reason: &'static str,
}

impl WiderAccess {
    pub const UNKNOWN_USER: Self = Self {
        ability: "would get another user's credential if the plugin's login changed",
        reason: "neither the credential nor the cluster names its user, and the plugin has no \
                 --key-file or --key-env",
    };

    pub fn of(context: &ExportedContext, lease: &Lease) -> Option<Self> {
        const GET_TOKEN: &str =
            "could get a token for all your clusters that outlasts the export and your logout";
        const ACT_AS_YOU: &str = "could act as you in all of Rancher, and create tokens that \
                                  outlast the export and your logout";
        if TokenEntry::parse(&context.source.arguments()).is_none() {
            return known_expiry(lease).is_none().then_some(Self {
                ability: "might keep its access after the export",
                reason: "the plugin does not say when its credential expires",
            });
        }
        let (ability, reason) = match Scope::of(&lease.details) {
            Scope::Holds => return None,
            Scope::KubeconfigTokens => {
                (GET_TOKEN, "Rancher's setting kubeconfig-generate-token is true")
            }
            Scope::Unknown => (
                GET_TOKEN,
                "Rancher's setting kubeconfig-generate-token cannot be read, and is true by default",
            ),
            Scope::LocalCluster => (ACT_AS_YOU, "no token can be limited to the cluster `local`"),
            Scope::NotEnforced => {
                (ACT_AS_YOU, "this Rancher cannot limit an ext login's tokens to a cluster")
            }
            Scope::Unscoped => (ACT_AS_YOU, "the token is not limited to a cluster"),
        };
        Some(Self { ability, reason })
    }

    /// The error for a replacement that gives this access, to which nobody has agreed.
    pub fn withheld(self) -> Error {
        let Self { ability, reason } = self;
        Error::permanent(format!("the receiver of a new credential {ability}, because {reason}"))
            .hint("if you trust the receiver, start the export again with --allow-wider-access")
    }
}

/// Asks once about all contexts, which are given by name. With no terminal, it refuses.
pub fn confirm(contexts: &[(&str, WiderAccess)], prompter: &dyn Prompter) -> Result<()> {
    let mut groups: Vec<(WiderAccess, Vec<&str>)> = Vec::new();
    for (name, access) in contexts {
        match groups.iter_mut().find(|(other, _)| other == access) {
            Some((_, names)) => names.push(name),
            None => groups.push((*access, vec![name])),
        }
    }
    let Some((WiderAccess { ability, reason }, names)) = groups.first() else { return Ok(()) };
    if !prompter.can_prompt() {
        let names = list_names(names);
        let message = format!("cannot export {names}: the receiver {ability}, because {reason}");
        return Err(
            Error::permanent(message).hint("if you trust the receiver, add --allow-wider-access")
        );
    }
    for (WiderAccess { ability, reason }, names) in &groups {
        let names = list_names(names);
        prompter.show(&format!("Whoever receives {names} {ability}, because {reason}."));
    }
    if prompter.confirm("Export anyway?", false)? {
        Ok(())
    } else {
        Err(Error::permanent("cancelled; nothing was exported"))
    }
}
