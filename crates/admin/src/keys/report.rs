//! The report of `kubecred keys status`. Its field names are those of the JSON output.

use std::time::Duration;

use kubecred_console::output::{self, Format, count, line, table};
use kubecred_protocol::{Result, Timestamp};
use kubecred_sources::service_account::{ReadFrom, SIGNING_KEY};
use serde::Serialize;

use super::rotation::{KeyRole, Phase, Rotation, short_id};
use super::snapshot::{ClusterKeyState, StoredToken, namespace_suffix};

/// The longest that a client caches a token, unless it asked for more with `--min-ttl`.
const CLIENT_CACHE_TIME: Duration = Duration::from_mins(10);

#[derive(PartialEq, Serialize)]
pub struct RotationReport {
    server: String,
    pub phase: Phase,
    /// Whether the exit status is 0.
    pub ready: bool,
    signer: String,
    accepted: Option<Vec<AcceptedKey>>,
    logins: Vec<TokenRow>,
    leases: Vec<TokenRow>,
    /// Set if only this namespace's Secrets were listed.
    namespace: Option<String>,
    secrets: Option<Vec<TokenRow>>,
    empty_secrets: Vec<String>,
    advice: Vec<String>,
}

#[derive(PartialEq, Serialize)]
struct AcceptedKey {
    id: String,
    role: KeyRole,
}

#[derive(PartialEq, Serialize)]
struct TokenRow {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    key: Option<String>,
    state: TokenState,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_from: Option<ReadFrom>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum TokenState {
    Current,
    Old,
    /// The token's key is no longer accepted.
    Dead,
    /// The token has an old key, but no client still caches it, and its next use replaces it.
    Idle,
}

impl TokenRow {
    fn new(rotation: &Rotation, name: String, key: Option<String>, is_idle: bool) -> Self {
        let state = match key.as_deref() {
            key if !rotation.is_stale(key) => TokenState::Current,
            _ if is_idle => TokenState::Idle,
            Some(key) if rotation.is_removed(key) => TokenState::Dead,
            _ => TokenState::Old,
        };
        Self { name, id: None, key, state, read_from: None }
    }

    fn from_stored(rotation: &Rotation, token: &StoredToken) -> Self {
        let StoredToken { label, id, details, last_used } = token;
        let name = format!("{} {}", label.account, label.scope).trim_end().into();
        let is_idle = last_used.is_some_and(|used| used + CLIENT_CACHE_TIME < Timestamp::now());
        let row = Self::new(rotation, name, details.get(SIGNING_KEY).cloned(), is_idle);
        Self { id: Some(id.clone()), read_from: ReadFrom::from_details(details), ..row }
    }

    fn cells(&self, kind: &str) -> [String; 4] {
        let state = match self.state {
            TokenState::Current => "current",
            TokenState::Old => "needs the old key",
            TokenState::Dead => "dead: its key is gone",
            TokenState::Idle => "idle: replaced at its next use",
        };
        let key = self.key.as_deref().map_or("unknown".into(), short_id);
        [kind.into(), self.name.clone(), key, state.into()]
    }
}

impl RotationReport {
    pub fn new(snapshot: &ClusterKeyState, skips_secrets: bool) -> Self {
        let rotation = &snapshot.rotation;
        let stored_rows = |are_leases: bool| {
            let tokens =
                snapshot.stored_tokens.iter().filter(|it| it.last_used.is_some() == are_leases);
            tokens.map(|token| TokenRow::from_stored(rotation, token)).collect()
        };
        let secrets = snapshot.secrets.as_ref().map(|secrets| {
            let tokens = secrets.iter().map(|it| (it.name.to_string(), it.claims.key_id.clone()));
            tokens.map(|(name, key)| TokenRow::new(rotation, name, key, false)).collect()
        });
        let accepted_key = |id: &String| AcceptedKey { id: id.clone(), role: rotation.role(id) };
        let mut report = Self {
            server: snapshot.client.endpoint.address().into(),
            phase: rotation.phase(),
            ready: false,
            signer: rotation.signer.clone(),
            accepted: rotation.accepted.as_ref().map(|ids| ids.iter().map(accepted_key).collect()),
            logins: stored_rows(false),
            leases: stored_rows(true),
            namespace: snapshot.namespace.clone(),
            secrets,
            empty_secrets: snapshot.empty_secrets.clone(),
            advice: Vec::new(),
        };
        report.advice = report.blockers(rotation, skips_secrets);
        report.ready = report.advice.is_empty();
        report.advice.extend(report.warnings(rotation));
        report.advice.extend(snapshot.empty_secrets_warning());
        report
    }

    /// Each reason why the old key cannot be removed yet, with what to do about it.
    fn blockers(&self, rotation: &Rotation, skips_secrets: bool) -> Vec<String> {
        let mut blockers = Vec::new();
        if self.phase == Phase::Staged || rotation.matches_old_key_flag(&self.signer) {
            blockers
                .push("The old key still signs, so nothing can switch to the new key yet.".into());
        }
        if self.phase == Phase::Undetermined {
            blockers.push("Nothing shows which key is the old one. Name it with --old-key.".into());
        }
        let secrets = self.secrets.as_deref().unwrap_or_default();
        let wait = "Logins switch to the new key within 5 minutes while the daemon runs.";
        let refresh = "Run `kubecred keys refresh-legacy`.";
        let replace = "Replace the file; its old token is treated as in use for 10 minutes more.";
        for (rows, read_from, kind, advice) in [
            (&self.logins[..], None, "login", wait),
            (&self.leases, None, "token", "A token in use switches within a minute."),
            (&self.leases, Some(ReadFrom::File), "file-backed token", replace),
            (&self.leases, Some(ReadFrom::Secret), "Secret-backed token", refresh),
            (secrets, None, "legacy Secret", refresh),
        ] {
            let rows = rows.iter().filter(|row| row.read_from == read_from);
            let number =
                rows.filter(|it| matches!(it.state, TokenState::Old | TokenState::Dead)).count();
            if number > 0 {
                blockers.push(format!("On an old key: {}. {advice}", count(number, kind)));
            }
        }
        if self.secrets.is_none() && !skips_secrets && self.phase == Phase::Overlap {
            let advice = "You may not list Secrets, and some may need the old key. \
                          Use another --context, --namespace or --no-secrets.";
            blockers.push(advice.into());
        }
        blockers
    }

    fn warnings(&self, rotation: &Rotation) -> Vec<String> {
        let warnings = [
            (
                self.ready && self.phase == Phase::Overlap,
                "Nothing listed here needs the old key. A running client may hold a token for \
                 10 minutes after it was handed out, so wait that long before removing the key.",
            ),
            (
                self.accepted.is_none(),
                "The cluster does not show its key set, so a staged or removed key cannot be seen.",
            ),
            (
                rotation.accepted.as_ref().is_some_and(|all| !all.contains(&self.signer)),
                "The signer is not in the key set. Unless it is an external signer, the cluster \
                 refuses its own new tokens.",
            ),
        ];
        warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
    }

    pub fn print(&self, format: Format) -> Result<()> {
        if format.is_json() {
            return output::json(self);
        }
        let phase = match self.phase {
            Phase::Steady => "steady (no rotation is under way)",
            Phase::Staged => "staged (a new key is accepted, but does not sign yet)",
            Phase::Overlap => "overlap (the new key signs, and the old one is still accepted)",
            Phase::Complete => "complete (the old key is gone)",
            Phase::Undetermined => "undetermined (several keys are accepted)",
        };
        let describe = |key: &AcceptedKey| match key.role {
            KeyRole::New => format!("{} (new)", short_id(&key.id)),
            KeyRole::Old => format!("{} (old)", short_id(&key.id)),
            KeyRole::Signer | KeyRole::Unknown => short_id(&key.id),
        };
        let accepted: Option<Vec<_>> =
            self.accepted.as_ref().map(|it| it.iter().map(describe).collect());
        line(&format!("Cluster:   {}", self.server))?;
        line(&format!("Rotation:  {phase}"))?;
        line(&format!("Signer:    {}", short_id(&self.signer)))?;
        line(&format!("Accepted:  {}", accepted.map_or("unknown".into(), |it| it.join(", "))))?;
        let total = self.secrets.as_ref().map(|all| count(all.len(), "legacy token"));
        let suffix = namespace_suffix(self.namespace.as_deref());
        line(&format!("Secrets:   {}{suffix}", total.as_deref().unwrap_or("not listed")))?;
        let logins = self.logins.iter().map(|row| row.cells("login"));
        let leases = self.leases.iter().map(|row| row.cells("token"));
        let secrets = self.secrets.iter().flatten().filter(|row| row.state != TokenState::Current);
        let rows: Vec<_> =
            logins.chain(leases).chain(secrets.map(|it| it.cells("Secret"))).collect();
        if !rows.is_empty() {
            line("")?;
            table(["KIND", "NAME", "KEY", "STATE"], rows)?;
        }
        if !self.advice.is_empty() {
            line("")?;
        }
        self.advice.iter().try_for_each(|text| line(text))
    }
}
