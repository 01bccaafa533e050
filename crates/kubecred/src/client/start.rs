//! Starting and stopping the daemon.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use kubecred_daemon::{Lock, file_problem, nudge_owner};
use kubecred_protocol::{
    Ask, Connection, DaemonStatus, Places, Problem, Unanswered, sys, variables,
};

const POLL: Duration = Duration::from_millis(5);
/// Covers a keyring's unlock dialog.
const START_PATIENCE: Duration = Duration::from_mins(1);
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// Returns once a daemon listens. Of many callers at once, one starts it.
pub fn start(places: &Places) -> Result<(), Problem> {
    let (path, began) = (places.run().join("start.lock"), Instant::now());
    loop {
        let lock = Lock::try_take(&path).map_err(|error| file_problem("lock", &path, &error))?;
        if !matches!(Connection::open(places), Err(Unanswered::Absent)) {
            return Ok(());
        }
        // The store's own lock keeps a second daemon out, so a stuck starter can be passed.
        if lock.is_some() || began.elapsed() > START_PATIENCE {
            return spawn(places);
        }
        std::thread::sleep(POLL);
    }
}

fn spawn(places: &Places) -> Result<(), Problem> {
    let failed = |cause: String| {
        Problem::passing(format!("cannot start the daemon: {cause}"))
            .hint("run `kubecred daemon run` to watch it, or set KUBECRED_DAEMON=off")
    };
    let mut command = Command::new(env::current_exe().map_err(|error| failed(error.to_string()))?);
    command.args(["daemon", "run", "--detached"]).env_clear().env(variables::HOME, places.root());
    command.envs(
        variables::DAEMON_INHERITS.iter().filter_map(|name| Some((name, env::var_os(name)?))),
    );
    // The daemon must not keep the caller's folder busy, so no path may depend on it.
    command.envs(
        env::var_os(variables::POLICY)
            .and_then(|it| Some((variables::POLICY, std::path::absolute(it).ok()?))),
    );
    command.current_dir(places.root().ancestors().last().unwrap_or(places.root()));
    let mut child = sys::detach(&mut command)
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|it| failed(it.to_string()))?;
    let mut report = String::new();
    let _ = BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut report);
    serde_json::from_str(&report).unwrap_or_else(|_| {
        Err(failed(
            child.wait().map_or_else(|error| error.to_string(), |status| status.to_string()),
        ))
    })
}

/// Returns once the daemon has let go of the store, and says whether there was one.
pub fn stop(places: &Places, only_if_outdated: bool) -> Result<bool, Problem> {
    let request = |ask: &Ask| -> Result<_, Unanswered> {
        let mut connection = Connection::open(places)?;
        Ok((connection.exchange::<Option<DaemonStatus>>(ask)?, connection))
    };
    // Another caller may have replaced it already.
    if only_if_outdated && !matches!(request(&Ask::Daemon), Err(Unanswered::Outdated)) {
        return Ok(false);
    }
    let mut answer = request(&Ask::Stop);
    if matches!(answer, Err(Unanswered::Absent | Unanswered::Silent))
        && nudge_owner(places).is_some()
    {
        // It may be stopped, or have lost its socket.
        std::thread::sleep(POLL * 40);
        answer = request(&Ask::Stop);
    }
    let (result, mut connection) = match answer {
        Ok(answer) => answer,
        Err(Unanswered::Absent) => return Ok(false),
        Err(unanswered) => return Err(super::explain(&unanswered, places)),
    };
    result?;
    let began = Instant::now();
    while !connection.has_closed() {
        if began.elapsed() > STOP_PATIENCE {
            return Err(super::explain(&Unanswered::Silent, places));
        }
    }
    Ok(true)
}
