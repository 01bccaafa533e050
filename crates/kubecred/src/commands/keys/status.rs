//! `keys status`.

use std::process::ExitCode;
use std::time::Duration;

use kubecred_protocol::{Moment, Problem};
use kubecred_sources::service_account::{FILE, SECRET};
use serde::Serialize;

use super::phase::{Keys, Phase, Role};
use super::short;
use super::survey::{Survey, Target, within};
use crate::output::{self, Format, count, line, table};

pub const EXIT_STATUS: &str = "Exit status: 0 when nothing depends on an old key and no new key \
    waits to sign, 3 until then, 1 if the cluster could not be asked or lacks the key or \
    namespace named.";
const NOT_YET: u8 = 3;
const WATCH_EVERY: Duration = Duration::from_secs(5);
/// An API server that is starting refuses requests until it has loaded its roles.
const REFUSALS_TOLERATED: u32 = 3;
/// The furthest expiry that a client is given, unless it asked for more with `--min-ttl`.
const CLIENT_HOLDS: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Leave legacy Secrets out
    #[arg(long, conflicts_with = "namespace")]
    no_secrets: bool,
    /// The id, or its start, of the key that is to go; the status is 3 while it signs
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    old_key: Option<String>,
    /// Print each change, until an old key can go or has gone
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(PartialEq, Serialize)]
struct Report {
    server: String,
    phase: Phase,
    /// Whether the exit status is 0.
    ready: bool,
    signer: String,
    accepted: Option<Vec<AcceptedKey>>,
    logins: Vec<Token>,
    leases: Vec<Token>,
    /// The only one whose Secrets were listed.
    namespace: Option<String>,
    secrets: Option<Vec<Token>>,
    empty_secrets: Vec<String>,
    advice: Vec<String>,
}

#[derive(PartialEq, Serialize)]
struct AcceptedKey {
    id: String,
    role: Role,
}

#[derive(PartialEq, Serialize)]
struct Token {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    key: Option<String>,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_from: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Current,
    Old,
    /// Its key is no longer accepted.
    Dead,
    /// No client still holds it, and its next use replaces it.
    Idle,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Problem> {
    let look = || {
        let survey = arguments.target.survey(!arguments.no_secrets, arguments.old_key.clone())?;
        Ok::<_, Problem>(Report::new(&survey, arguments.no_secrets))
    };
    let mut report = look()?;
    report.print(arguments.format)?;
    let (mut refusals, mut is_away) = (0, false);
    while arguments.watch && (!report.ready || report.phase == Phase::Steady) {
        std::thread::sleep(WATCH_EVERY);
        match look() {
            Ok(next) => {
                if next != report {
                    line("")?;
                    next.print(arguments.format)?;
                }
                (report, refusals, is_away) = (next, 0, false);
            }
            Err(problem) if !problem.is_passing() && refusals == REFUSALS_TOLERATED => {
                return Err(problem);
            }
            // Each step of a rotation restarts the API server.
            Err(problem) => {
                refusals += u32::from(!problem.is_passing());
                if !std::mem::replace(&mut is_away, true) {
                    output::note(&format!("Waiting for the cluster: {problem}"));
                }
            }
        }
    }
    Ok(if report.ready { ExitCode::SUCCESS } else { NOT_YET.into() })
}

impl Token {
    fn new(
        keys: &Keys,
        name: String,
        id: Option<String>,
        key: Option<&str>,
        is_idle: bool,
    ) -> Self {
        let state = match () {
            () if !keys.is_stale(key) => State::Current,
            () if is_idle => State::Idle,
            () if key.is_some_and(|key| keys.is_removed(key)) => State::Dead,
            () => State::Old,
        };
        Self { name, id, key: key.map(str::to_owned), state, read_from: None }
    }
}

fn waiting(tokens: &[Token], read_from: Option<&str>) -> usize {
    let tokens = tokens.iter().filter(|token| token.read_from.as_deref() == read_from);
    tokens.filter(|token| matches!(token.state, State::Old | State::Dead)).count()
}

impl Report {
    fn new(survey: &Survey, skips_secrets: bool) -> Self {
        let (keys, now) = (&survey.keys, Moment::now());
        let ours = |leases: bool| {
            let chosen = survey.held.iter().filter(|it| it.last_used.is_some() == leases);
            let tokens = chosen.map(|it| {
                let name = format!("{} {}", it.label.account, it.label.scope).trim_end().into();
                let is_idle = it.last_used.is_some_and(|used| used + CLIENT_HOLDS < now);
                let token = Token::new(keys, name, Some(it.id.clone()), it.key.as_deref(), is_idle);
                Token { read_from: it.read_from.clone(), ..token }
            });
            tokens.collect()
        };
        let secrets = survey.secrets.as_ref().map(|secrets| {
            let tokens = secrets.iter().map(|it| (it.name.to_string(), it.claims.key.as_deref()));
            tokens.map(|(name, key)| Token::new(keys, name, None, key, false)).collect()
        });
        let accepted = keys.accepted.as_ref().map(|all| {
            all.iter().map(|id| AcceptedKey { id: id.clone(), role: keys.role(id) }).collect()
        });
        let mut report = Self {
            server: survey.server.clone(),
            phase: keys.phase(),
            ready: false,
            signer: keys.signer.clone(),
            accepted,
            logins: ours(false),
            leases: ours(true),
            namespace: survey.namespace.clone(),
            secrets,
            empty_secrets: survey.empty.iter().map(ToString::to_string).collect(),
            advice: Vec::new(),
        };
        report.advice = report.obstacles(keys, skips_secrets);
        report.ready = report.advice.is_empty();
        report.advice.extend(report.remarks(keys));
        report.advice.extend(survey.remark_on_empty());
        report
    }

    /// Each reason why the old key cannot go yet, with what to do about it.
    fn obstacles(&self, keys: &Keys, skips_secrets: bool) -> Vec<String> {
        let mut obstacles = Vec::new();
        if self.phase == Phase::Staged || keys.is_named_old(&self.signer) {
            obstacles.push("The old key still signs, so nothing can move yet.".into());
        }
        if self.phase == Phase::Undetermined {
            obstacles
                .push("Nothing shows which key is the old one. Name it with --old-key.".into());
        }
        let secrets = self.secrets.as_deref().unwrap_or_default();
        let refresh = "Run `kubecred keys refresh-legacy`.";
        let replace = "Replace the file; its old token counts for 10 minutes after its last use.";
        for (tokens, read_from, kind, advice) in [
            (
                &self.logins[..],
                None,
                "login",
                "Logins move within 5 minutes while the daemon runs.",
            ),
            (&self.leases, None, "lease", "A lease in use moves within a minute."),
            (&self.leases, Some(FILE), "token-file lease", replace),
            (&self.leases, Some(SECRET), "Secret lease", refresh),
            (secrets, None, "legacy Secret", refresh),
        ] {
            let number = waiting(tokens, read_from);
            if number > 0 {
                obstacles.push(format!("On an old key: {}. {advice}", count(number, kind)));
            }
        }
        if self.secrets.is_none() && !skips_secrets && self.phase == Phase::Overlap {
            obstacles.push(
                "You may not list Secrets, and some may need the old key. \
                 Use another --context, --namespace or --no-secrets."
                    .into(),
            );
        }
        obstacles
    }

    fn remarks(&self, keys: &Keys) -> Vec<String> {
        let remarks = [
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
                keys.accepted.as_ref().is_some_and(|all| !all.contains(&self.signer)),
                "The signer is not in the key set. Unless it is an external signer, the cluster \
                 refuses its own new tokens.",
            ),
        ];
        remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
    }

    fn print(&self, format: Format) -> Result<(), Problem> {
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
            Role::New => format!("{} (new)", short(&key.id)),
            Role::Old => format!("{} (old)", short(&key.id)),
            Role::Signer | Role::Unknown => short(&key.id),
        };
        let accepted =
            self.accepted.as_ref().map(|all| all.iter().map(describe).collect::<Vec<_>>());
        line(&format!("Cluster:   {}", self.server))?;
        line(&format!("Rotation:  {phase}"))?;
        line(&format!("Signer:    {}", short(&self.signer)))?;
        line(&format!("Accepted:  {}", accepted.map_or("unknown".into(), |it| it.join(", "))))?;
        let secrets = self.secrets.as_deref().unwrap_or_default();
        let total = self.secrets.as_ref().map(|all| count(all.len(), "legacy token"));
        let place = within(self.namespace.as_deref());
        line(&format!("Secrets:   {}{place}", total.as_deref().unwrap_or("not listed")))?;
        let logins = self.logins.iter().map(|it| it.row("login"));
        let leases = self.leases.iter().map(|it| it.row("lease"));
        let secrets = secrets.iter().filter(|it| it.state != State::Current);
        let rows: Vec<_> = logins.chain(leases).chain(secrets.map(|it| it.row("Secret"))).collect();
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

impl Token {
    fn row(&self, kind: &str) -> [String; 4] {
        let state = match self.state {
            State::Current => "current",
            State::Old => "needs the old key",
            State::Dead => "dead: its key is gone",
            State::Idle => "idle: replaced at its next use",
        };
        let key = self.key.as_deref().map_or("unknown".into(), short);
        [kind.into(), self.name.clone(), key, state.into()]
    }
}
