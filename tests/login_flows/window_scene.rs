//! Giving a scene's person a browser, and checking that a login window left nothing behind.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kubecred_testbed::chromium::{self, Setup};
use kubecred_testbed::oidc::Issuer;
use kubecred_testbed::{PATIENCE, wait_until};

use crate::support::Scene;

/// A browser is a dozen processes, so several at once would starve the tests that count seconds.
pub fn one_browser_at_a_time() -> MutexGuard<'static, ()> {
    static BROWSER: Mutex<()> = Mutex::new(());
    BROWSER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Scene {
    /// `None` if the test is to be skipped.
    pub fn with_chromium(mut self) -> Option<Self> {
        chromium::install(&mut self.person, Setup::default()).map(|_| self)
    }

    /// Sends logins through a real OIDC server, which the browser trusts.
    pub fn add_identity_provider(&mut self) -> Option<Issuer> {
        let issuer = Issuer::start(PATIENCE)?;
        self.rancher.use_identity_provider(&issuer);
        chromium::install(&mut self.person, Setup { trusts: Some(issuer.pki()), display: None })?;
        Some(issuer)
    }

    pub fn wait_for_login_page(&self) {
        let is_shown = || !self.rancher.requests_to("GET /dashboard/auth/login").is_empty();
        wait_until("the login page", PATIENCE, is_shown);
    }

    pub fn profiles(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.profile_folder()).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    pub fn wait_for_no_browser(&self) {
        let is_gone = || chromium::processes_using(&self.profile_folder()).is_empty();
        wait_until("the browser's end", PATIENCE, is_gone);
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert!(self.rancher.sessions().is_empty(), "{:?}", self.rancher.sessions());
        self.wait_for_no_browser();
        assert_eq!(self.profiles(), [] as [PathBuf; 0]);
        for own_profile in [".config/chromium", ".cache/chromium"] {
            assert!(!self.person.home().join(own_profile).exists(), "{own_profile}");
        }
    }

    fn profile_folder(&self) -> PathBuf {
        self.person.kubecred_home().join("browser")
    }
}
