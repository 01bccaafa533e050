//! Listing a resource one page at a time, so that memory does not grow with the list.

use kubecred_protocol::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::resource_client::{Resource, ResourceClient};
use crate::http::{Method, StatusCode};

/// How many times a list may expire without reaching a new object.
const MAX_EXPIRIES: usize = 3;

/// An object in a list. Kubernetes lists cluster-scoped objects in the order of their names.
pub trait Named: DeserializeOwned {
    fn name(&self) -> &str;
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

/// The `Status` of a 410 response.
#[derive(Deserialize)]
struct Expired {
    metadata: PageMetadata,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

impl PageMetadata {
    fn next(self) -> Option<String> {
        self.r#continue.filter(|next| !next.is_empty())
    }
}

impl ResourceClient {
    /// Calls `visit` once for each object. Returns whether the server has this resource.
    pub async fn list<T: Named>(
        &self,
        resource: Resource,
        mut visit: impl FnMut(T),
    ) -> Result<bool> {
        let collection = self.url(resource, &[]).await;
        let (mut next, mut last_name) = (None::<String>, String::new());
        let (mut visited_through, mut expiries) = (String::new(), 0);
        loop {
            // A page may have failed because it was too large or too slow, so a retry asks for less.
            let url = |failures: usize| {
                let (mut url, limit) = (collection.clone(), resource.page_size >> (3 * failures));
                url.query_pairs_mut()
                    .extend_pairs(next.iter().map(|next| ("continue", next)))
                    .append_pair("limit", &limit.max(1).to_string());
                url
            };
            let response = self.send("list", resource, Method::GET, url, None).await?;
            if response.status == StatusCode::NOT_FOUND && last_name.is_empty() {
                return Ok(false);
            }
            if response.status == StatusCode::GONE && expiries < MAX_EXPIRIES {
                // The API server offers a `continue` that goes on in its newest data. If it offers
                // none, the list starts again, and skips the objects that have been visited.
                next = response.parse::<Expired>().and_then(|it| it.metadata.next());
                visited_through.clone_from(&last_name);
                expiries += 1;
                continue;
            }
            let page: Page<T> = self.read("list", resource, &response).await?;
            for object in page.items.into_iter().flatten() {
                if object.name() > visited_through.as_str() {
                    object.name().clone_into(&mut last_name);
                    expiries = 0;
                    visit(object);
                }
            }
            match page.metadata.next() {
                None => return Ok(true),
                same if same == next => {
                    let message = format!("cannot list {resource}: the server repeats one page");
                    return Err(Error::permanent(message).hint("check for a caching proxy"));
                }
                new => next = new,
            }
        }
    }
}
