//! A guarded OIDC login.

use super::{HOUR, OFFLINE, Setting};
use crate::guard::Shell;
use crate::support::assert_has;

#[test]
fn a_guarded_oidc_login_asks_until_a_login_removes_the_guard() {
    let Some(setting) = Setting::new(HOUR, &[OFFLINE]) else { return };
    setting.finish(&mut setting.start_login(&["--confirm"]));
    setting.log_in();
    assert_has(&setting.call(&[]).failure().stderr, "a person must approve");
    let call = format!("kubecred-exec {}", setting.flags.join(" "));
    let mut shell = Shell::new(&setting.person);
    assert_has(&shell.answer(&call, "y", 0), "ExecCredential");
    shell.run(&call, 0);

    setting.finish(&mut setting.start_login(&["--no-confirm"]));
    setting.token();
}
