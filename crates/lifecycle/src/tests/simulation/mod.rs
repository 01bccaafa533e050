//! Months of calls and faults against a model server, decided by a seed.
//!
//! `KUBECRED_SIMULATION_SEEDS=500` runs that many seeds, and `17..18` runs only seed 17.

mod callers;
mod daemon;
mod faults;
mod server;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use faults::Fault;
use world::{Rule, Sabotage, World};

const DAYS: i64 = 90;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("KUBECRED_SIMULATION_SEEDS") else { return 0..4 };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("KUBECRED_SIMULATION_SEEDS is COUNT or FROM..TO");
    number(first)..number(end)
}

#[test]
#[expect(clippy::print_stdout, reason = "`--nocapture` shows what a run covered")]
fn every_rule_holds_through_months_of_faults() {
    let mut counts = BTreeMap::new();
    for seed in seeds() {
        let mut world = World::new(seed, None);
        if let Err(violation) = world.run(DAYS) {
            panic!("{violation:?}\nrepeat with KUBECRED_SIMULATION_SEEDS={seed}..{}", seed + 1);
        }
        for (what, count) in world.counts {
            *counts.entry(what).or_insert(0_u64) += count;
        }
    }
    println!("seeds {:?}, {DAYS} days each: {counts:#?}", seeds());
    let faults = Fault::ALL.map(|fault| format!("fault: {fault:?}"));
    let effects = [
        "served",
        "served undisturbed",
        "served in an outage",
        "background renewal",
        "caller disconnected",
        "reply failed",
        "reply lost",
        "reply slow",
        "reply throttled",
        "lease found revoked",
        "login found revoked",
        "valid token refused",
        "login reached a limit",
        "login renewed",
        "login corrected",
        "batch checked",
        "password rejected",
        "unsaved state lost",
        "clock set back during a task",
    ];
    for what in faults.iter().map(String::as_str).chain(effects) {
        assert!(counts.contains_key(what), "this never happened: {what}");
    }
}

#[test]
fn a_seed_decides_the_whole_run() {
    let run = || {
        let mut world = World::new(1, None);
        world.run(3).unwrap();
        world.counts
    };
    assert_eq!(run(), run());
}

macro_rules! caught {
    ($($name:ident: $sabotage:ident breaks $rule:ident;)*) => {$(
        #[test]
        fn $name() {
            let run = |seed| World::new(seed, Some(Sabotage::$sabotage)).run(DAYS).err();
            let violation = (0..4).find_map(run).expect("the sabotage went unnoticed");
            assert_eq!(violation.rule, Rule::$rule, "{violation:?}");
        }
    )*};
}

caught! {
    catches_an_expiry_that_is_not_true: OverstatesExpiry breaks TrueExpiry;
    catches_a_revoked_token_being_served: IgnoresChecks breaks NothingRevoked;
    catches_a_token_deleted_early: DeletesPredecessors breaks NoEarlyDeath;
    catches_a_duplicate_task: RunsTasksTwice breaks OneTask;
    catches_tokens_piling_up: KeepsNoLease breaks FewTokens;
    catches_requests_while_idle: NeverIdles breaks FewRequests;
    catches_a_login_that_outlives_its_limit: DropsSessionLimit breaks LoginLimit;
    catches_a_caller_left_waiting: WakesNobody breaks Served;
    catches_a_login_lost_needlessly: ForgetsTheStore breaks LoginKept;
    catches_a_login_lost_to_a_wrong_clock: TrustsTheClock breaks LoginKept;
    catches_a_login_lost_to_a_401: NeverTriesAgain breaks LoginKept;
    catches_a_token_served_too_late: RenewsLate breaks QuarterOfLifeLeft;
    catches_an_ignored_retry_after: HidesRetryAfter breaks RetryAfter;
    catches_a_password_sent_again: HidesRejection breaks PasswordOnce;
}
