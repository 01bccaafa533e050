//! Listing the legacy Secrets of a namespace or a cluster.

use k8s_openapi::api::core::v1 as core;
use kubecred_api::http::{Method, Page, Pages, StatusCode};
use kubecred_api::kubernetes::{KubeClient, LegacySecret, SECRET_TYPE};
use kubecred_protocol::{Error, Result};

/// Lists one namespace, or all of them. Returns `None` if the user may not list Secrets there.
pub async fn list_legacy_secrets(
    client: &KubeClient,
    namespace: Option<&str>,
) -> Result<Option<Vec<LegacySecret>>> {
    let mut first = match namespace {
        Some(namespace) => client.endpoint.namespaced_url(namespace, &["secrets"]),
        None => client.endpoint.url("api/v1/secrets", &[]),
    };
    first
        .query_pairs_mut()
        .append_pair("fieldSelector", &format!("type={SECRET_TYPE}"))
        .append_pair("limit", "500");
    let mut secrets = Vec::new();
    let mut pages = Pages::new(first);
    while let Some(url) = pages.next_url() {
        let response = client.send(Method::GET, url, |request| request).await?;
        if response.is_api_error(StatusCode::FORBIDDEN) {
            return Ok(None);
        }
        let page: Page<core::Secret> =
            response.json().map_err(|_| client.explain_failure(&response, "`list` on secrets"))?;
        secrets.extend(pages.advance(page)?.into_iter().map(LegacySecret::from));
    }
    Ok(Some(secrets))
}

/// Fails if the server says that the namespace does not exist. Many users may not read
/// namespaces, so a refusal is not an error.
pub async fn require_namespace(client: &KubeClient, namespace: &str) -> Result<()> {
    let url = client.endpoint.namespaced_url(namespace, &[]);
    let response = client.send(Method::GET, url, |request| request).await?;
    if response.is_api_error(StatusCode::NOT_FOUND) {
        return Err(Error::permanent(format!("there is no namespace {namespace}"))
            .hint("check the namespace and the cluster"));
    }
    Ok(())
}
