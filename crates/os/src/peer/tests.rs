//! Peers that are real processes.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdin, Command, Stdio};

use super::*;

/// A shell script in a new session. Each `waiter` in it is a process that prints its pid, and runs
/// until this is dropped.
struct Script {
    leader: Child,
    waiters: Vec<Peer>,
    _input: ChildStdin,
}

impl Script {
    fn start(script: &str, waiters: usize) -> Self {
        let waiter = "exec 3<&0; waiter() { ${1:-sh} -c 'echo $$; read line' <&3; }";
        let mut command = Command::new("setsid");
        command.args(["sh", "-c", &format!("{waiter}; {script}")]);
        let mut leader = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(leader.stdout.take().unwrap()).lines().take(waiters);
        let waiters = lines.map(|pid| Peer::of(pid.unwrap().parse().unwrap())).collect();
        Self { waiters, _input: leader.stdin.take().unwrap(), leader }
    }
}

#[test]
fn the_processes_of_a_session_share_its_leaders_id() {
    let scripts = [(); 2].map(|()| Script::start("waiter & waiter; wait", 2));
    for script in &scripts {
        let leader = sys::read(script.leader.id()).unwrap().id;
        let sessions: Vec<_> = script.waiters.iter().map(Peer::session).collect();
        assert_eq!(sessions, [Some(SessionId(leader)); 2]);
        assert!(leader.started_at >= Peer::current().process.unwrap().id.started_at);
    }
}

#[test]
fn a_session_whose_leader_has_exited_is_not_taken_for_the_leaders() {
    let mut script = Script::start("(waiter & waiter; wait) &", 2);
    script.leader.wait().unwrap();
    let peers = script.waiters.iter().map(|peer| Peer::of(peer.pid().unwrap()));
    let sessions: Vec<_> = peers.map(|peer| peer.session().unwrap()).collect();
    assert_eq!(sessions[0], sessions[1]);
    assert_ne!(sessions[0].0.pid, script.leader.id());
}

#[test]
fn each_program_that_a_desktop_starts_is_a_session() {
    let script = Script::start(
        "printf gnome-shell > /proc/self/comm; (printf lens > /proc/self/comm; waiter; :) & \
         (printf code > /proc/self/comm; waiter; :) & wait",
        2,
    );
    assert_ne!(script.waiters[0].session().unwrap(), script.waiters[1].session().unwrap());
}

#[test]
fn a_peer_has_its_whole_name_its_parents_and_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap();
    let name = "a)b(1)2-longer-than-the-kernel-keeps";
    let text = format!("cd '{}'; cp /bin/sh '{name}'; waiter './{name}'; :", path.display());
    let script = Script::start(&text, 1);
    let peer = &script.waiters[0];
    let ancestry = peer.ancestry();
    assert_eq!(ancestry[0], (peer.pid().unwrap(), name.to_owned()));
    assert_eq!(ancestry[1], (script.leader.id(), "sh".to_owned()));
    assert_eq!(ancestry[2].0, std::process::id());
    assert_eq!(peer.folder(), Some(path));
}

#[test]
fn a_parent_that_is_younger_than_its_child_has_only_reused_the_id() {
    let mut child = Peer::current().process.unwrap();
    child.parent_pid = child.id.pid;
    assert!(parent_of(&child).is_some());
    child.id.started_at -= 1;
    assert!(parent_of(&child).is_none());
}

#[test]
fn nothing_is_known_about_a_peer_outside_this_pid_namespace() {
    let peer = Peer::of(0);
    assert_eq!((peer.pid(), peer.session(), peer.folder()), (None, None, None));
    assert_eq!(peer.ancestry(), []);
}
