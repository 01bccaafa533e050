//! Asking before a login replaces another user's, whose contexts would then act as the new user.

use kubecred_api::rancher::Server;
use kubecred_login::{Profiles, Prompter};
use kubecred_protocol::{Error, Invocation, Label, Login, LoginDefaults, Result};
use kubecred_sources::parse_account;
use kubecred_sources::rancher::{self, LoginFlags, LoginOptions, ProviderFlags};

use super::attempt::Attempt;
use crate::client::{self, GuardFlags, UserChange};
use crate::output;

/// Decides which of a server's accounts a new login goes to.
pub struct AccountChoice<'a> {
    pub server: &'a Server,
    pub invocation: &'a Invocation,
    pub prompter: &'a dyn Prompter,
    pub rotates_key: bool,
    pub guard_flags: &'a GuardFlags,
    /// Whether the person has agreed to replace the other user.
    pub may_replace: bool,
}

impl AccountChoice<'_> {
    pub fn begin(&self, account: String) -> Result<Attempt> {
        let flags = LoginFlags { account, ..LoginFlags::default() };
        let options = LoginOptions::new(self.server.clone(), flags, ProviderFlags::default());
        let request = rancher::login_request(options, self.invocation)?;
        Attempt::begin(request, self.invocation, self.rotates_key, self.guard_flags)
    }

    /// Returns an attempt for an account that has no other user, or whose user may be replaced.
    pub fn confirm_account(
        &mut self,
        mut attempt: Attempt,
        find_change: impl Fn(&LoginDefaults) -> Option<UserChange>,
    ) -> Result<Attempt> {
        if self.prompter.is_desktop()
            && let Some(change) = find_change(&attempt.previous)
        {
            return Err(refusal(&change));
        }
        while !self.may_replace
            && self.prompter.can_prompt()
            && let Some(change) = find_change(&attempt.previous)
        {
            let Some(account) = self.ask(attempt.label(), &change)? else {
                self.may_replace = true;
                break;
            };
            // With no daemon, the first attempt also holds the store's lock.
            drop(attempt);
            attempt = self.begin(account)?;
        }
        Ok(attempt)
    }

    /// Returns the name of a second account, or `None` to replace the login.
    fn ask(&self, label: &Label, UserChange { old, new }: &UserChange) -> Result<Option<String>> {
        let (Label { server, account, .. }, prompter) = (label, self.prompter);
        prompter.show(&format!("Your login to {server} (account {account}) is that of {old}."));
        prompter.show(&format!("If you replace it, all its contexts will act as {new}."));
        let question = format!("Add {new} as a second account, or replace {old}");
        match prompter.choose(&question, &["add", "replace", "cancel"].map(String::from), 0)? {
            0 => {}
            1 => return Ok(None),
            _ => return Err(Error::permanent(format!("cancelled; the login of {old} stays"))),
        }
        let suggestion = parse_account(new).ok().filter(|name| name != account);
        loop {
            match parse_account(&prompter.ask("Name of the second account", suggestion.as_deref())?)
            {
                Ok(name) => return Ok(Some(name)),
                Err(rule) => prompter.show(&format!("For the name, {rule}.")),
            }
        }
    }
}

/// A browser may be logged in as somebody else, and a notification's button cannot ask about that.
pub fn refusal(UserChange { old, new }: &UserChange) -> Error {
    Error::permanent(format!("you logged in as {new}, but this account is that of {old}"))
        .hint(format!("log in as {old}, or change the account's user on a terminal"))
}

/// The change of user that `--username` shows, before any password is typed.
pub fn change_by_name(previous: &LoginDefaults, username: Option<&str>) -> Option<UserChange> {
    let (old, new) = (previous.details.get("username")?, username?.trim());
    (previous.identity.is_some() && old.to_lowercase() != new.to_lowercase())
        .then(|| UserChange { old: old.clone(), new: new.to_owned() })
}

/// After a login in the window, the kept profile of account `used` has the cookies of that login's
/// user. So it goes to the `chosen` account, or is removed if the login was cancelled.
pub fn reassign_browser_profile(login: &Login, server: &Server, used: &str, chosen: Option<&str>) {
    if login.details.get(rancher::FLOW_DETAIL).is_none_or(|flow| flow != "window") {
        return;
    }
    let (profiles, server) = (Profiles::under(client::existing_paths().root()), server.as_str());
    let result = match chosen {
        Some(chosen) => profiles.move_kept(server, used, chosen),
        None => profiles.remove_kept(server, used).map(drop),
    };
    if let Err(error) = result {
        output::message(&format!("warning: {error}"));
    }
}
