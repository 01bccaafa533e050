//! From a call to what it asks for.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use clap::{Args, FromArgMatches};
use kubecred_protocol::{
    ApiVersion, Basis, Call, ExecInfo, Key, KeyBuilder, Label, Problem, Secret, Worker, variables,
};

use crate::{LifeArguments, Output, SOURCES, Source};

/// What a call asks for. It lives in memory only, so it may hold the caller's secrets.
pub struct Order {
    /// Covers all that decides the lease's identity, its basis and its `ttl`.
    pub key: Key,
    pub label: Label,
    pub basis: Basis,
    pub worker: Worker,
    /// Whether [`Source::check`] can tell anything.
    pub checkable: bool,
    /// Whether the keys cover a password. The daemon then stretches them before storing them.
    pub guessable: bool,
    /// The [`Login::trust`](kubecred_protocol::Login::trust) that the caller insists on.
    pub trust: Option<String>,
    /// A call whose credential this one is made with. When that call needs a prompt or a wrapped
    /// plugin, the caller makes it first.
    pub parent: Option<Call>,
    particulars: Box<dyn Any + Send + Sync>,
}

impl Order {
    /// An order for a checkable lease that the daemon makes without a login.
    pub fn new(key: Key, label: Label, particulars: impl Any + Send + Sync) -> Self {
        Self {
            key,
            label,
            basis: Basis::Nothing,
            worker: Worker::Daemon,
            checkable: true,
            guessable: false,
            trust: None,
            parent: None,
            particulars: Box::new(particulars),
        }
    }

    /// The source's own part, as given to [`Order::new`].
    pub fn particulars<T: Any>(&self) -> &T {
        self.particulars.downcast_ref().expect("an order goes only to the source that made it")
    }
}

/// An order, with its source and how to answer it.
pub struct Placed {
    pub source: &'static dyn Source,
    pub order: Arc<Order>,
    pub min_ttl: Duration,
    pub output: Output,
    pub api_version: ApiVersion,
}

impl Placed {
    /// A source's subcommand, with the flags that all of them share.
    pub fn command(source: &dyn Source) -> clap::Command {
        source.describe(LifeArguments::augment_args(clap::Command::new(source.command_name())))
    }

    /// `None` if the call is not a well-formed request for a credential.
    pub fn read(call: &Call) -> Option<Result<Self, Problem>> {
        let parsed = Parsed::of(&call.arguments)?;
        let Parsed { source, matches, life } = &*parsed;
        Some(life.ttl().and_then(|_| {
            Ok(Self {
                source: *source,
                api_version: ExecInfo::parse(call.variable(variables::EXEC_INFO))?.api_version,
                order: Arc::new(source.order(matches, call)?),
                min_ttl: life.min_ttl.unwrap_or_default(),
                output: life.output,
            })
        }))
    }

    /// What is wrong with the flags of a call that [`Placed::read`] could not read. Values may be
    /// secrets, so only a flag's name is given.
    pub fn complaint(call: &Call) -> Option<Problem> {
        let words = || call.arguments.iter().map(Secret::expose);
        let source =
            *SOURCES.iter().find(|source| words().next() == Some(source.command_name()))?;
        let error = Self::command(source).try_get_matches_from(words()).err()?;
        let flag = error.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string);
        let flag = flag
            .as_deref()
            .and_then(|it| it.split([' ', '=']).next())
            .filter(|it| it.starts_with("--"));
        let flag = flag.map(|flag| format!(" ({flag})")).unwrap_or_default();
        let problem =
            Problem::lasting(format!("its arguments are wrong: {}{flag}", error.kind().as_str()?));
        Some(problem.hint("run the exec entry's command by hand to see more"))
    }

    /// The exact command that makes this order's login.
    pub fn login_command(&self, memory: &kubecred_protocol::Memory) -> String {
        let arguments = self.source.login_arguments(&self.order, memory);
        format!("kubecred login {}", crate::shell_words(&arguments))
    }

    /// For a call that kubecred made up itself, or took from a kubeconfig.
    pub fn require(call: &Call) -> Result<Self, Problem> {
        Self::read(call).unwrap_or_else(|| {
            Err(Problem::lasting("these arguments do not ask kubecred for a credential")
                .hint("run the exec entry's command by hand to see what is wrong with them"))
        })
    }
}

/// A command line that has been through clap.
struct Parsed {
    source: &'static dyn Source,
    matches: clap::ArgMatches,
    life: LifeArguments,
}

/// Clients repeat the same few command lines, and parsing one is much of a warm call's work.
static RECENT: LazyLock<Mutex<HashMap<Key, Arc<Parsed>>>> = LazyLock::new(Mutex::default);
const RECENT_LIMIT: usize = 256;

impl Parsed {
    fn of(words: &[Secret]) -> Option<Arc<Self>> {
        let words = || words.iter().map(Secret::expose);
        let key = words().fold(Key::of("command line"), KeyBuilder::and).finish();
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(parsed) = recent.get(&key) {
            return Some(parsed.clone());
        }
        let source =
            *SOURCES.iter().find(|source| words().next() == Some(source.command_name()))?;
        let matches = Placed::command(source).try_get_matches_from(words()).ok()?;
        let life = LifeArguments::from_arg_matches(&matches).ok()?;
        if recent.len() >= RECENT_LIMIT {
            recent.clear();
        }
        Some(recent.entry(key).or_insert(Arc::new(Self { source, matches, life })).clone())
    }
}
