//! The settings that kubecred writes into a profile before the browser starts.

use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// Chromium's codes for a wrong name, wrong dates and an unknown CA. kubecred has judged all three
/// by the login's own trust settings.
const CERTIFICATE_ERRORS: [i32; 3] = [-200, -201, -202];
/// Longer than any login waits.
const EXCEPTION_LIFETIME: Duration = Duration::from_hours(1);
/// Chromium counts time from the year 1601.
const EPOCH_DIFFERENCE: Duration = Duration::from_hours(134_774 * 24);

/// Makes the browser accept this certificate chain from `host`, and save no password.
pub fn write(profile: &Path, host: &str, chain: &[Vec<u8>]) -> io::Result<()> {
    let folder = profile.join("Default");
    kubecred_os::create_private_folder(&folder)?;
    // A kept profile would reopen the last login's tabs.
    for name in ["Sessions", "Sessions_Encrypted"] {
        let _ = fs::remove_dir_all(folder.join(name));
    }
    let path = folder.join("Preferences");
    let saved = fs::read(&path).ok().and_then(|text| serde_json::from_slice(&text).ok());
    let mut preferences = saved.unwrap_or_default();
    for (name, value) in [
        ("credentials_enable_service", json!(false)),
        // After a kill, the browser would offer to restore its pages.
        ("profile.exit_type", json!("Normal")),
        ("profile.content_settings.exceptions.ssl_cert_decisions", exception(host, chain)),
    ] {
        *name.split('.').fold(&mut preferences, child) = value;
    }
    // This keeps Rancher's cookie readable if the window is closed right after the login. On macOS
    // and Windows the browser signs this setting, and reports an unsigned value as tampering.
    if cfg!(target_os = "linux") {
        *child(child(&mut preferences, "session"), "restore_on_startup") = json!(1);
    }
    fs::write(path, preferences.to_string())
}

/// The exception that Chromium itself stores when a person accepts one host's certificate.
///
/// `--ignore-certificate-errors-spki-list` is no substitute. It applies to every host, and to any
/// chain that merely includes the listed certificate, which an impostor can append to its own.
fn exception(host: &str, chain: &[Vec<u8>]) -> Value {
    // Chromium hashes the chain as far as it has followed it, so each length gets an entry.
    let hashes = (1..=chain.len())
        .map(|length| BASE64_STANDARD.encode(Sha256::digest(chain[..length].concat())));
    let allowed: Map<_, _> = hashes
        .flat_map(|hash| CERTIFICATE_ERRORS.map(|code| (format!("{code}{hash}"), json!(1))))
        .collect();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let expires = (EPOCH_DIFFERENCE + now + EXCEPTION_LIFETIME).as_micros().to_string();
    let setting =
        json!({"version": 1, "cert_exceptions_map": allowed, "decision_expiration_time": expires});
    // Chromium files an exception under port 443, whatever the server's port.
    json!({format!("https://{host}:443,*"): {"setting": setting}})
}

fn child<'a>(parent: &'a mut Value, name: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[name]
}
