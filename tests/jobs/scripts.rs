//! `-o token` and `--min-ttl`.

use std::time::Duration;

use kubecred_testbed::rancher::settings;
use kubecred_testbed::{PATIENCE, wait_until};

use super::{CI_PAGE, key_job, password_job, shell_example};
use crate::support::assert_has;

#[test]
fn the_manuals_script_gets_a_bare_token_or_the_reason_why_not() {
    let scene = password_job();
    let script = shell_example(CI_PAGE, "-o token", &scene.rancher);
    let printed = scene.person.run("sh", &["-ec", &script]).success().stdout;
    let life = scene.rancher.remaining_life(printed.strip_suffix('\n').unwrap());
    assert!(life >= Duration::from_mins(20), "{life:?}");

    let scene = key_job().0;
    scene.rancher.set_setting(settings::MAX_TTL, 5);
    let script = shell_example(CI_PAGE, "-o token", &scene.rancher);
    for _ in 0..3 {
        let refused = scene.person.run("sh", &["-ec", &script]).failure();
        assert_has(&refused.stderr, "cannot guarantee --min-ttl");
        assert_eq!(refused.stdout, "");
    }
    assert_eq!(scene.rancher.tokens_created(), 2, "the key and one try");
}

#[test]
fn min_ttl_replaces_a_token_that_others_may_still_use() {
    let scene = key_job().0;
    let (first, needed) = (scene.token(&["--ttl=60s"]), Duration::from_secs(52));
    wait_until("the token to age", PATIENCE, || scene.rancher.remaining_life(&first) < needed);
    let second = scene.token(&["--ttl=60s", "--min-ttl=52s"]);
    assert!(scene.rancher.remaining_life(&second) >= needed);
    assert!(scene.rancher.token(&first).unwrap().live);
}
