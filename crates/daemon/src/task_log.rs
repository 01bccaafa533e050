//! The log's line for each task that succeeds.

use kubecred_lifecycle::TaskOutput;
use kubecred_protocol::{Label, Revocation, Timestamp, Validity, printable};

pub fn log_output(now: Timestamp, label: &Label, output: &TaskOutput) {
    let lifetime = |end: Timestamp| format!("{}s", end.since(now).as_secs());
    match output {
        TaskOutput::Login(login) => {
            let lifetime = login.expires_at.map_or("ever".into(), lifetime);
            tracing::info!("{label}: holding login {} for {lifetime}", printable(&login.id));
        }
        TaskOutput::Issued(issued) => {
            let Ok(lease) = &issued.lease else { return };
            let lifetime = lifetime(lease.expires_at);
            tracing::info!("{label}: new token {} for {lifetime}", printable(&lease.id));
        }
        TaskOutput::Checked(Validity::Valid) => tracing::debug!("{label}: the token is valid"),
        TaskOutput::Checked(Validity::NeedsRenewal) => {
            tracing::info!("{label}: the token needs renewal");
        }
        TaskOutput::Checked(Validity::Revoked) => tracing::info!("{label}: the token was revoked"),
        TaskOutput::CheckedBatch(batch) => {
            let revoked =
                batch.validities.iter().filter(|validity| **validity == Validity::Revoked).count();
            if revoked > 0 {
                let login = label.without_scope();
                let all = batch.validities.len();
                tracing::info!("{login}: {revoked} of {all} tokens were revoked");
            }
        }
        TaskOutput::Revoked(Revocation::Revoked(count)) => {
            tracing::info!("{label}: revoked {count} tokens");
        }
        TaskOutput::Revoked(Revocation::Partial { count, remainder }) => {
            tracing::warn!("{label}: revoked {count} tokens. {}", printable(remainder));
        }
        TaskOutput::Verified(_) => tracing::info!("{label}: the server accepts the login"),
        TaskOutput::CannotVerify
        | TaskOutput::NotRevoked(..)
        | TaskOutput::Revoked(Revocation::Unsupported) => {}
    }
}
