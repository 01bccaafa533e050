use kubecred_testbed::{Person, Terminal, Tool, WallClock, tools};

const DAY: i64 = 86_400;

#[test]
fn a_running_process_sees_its_wall_clock_step_and_no_other() {
    let (Some(clock), Some(python)) = (WallClock::new(), tools::require(Tool::PythonClient)) else {
        return;
    };
    let script = "import time\nwall, steady = time.time(), time.monotonic()\nprint('ready')\n\
                  while True: input(); print('days', round((time.time() - wall) / 86400), \
                  round((time.monotonic() - steady) / 86400))";
    let mut person = Person::new("/nonexistent");
    clock.apply_to(&mut person);
    let command = person.on_terminal(python, &["-c", script]);
    let mut terminal = Terminal::start(command);
    terminal.expect("ready\n");
    for days in [2, -2, 0] {
        clock.set_offset(days * DAY);
        terminal.send_line("");
        terminal.expect("days ");
        assert_eq!(terminal.expect("\n"), format!("{days} 0\n"));
    }
}
