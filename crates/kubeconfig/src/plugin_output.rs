//! Decoding an exec plugin's output, which kubectl reads with the same decoder as a kubeconfig.

use std::path::Path;

use serde_json::Value;

use crate::yaml;

/// Decodes JSON, or the first YAML document. No error is returned, as it could quote a token.
pub fn decode_plugin_output(bytes: &[u8]) -> Option<Value> {
    if bytes.trim_ascii_start().starts_with(b"{") {
        return serde_json::from_str(&String::from_utf8_lossy(bytes)).ok();
    }
    yaml::parse(bytes, Path::new("stdout")).ok()
}
