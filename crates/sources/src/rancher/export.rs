//! Marking an export's tokens, and revoking them.
//!
//! The tokens are found by their descriptions, so revoking them needs no record of the replaced
//! ones, and works after a restart of the daemon or a new login.

use kubecred_api::rancher::{RancherClient, TokenRecord};
use kubecred_protocol::Result;

/// The text that marks an export's token. In the description it follows the login's first token id.
pub fn export_mark(export_id: &str) -> String {
    format!(", export {export_id}")
}

/// Deletes the export's tokens, and those that kubecred has made with them. Returns the ids of the
/// export's unscoped tokens, which are the ones that a job can log in with.
pub async fn revoke_export(
    client: &RancherClient,
    user: &str,
    export_id: &str,
) -> Result<Vec<String>> {
    let mark = export_mark(export_id) + ",";
    let mut listed = list_kubecred_tokens(client, user).await?;
    let own: Vec<_> = listed.extract_if(.., |token| token.description.contains(&mark)).collect();
    let unscoped = own.iter().filter(|token| token.cluster.is_none());
    let unscoped: Vec<_> = unscoped.map(|token| token.id.clone()).collect();
    let made_with_unscoped = |tokens: Vec<TokenRecord>| {
        let is_made = |token: &TokenRecord| {
            token.origin().is_some_and(|it| unscoped.iter().any(|id| id == it.first_token_id))
        };
        tokens.into_iter().filter(is_made).map(|token| token.id).collect()
    };
    // The export's own tokens go last, because a retry needs them to find the others.
    client.delete_tokens(made_with_unscoped(listed)).await?;
    client.delete_tokens(own.into_iter().map(|token| token.id).collect()).await?;
    // Until the unscoped tokens were deleted, the daemon could still make new tokens with them.
    if !unscoped.is_empty() {
        client.delete_tokens(made_with_unscoped(list_kubecred_tokens(client, user).await?)).await?;
    }
    Ok(unscoped)
}

async fn list_kubecred_tokens(client: &RancherClient, user: &str) -> Result<Vec<TokenRecord>> {
    let (mut tokens, ext_error) = client.list_tokens(user).await?;
    tokens.retain(|token| token.kind.is_ours());
    ext_error.filter(|_| client.has_ext_bearer()).map_or(Ok(tokens), Err)
}
