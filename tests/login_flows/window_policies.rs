//! Browsers whose policies keep kubecred from using them.

use std::fs;

use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{Generation, chromium};

use super::window_scene::one_browser_at_a_time;
use crate::support::{Scene, assert_has, unshare_flags};

#[derive(Clone, Copy)]
enum BrowserPolicy {
    ForbidsDebugging,
    ForcesProfile,
}

impl BrowserPolicy {
    const ALL: [Self; 2] = [Self::ForbidsDebugging, Self::ForcesProfile];

    fn reason(self) -> &'static str {
        match self {
            Self::ForbidsDebugging => "has a policy that forbids remote debugging",
            Self::ForcesProfile => "does not use kubecred's profile",
        }
    }
}

/// A scene with the real Chromium twice: as `google-chrome`, which has the policy and is named in
/// `KUBECRED_BROWSER`, and as `google-chrome-stable`. `None` if the test is to be skipped.
fn managed_scene(policy: BrowserPolicy) -> Option<Scene> {
    let mut scene = Scene::with_github(Generation::V2_15).with_chromium()?;
    let bin = scene.person.bin();
    fs::rename(bin.join("test-browser"), bin.join("google-chrome-stable")).unwrap();
    let script = match policy {
        BrowserPolicy::ForbidsDebugging => {
            let text = r#"{"RemoteDebuggingAllowed": false}"#;
            scene.person.write("etc/policies/managed/test.json", text);
            // The mount is private, so no other browser on this machine sees the policy.
            let run = r#"mount --bind "$HOME/etc" /etc/chromium && exec google-chrome-stable "$@""#;
            format!(r#"exec unshare {} sh -c '{run}' sh --no-sandbox "$@""#, unshare_flags("m")?)
        }
        // Linux lacks the policy `UserDataDir`. A later flag has the same effect.
        BrowserPolicy::ForcesProfile => {
            r#"exec google-chrome-stable "$@" --user-data-dir="$HOME/own-profile""#.to_owned()
        }
    };
    let managed = scene.person.add_script("google-chrome", &script);
    scene.person.set_env("KUBECRED_BROWSER", managed);
    Some(scene)
}

#[test]
fn the_next_installed_browser_is_used() {
    let _lock = one_browser_at_a_time();
    for policy in BrowserPolicy::ALL {
        let Some(mut scene) = managed_scene(policy) else { return };
        scene.person.unset_env("KUBECRED_BROWSER");
        scene.run_login(&[]).success();
        assert_eq!(scene.flow(), "window");
        assert_eq!((chromium::starts(&scene.person).len(), scene.rancher.login_attempts()), (2, 1));
        scene.assert_nothing_is_left();
    }
}

#[test]
fn with_no_other_browser_a_key_is_asked_for_and_no_page_is_opened() {
    let _lock = one_browser_at_a_time();
    for policy in BrowserPolicy::ALL {
        let Some(scene) = managed_scene(policy) else { return };
        let mut terminal = scene.login_on_terminal(&["--auth-provider=github"]);
        assert_has(&terminal.expect("API key: "), policy.reason());
        terminal.send_line(&scene.rancher.create_key(&scene.ann, &ApiKey::default()).bearer);
        terminal.expect("Logged in");
        assert_eq!(scene.flow(), "paste");
        assert!(scene.rancher.requests_to("GET /dashboard/auth/login").is_empty());
        scene.assert_nothing_is_left();
    }
}

#[test]
fn the_lock_of_a_killed_browser_does_not_pass_for_a_running_one() {
    let _lock = one_browser_at_a_time();
    let policy = BrowserPolicy::ForcesProfile;
    let Some(mut scene) = managed_scene(policy) else { return };
    scene.person.set_env("KUBECRED_BROWSER", "google-chrome-stable");
    scene.run_login(&["--keep-browser-profile"]).success();
    fs::write(scene.profiles()[0].join("SingletonLock"), "").unwrap();

    scene.person.set_env("KUBECRED_BROWSER", "google-chrome");
    assert_has(&scene.run_login(&["--auth-flow=window"]).failure().stderr, policy.reason());
}
