//! Following the pages of a list, in Kubernetes' form and in that of Rancher's `/v3` API.

use kubecred_protocol::{Error, Result};
use serde::Deserialize;
use url::Url;

/// Stops a listing whose server always offers another page.
const MAX_PAGES: usize = 1000;

#[derive(Deserialize)]
pub struct Page<T> {
    /// Null in an empty Kubernetes list. It must be present, or any JSON would pass for a list.
    #[serde(alias = "items", deserialize_with = "Option::deserialize")]
    #[serde(bound = "T: Deserialize<'de>")]
    data: Option<Vec<T>>,
    metadata: Option<NextPage>,
    pagination: Option<NextPage>,
}

#[derive(Deserialize)]
struct NextPage {
    /// Kubernetes gives a token, and Rancher a link.
    #[serde(alias = "continue")]
    next: Option<String>,
}

/// A position in a list. Get the page at [`Self::next_url`], and pass it to [`Self::advance`].
pub struct Pages {
    first: Url,
    next: Option<Url>,
    count: usize,
}

impl Pages {
    pub fn new(first: Url) -> Self {
        Self { next: Some(first.clone()), first, count: 0 }
    }

    /// `None` after the last page.
    pub fn next_url(&self) -> Option<Url> {
        self.next.clone()
    }

    /// Moves past `page`, and returns its items.
    pub fn advance<T>(&mut self, page: Page<T>) -> Result<Vec<T>> {
        let host = self.first.host_str().unwrap_or_default().to_owned();
        if page.data.is_none() && page.metadata.is_none() {
            return Err(Error::transient(format!("{host} sent an unexpected response")));
        }
        let current = self.next.take();
        if let Some(token) = next_in(page.metadata) {
            self.continue_at(Some(&token));
        } else if let Some(link) = next_in(page.pagination) {
            // Only the link's query is used, so that the bearer never goes to another host.
            let mut url = self.first.clone();
            url.set_query(link.split_once('?').map(|(_, query)| query));
            self.next = Some(url);
        }
        self.count += 1;
        if self.next == current {
            let error = Error::permanent(format!("{host} repeats one page of a list"));
            return Err(error.hint("check for a caching proxy"));
        }
        if self.next.is_some() && self.count >= MAX_PAGES {
            return Err(Error::permanent(format!("{host} lists more than {MAX_PAGES} pages")));
        }
        Ok(page.data.unwrap_or_default())
    }

    /// Moves to a Kubernetes `continue` token, or with `None` to the start.
    pub fn continue_at(&mut self, token: Option<&str>) {
        let mut url = self.first.clone();
        if let Some(token) = token {
            url.query_pairs_mut().append_pair("continue", token);
        }
        self.next = Some(url);
    }
}

fn next_in(field: Option<NextPage>) -> Option<String> {
    field?.next.filter(|next| !next.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pages() -> Pages {
        Pages::new("https://a.test/list?limit=2".parse().unwrap())
    }

    fn advance(pages: &mut Pages, page: Value) -> Result<Vec<u8>> {
        pages.advance(serde_json::from_value(page).unwrap())
    }

    #[test]
    fn both_forms_lead_to_the_next_page_on_the_same_host() {
        let kubernetes = json!({"items": [1], "metadata": {"continue": "a&b"}});
        let rancher = json!({"data": [1], "pagination": {"next": "https://b.test/x?marker=c"}});
        for (page, query) in [(kubernetes, "limit=2&continue=a%26b"), (rancher, "marker=c")] {
            let mut pages = pages();
            assert_eq!(advance(&mut pages, page), Ok(vec![1]));
            assert_eq!(pages.next_url().unwrap().as_str(), format!("https://a.test/list?{query}"));
            let last = json!({"items": null, "metadata": {"continue": ""}});
            assert_eq!(advance(&mut pages, last), Ok(vec![]));
            assert_eq!(pages.next_url(), None);
        }
    }

    #[test]
    fn a_list_that_cannot_end_and_a_reply_that_is_no_list_are_errors() {
        let page =
            |number: usize| json!({"items": [], "metadata": {"continue": number.to_string()}});
        let mut repeating = pages();
        assert!(advance(&mut repeating, page(1)).is_ok());
        assert!(advance(&mut repeating, page(1)).is_err());
        let mut endless = pages();
        let failed_at = (1..2000).find(|&number| advance(&mut endless, page(number)).is_err());
        assert_eq!(failed_at, Some(MAX_PAGES));
        assert!(advance(&mut pages(), json!({"data": null})).is_err());
    }
}
