//! Reaching past a lab's API server to its etcd, for what the API does slowly or not at all.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::blocking::Client;
use serde_json::{Value, json};

/// etcd's limit on the operations in one transaction.
const MAX_OPERATIONS: usize = 128;

pub struct Etcd {
    pub(crate) url: String,
    pub(crate) client: Client,
}

impl Etcd {
    /// Stores cluster-scoped custom objects, given as names and JSON, as the API server would. This
    /// is many times faster than creating them, and keeps their `creationTimestamp`.
    pub fn put(&self, group: &str, plural: &str, objects: impl Iterator<Item = (String, String)>) {
        let mut operations = objects.map(|(name, object)| {
            let [key, value] = [format!("/registry/{group}/{plural}/{name}"), object].map(encode);
            format!(r#"{{"request_put":{{"key":"{key}","value":"{value}"}}}}"#)
        });
        loop {
            let batch: Vec<_> = operations.by_ref().take(MAX_OPERATIONS).collect();
            if batch.is_empty() {
                return;
            }
            self.post("txn", format!(r#"{{"success":[{}]}}"#, batch.join(",")));
        }
    }

    /// Deletes every object of an API group.
    pub fn delete_group(&self, group: &str) {
        // `0` is the character after `/`.
        let [key, end] = ["/", "0"].map(|last| encode(format!("/registry/{group}{last}")));
        self.post("deleterange", json!({"key": key, "range_end": end}).to_string());
    }

    /// Drops all history, as the API server does every five minutes. Every `continue` expires.
    pub fn compact(&self) {
        let written = self.post("put", json!({"key": encode("/compacted".into())}).to_string());
        self.post("compaction", json!({"revision": written["header"]["revision"]}).to_string());
    }

    fn post(&self, call: &str, body: String) -> Value {
        let request = self.client.post(format!("{}/v3/kv/{call}", self.url)).body(body);
        let response = request.send().expect("reach etcd");
        let (status, text) = (response.status(), response.text().expect("read etcd's reply"));
        assert!(status.is_success(), "etcd's {call}: {text}");
        serde_json::from_str(&text).expect("JSON from etcd")
    }
}

fn encode(text: String) -> String {
    BASE64_STANDARD.encode(text)
}
