//! The sync that follows a login: with the saved choices, after one question, or with a picker.

use kubecred_kubeconfig::Transaction;
use kubecred_login::Prompter;
use kubecred_protocol::Result;
use kubecred_sources::kube_context::kubeconfig_error;
use kubecred_sources::shell_words;

use super::choices::{ChoiceFlags, Choices};
use super::listing::Listing;
use super::marker::marked_entries;
use super::picker::{Item, Picker};
use super::reconcile::reconcile;
use super::report::{Change, Report, SyncedContext};
use crate::client::RancherAccount;
use crate::config::Config;
use crate::glob::Patterns;
use crate::kubeconfig::edit::EditFlags;
use crate::kubeconfig::entries::account_flag;
use crate::output;

/// More new clusters than this get the picker.
const MAX_FOR_ONE_QUESTION: usize = 12;

/// Adds a server's first contexts without asking if `config.toml` has choices for that server, or
/// the system's file lists it. Any other change needs the person's consent, and so a `prompter`.
pub fn offer_contexts(login: &RancherAccount, prompter: Option<&dyn Prompter>) -> Result<()> {
    let config = Config::load()?;
    let saved = config.of(&login.server);
    let (has_choices, has_alias) = (saved.has_sync_choices(), saved.alias.is_some());
    let is_first_sync = || -> Result<bool> {
        Ok(marked_entries(&open_preview()?, |it| it.server == login.server.as_str()).is_empty())
    };
    let is_configured = has_choices || config.is_system_server(&login.server);
    let needs_consent = !is_configured || !is_first_sync()?;
    if needs_consent && prompter.is_none() {
        return Ok(());
    }
    let mut listing =
        Listing::fetch(login, Choices::new(&ChoiceFlags::default(), saved, login)?, None)?;
    if let Some(prompter) = prompter
        && !has_choices
    {
        let contexts = preview(&listing)?.1.contexts;
        if contexts.iter().filter(|context| context.is_new).count() > MAX_FOR_ONE_QUESTION {
            return pick_and_apply(listing, &contexts, prompter);
        }
    }
    listing.fetch_endpoints();
    let Some(prompter) = prompter.filter(|_| needs_consent) else {
        return apply(&listing, None, true);
    };
    if confirm_and_apply(&listing, prompter)? && has_alias && !has_choices {
        listing.choices.save(login, &listing.trust)?;
    }
    Ok(())
}

/// Shows what a sync would change, if anything. `true` if the person agreed to it.
fn confirm_and_apply(listing: &Listing<'_>, prompter: &dyn Prompter) -> Result<bool> {
    let (edit, report) = preview(listing)?;
    let files = edit.changes().map_err(kubeconfig_error)?;
    if files.is_empty() {
        return Ok(false);
    }
    let paths: Vec<_> = files.iter().map(|file| file.path.display().to_string()).collect();
    prompter.show(&format!("kubecred can make these changes to {}:", paths.join(", ")));
    for change in &report.changes {
        prompter.show(&change.to_string());
    }
    if !prompter.confirm("Update the kubeconfig?", true)? {
        show_command(listing.login, prompter);
        return Ok(false);
    }
    apply(listing, None, false).map(|()| true)
}

/// Asks which of the new clusters to add, and which context to make current.
fn pick_and_apply(
    mut listing: Listing<'_>,
    contexts: &[SyncedContext],
    prompter: &dyn Prompter,
) -> Result<()> {
    let (new, existing): (Vec<_>, Vec<_>) = contexts.iter().partition(|context| context.is_new);
    let new: Vec<_> = new.into_iter().map(cluster_item).collect();
    prompter.show(&format!("{} has {} clusters with no context:", listing.login.server, new.len()));
    let chosen = Picker { prompter, items: &new }.pick_many("Clusters to add")?;
    if chosen.indexes.is_empty() {
        show_command(listing.login, prompter);
        return Ok(());
    }
    // A single choice is saved by id, because its name may later mean another cluster.
    let existing: Vec<_> = existing.into_iter().map(cluster_item).collect();
    let wanted = existing.iter().chain(chosen.indexes.iter().map(|index| &new[*index]));
    let (typed, mut patterns) = (Patterns::new(chosen.patterns.clone()), chosen.patterns.clone());
    for item in wanted.filter(|item| !item.matches(&typed)) {
        let Some(id) = item.id else { continue };
        patterns.push(id.to_owned());
        listing.choices.names_by_id.insert(id.to_owned(), item.name.to_owned());
    }
    listing.choices.filter.cluster = Patterns::new(patterns);
    listing.fetch_endpoints();
    let (edit, report) = preview(&listing)?;
    let names: Vec<_> = report.contexts.into_iter().map(|context| context.name).collect();
    let default = edit.current_context().or(names.first().map(String::as_str)).unwrap_or_default();
    let current = if names == [default] {
        default.to_owned()
    } else {
        let items: Vec<_> = names.iter().map(|name| Item { name, id: None }).collect();
        Picker { prompter, items: &items }.pick_one("Current context", default)?
    };
    apply(&listing, Some(&current), true)?;
    listing.choices.save(listing.login, &listing.trust)
}

fn cluster_item(context: &SyncedContext) -> Item<'_> {
    Item { name: &context.cluster, id: Some(&context.cluster_id) }
}

fn open_preview() -> Result<Transaction> {
    Transaction::dry_run(&EditFlags::default().files()?).map_err(kubeconfig_error)
}

fn preview(listing: &Listing<'_>) -> Result<(Transaction, Report)> {
    let (mut edit, mut report) = (open_preview()?, Report::default());
    reconcile(listing, &mut edit, &mut report)?;
    Ok((edit, report))
}

/// Syncs, switches to `current` if it is given, and prints which context is current.
fn apply(listing: &Listing<'_>, current: Option<&str>, shows_changes: bool) -> Result<()> {
    let (flags, mut report) = (EditFlags::default(), Report::default());
    let (_signals, mut edit) = flags.begin()?;
    let before = edit.current_context().map(str::to_owned);
    reconcile(listing, &mut edit, &mut report)?;
    report.changes.retain(|change| shows_changes && !matches!(change, Change::Use { .. }));
    if let Some(name) = current {
        edit.set_current_context(name);
    }
    let verb = if edit.current_context() == before.as_deref() { "is still" } else { "is now" };
    let result = edit.current_context().map(|name| format!("The current context {verb} {name}."));
    if flags.finish(edit, report.into_summary())? {
        output::message(result.as_deref().unwrap_or("There is no current context."));
    }
    Ok(())
}

fn show_command(login: &RancherAccount, prompter: &dyn Prompter) {
    let mut words = vec![login.server.to_string()];
    words.extend(account_flag(&login.account));
    let command = format!("kubecred kubeconfig sync {}", shell_words(&words));
    prompter.show(&format!("To do this later, run `{command}`."));
}
