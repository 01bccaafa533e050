//! Whether the scope of a Rancher token holds. Only this file decides that.

use kubecred_api::rancher::TokenRecord;
use kubecred_api::rancher::settings::LeaseSettings;
use kubecred_protocol::Scope;

/// The cluster that Rancher runs in. Its leases are unscoped: Rancher redirects a client's discovery
/// requests to its own root, where it refuses scoped tokens, and the scope would confine nothing.
pub const LOCAL_CLUSTER: &str = "local";

/// The scope of `token`, which was asked for with the cluster id `cluster`.
pub fn scope_of(token: &TokenRecord, cluster: Option<&str>, settings: LeaseSettings) -> Scope {
    match (cluster, settings.generates_tokens) {
        (None, _) => Scope::Unscoped,
        (Some(LOCAL_CLUSTER), _) => Scope::LocalCluster,
        _ if token.is_ext() || token.cluster.as_deref() != cluster => Scope::NotEnforced,
        (_, Some(true)) => Scope::KubeconfigTokens,
        (_, None) => Scope::Unknown,
        (_, Some(false)) => Scope::Holds,
    }
}

#[cfg(test)]
mod tests {
    use kubecred_api::rancher::TokenKind;
    use kubecred_protocol::Details;

    use super::*;

    #[test]
    fn a_scope_holds_only_for_a_v3_token_outside_local_on_a_server_that_generates_no_tokens() {
        let prod = Some("c-1");
        for (id, asked, granted, generates_tokens, expected) in [
            ("token-a", prod, prod, Some(false), Scope::Holds),
            ("token-a", prod, prod, Some(true), Scope::KubeconfigTokens),
            ("token-a", prod, prod, None, Scope::Unknown),
            ("token-a", prod, None, Some(false), Scope::NotEnforced),
            ("ext/token-a", prod, prod, Some(false), Scope::NotEnforced),
            ("token-a", Some("local"), Some("local"), Some(false), Scope::LocalCluster),
            ("token-a", Some("local"), None, Some(false), Scope::LocalCluster),
            ("token-a", None, None, Some(false), Scope::Unscoped),
        ] {
            let mut token = TokenRecord::placeholder(id, TokenKind::KubecredLease);
            token.cluster = granted.map(str::to_owned);
            let settings = LeaseSettings { shortest_ttl: None, generates_tokens };
            let mut details = Details::new();
            scope_of(&token, asked, settings).add_to(&mut details);
            assert_eq!(Scope::of(&details), expected);
            assert_eq!(expected.weakness().is_none(), expected == Scope::Holds);
        }
    }
}
