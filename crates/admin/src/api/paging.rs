//! Listing a resource one page at a time, so that memory does not grow with the list.

use kubecred_api::http::{Method, Page, Pages, StatusCode};
use kubecred_protocol::Result;
use serde::de::DeserializeOwned;

use super::resource_client::{Resource, ResourceClient};

/// How many times a list may expire without reaching a new object.
const MAX_EXPIRIES: usize = 3;

/// An object in a list. Kubernetes lists cluster-scoped objects in the order of their names.
pub trait Named: DeserializeOwned {
    fn name(&self) -> &str;
}

impl ResourceClient {
    /// Calls `visit` once for each object. Returns whether the server has this resource.
    pub async fn list<T: Named>(
        &self,
        resource: Resource,
        mut visit: impl FnMut(T),
    ) -> Result<bool> {
        let mut pages = Pages::new(self.url(resource, &[]).await);
        let mut last_name = String::new();
        let mut visited_through = String::new();
        let mut expiries = 0;
        while let Some(page_url) = pages.next_url() {
            // A page may have failed because it was too large or too slow, so a retry asks for less.
            let url = |failures: usize| {
                let limit = (resource.page_size >> (3 * failures)).max(1);
                let mut url = page_url.clone();
                url.query_pairs_mut().append_pair("limit", &limit.to_string());
                url
            };
            let response = self.send("list", resource, Method::GET, url, None).await?;
            if response.status == StatusCode::NOT_FOUND && last_name.is_empty() {
                return Ok(false);
            }
            if response.status == StatusCode::GONE && expiries < MAX_EXPIRIES {
                // The API server offers a `continue` that goes on in its newest data. If it offers
                // none, the list starts again, and skips the objects that have been visited.
                let status = response.error_body().unwrap_or_default();
                pages.continue_at(status["metadata"]["continue"].as_str());
                visited_through.clone_from(&last_name);
                expiries += 1;
                continue;
            }
            let page: Page<T> = self.read("list", resource, &response).await?;
            let objects = pages.advance(page);
            for object in
                objects.map_err(|error| error.context(format!("cannot list {resource}")))?
            {
                if object.name() > visited_through.as_str() {
                    object.name().clone_into(&mut last_name);
                    expiries = 0;
                    visit(object);
                }
            }
        }
        Ok(true)
    }
}
