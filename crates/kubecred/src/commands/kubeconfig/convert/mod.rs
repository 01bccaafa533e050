//! `kubeconfig convert`: makes existing kubeconfig users get their tokens from kubecred.

mod conversion;
mod next_steps;
mod owners;
mod plugins;
mod rancher;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kubecred_kubeconfig::{FileList, Kubeconfig, Resolved};
use kubecred_protocol::{Error, Paths, Result};
use kubecred_sources::kube_context::kubeconfig_error;
use kubecred_sources::{parse_account, shell_words};

use super::edit::EditFlags;
use super::files::for_each_file;
use super::record::UndoRecord;
use crate::output;
use conversion::Conversion;
use owners::TokenOwners;
use rancher::RancherConverter;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubecred kubeconfig convert --context prod --dry-run")]
pub struct Arguments {
    /// The files to convert, each by itself [default: as for --kubeconfig]
    #[arg(value_name = "FILE", conflicts_with = "kubeconfig")]
    files: Vec<PathBuf>,
    /// Convert only the user of this context [default: all]. Can be repeated
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,
    /// Also cache and renew other known exec plugins, with `kubecred-exec wrap`
    #[arg(long)]
    wrap: bool,
    /// Which of your logins the Rancher entries are to use [default: default]
    #[arg(long, value_name = "NAME", value_parser = parse_account)]
    account: Option<String>,
    /// Keep no record of the old entries and their tokens; `restore` cannot undo this
    #[arg(long)]
    no_undo: bool,
    #[command(flatten)]
    edit_flags: EditFlags,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { files, edit_flags, .. } = arguments;
    for_each_file(files, edit_flags, "converted", |flags| convert(arguments, flags))
}

fn convert(arguments: &Arguments, flags: &EditFlags) -> Result<()> {
    let files = flags.files()?;
    let account = arguments.account.as_deref();
    let owners = TokenOwners::new(&files, flags.kubeconfig.as_deref(), account);
    let mut rancher = RancherConverter::new(owners, account);
    let mut record = (!flags.dry_run && !arguments.no_undo).then(UndoRecord::lock).transpose()?;
    // Open the keyring before locking the kubeconfig, because it may show a dialog. A keyring error
    // matters only if there is something to record.
    let prepared = record.as_mut().map_or(Ok(()), prepare_record);
    let (signals, edit) = flags.begin()?;
    let mut conversion = Conversion::new(edit, &arguments.context)?;
    convert_users(arguments, &files, &mut conversion, &mut rancher)?;
    let Conversion { edit, changes, summary, .. } = conversion;
    record.take_if(|_| changes.is_empty());
    let first_new = record.as_ref().map_or(0, |record| record.changes.len());
    if let Some(record) = &mut record {
        prepared?;
        // The record is saved before the kubeconfig, so that a crash loses no old entry.
        record.changes.extend(changes);
        record.save()?;
    }
    let has_changed = flags.finish(edit, summary).inspect_err(|_| {
        if let Some(record) = &mut record {
            record.drop_unsaved(first_new, &files);
        }
    })?;
    drop(signals);
    if !has_changed {
        output::message("Nothing to convert.");
    } else if record.is_some() {
        explain_undo(flags);
    }
    if has_changed && !flags.dry_run { rancher.next_steps.print() } else { Ok(()) }
}

fn convert_users(
    arguments: &Arguments,
    files: &FileList,
    conversion: &mut Conversion<'_>,
    rancher: &mut RancherConverter<'_>,
) -> Result<()> {
    let config = conversion.edit.view().map_err(kubeconfig_error)?;
    if config.files.is_empty() {
        let path = files.destination().display().to_string();
        return Err(Error::permanent(format!("there is no kubeconfig at {path}"))
            .hint("name one with --kubeconfig, or make one with `kubecred kubeconfig sync`"));
    }
    for name in &arguments.context {
        config.resolve(Some(name)).map_err(kubeconfig_error)?;
    }
    let (contexts_by_user, errors) = group_by_user(&config);
    if arguments.context.is_empty() {
        conversion.summary.notes.extend(errors);
    }
    for (name, contexts) in &contexts_by_user {
        // With `--account`, only the selected contexts share the login.
        if arguments.account.is_none() || conversion.selects_any(contexts) {
            rancher.add_token_owner(&config.users[*name], contexts);
        }
    }
    for (name, contexts) in contexts_by_user {
        let user = &config.users[name];
        if !conversion.selects_any(&contexts) {
            continue;
        }
        conversion.repair(user)?;
        if !rancher.convert(conversion, user, &contexts)? {
            plugins::convert(conversion, user, arguments.wrap)?;
        }
    }
    Ok(())
}

/// The contexts of each user, and a message for each context that cannot be resolved.
fn group_by_user(config: &Kubeconfig) -> (BTreeMap<&str, Vec<Resolved<'_>>>, Vec<String>) {
    let (mut by_user, mut errors) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for name in config.contexts.keys().filter(|name| !name.is_empty()) {
        match config.resolve(Some(name)) {
            Ok(context @ Resolved { user: Some(user), .. }) => {
                by_user.entry(user.name.as_str()).or_default().push(context);
            }
            Ok(_) => {}
            Err(error) => errors.push(error.to_string()),
        }
    }
    (by_user, errors)
}

/// Makes the record sealed if the store is sealed. Fails if no record may be kept.
fn prepare_record(record: &mut UndoRecord) -> Result<()> {
    let reason = if Paths::is_under_run() {
        "it would be deleted when this `kubecred run` job ends".to_owned()
    } else if let Err(error) = record.seal_like_store() {
        error.message
    } else {
        return Ok(());
    };
    Err(Error::permanent(format!("no record can be kept for `restore`: {reason}"))
        .hint("add --no-undo to convert without one"))
}

fn explain_undo(flags: &EditFlags) {
    let file = flags.kubeconfig.as_ref().map(|path| shell_words(&[path.display().to_string()]));
    let flag = file.map(|file| format!(" --kubeconfig {file}")).unwrap_or_default();
    output::message(&format!("To undo this, run `kubecred kubeconfig restore{flag}`."));
    output::message("Add --forget to that to delete the copy of the old entries instead.");
}
