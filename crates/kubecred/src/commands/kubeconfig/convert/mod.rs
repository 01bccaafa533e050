//! `kubeconfig convert`.

mod advice;
mod owners;
mod plugins;
mod rancher;

use std::collections::BTreeMap;

use kubecred_kubeconfig::{Kubeconfig, Resolved, Section, Transaction, User};
use kubecred_protocol::{Places, Problem};
use kubecred_sources::rancher::parse_account;
use kubecred_sources::{Placed, Policy, shell_words, source_named};
use serde_json::Value;

use super::record::{Record, Step, real_path};
use super::{Editing, Explained, Summary, plugin_command};
use crate::output;
use advice::Advice;
use owners::Owners;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the user of this context [default: all]. Can be repeated
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,
    /// Also cache and renew every other exec plugin, with `kubecred-exec wrap`
    #[arg(long)]
    wrap: bool,
    /// Which of your logins the Rancher entries are to use [default: default]
    #[arg(long, value_name = "NAME", value_parser = parse_account)]
    account: Option<String>,
    /// Keep no record of the old entries and their tokens; `restore` cannot undo this
    #[arg(long)]
    no_undo: bool,
    #[command(flatten)]
    editing: Editing,
}

struct Conversion<'a> {
    arguments: &'a Arguments,
    command: String,
    edit: Transaction,
    steps: Vec<Step>,
    summary: Summary,
    advice: Advice,
    owners: Owners,
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let editing = &arguments.editing;
    let owners = Owners::new(&editing.files()?);
    let keeps_record = !editing.dry_run && !arguments.no_undo;
    let mut record = keeps_record.then(Record::lock).transpose()?;
    let mut conversion = Conversion {
        arguments,
        command: plugin_command()?,
        edit: editing.begin()?,
        steps: Vec::new(),
        summary: Summary::default(),
        advice: Advice::default(),
        owners,
    };
    conversion.convert_all()?;
    let Conversion { edit, steps, summary, advice, .. } = conversion;
    record.take_if(|_| steps.is_empty());
    let earlier = record.as_ref().map_or(0, |record| record.steps.len());
    if let Some(record) = &mut record {
        refuse_unfit_record()?;
        // The record goes first: `restore` passes over a step that never reached the kubeconfig.
        record.steps.extend(steps);
        record.save()?;
    }
    let has_changed = editing.finish(edit, &summary).inspect_err(|_| {
        if let (Some(record), Ok(files)) = (&mut record, editing.files()) {
            record.drop_unsaved(earlier, &files);
        }
    })?;
    if !has_changed {
        output::note("Nothing to convert.");
    } else if !editing.dry_run {
        if record.is_some() {
            let file = editing.kubeconfig.as_ref().map(|path| path.display().to_string());
            let flag = file.map(|it| format!(" --kubeconfig {}", shell_words(&[it])));
            let restore = format!("kubecred kubeconfig restore{}", flag.unwrap_or_default());
            output::note(&format!("To undo this, run `{restore}`."));
            output::note("Add --forget to that to delete the copy of the old entries instead.");
        }
        advice.give()?;
    }
    Ok(())
}

fn refuse_unfit_record() -> Result<(), Problem> {
    let reason = if Places::is_in_job() {
        "it would end with this `kubecred run` job"
    } else if !Policy::load()?.unsealed_store {
        "this machine's policy forbids keeping tokens in an unsealed file"
    } else {
        return Ok(());
    };
    Err(Problem::lasting(format!("no record can be kept for `restore`: {reason}"))
        .hint("add --no-undo to convert without one"))
}

impl Conversion<'_> {
    fn convert_all(&mut self) -> Result<(), Problem> {
        let config = self.edit.view().explained()?;
        if config.files.is_empty() {
            let files = self.arguments.editing.files()?;
            return Err(Problem::lasting(format!(
                "there is no kubeconfig at {}",
                files.destination().display()
            ))
            .hint("name one with --kubeconfig, or make one with `kubecred kubeconfig sync`"));
        }
        for name in &self.arguments.context {
            config.resolve(Some(name)).explained()?;
        }
        let by_user = self.contexts_by_user(&config);
        for (name, contexts) in &by_user {
            self.note_owner(&config.users[*name], contexts);
        }
        for (name, contexts) in by_user {
            let user = &config.users[name];
            if contexts.iter().any(|it| self.is_chosen(it))
                && !self.convert_rancher(user, &contexts)?
            {
                self.convert_plugin(user)?;
            }
        }
        Ok(())
    }

    fn contexts_by_user<'a>(
        &mut self,
        config: &'a Kubeconfig,
    ) -> BTreeMap<&'a str, Vec<Resolved<'a>>> {
        let mut by_user = BTreeMap::<_, Vec<_>>::new();
        for name in config.contexts.keys().filter(|name| !name.is_empty()) {
            match config.resolve(Some(name)) {
                Ok(resolved @ Resolved { user: Some(user), .. }) => {
                    by_user.entry(user.name.as_str()).or_default().push(resolved);
                }
                Err(error) if self.arguments.context.is_empty() => {
                    self.summary.notes.push(error.to_string());
                }
                _ => {}
            }
        }
        by_user
    }

    fn is_chosen(&self, resolved: &Resolved<'_>) -> bool {
        let named = &self.arguments.context;
        named.is_empty() || named.contains(&resolved.context.name)
    }

    fn value_of(&self, section: Section, name: &str) -> Value {
        self.edit.get(section, name).cloned().unwrap_or_default()
    }

    /// Sets an entry and notes the step. Says whether that changed it.
    fn replace(&mut self, section: Section, name: &str, value: Value) -> Result<bool, Problem> {
        if self.edit.get(section, name) == Some(&value) {
            return Ok(false);
        }
        self.edit.set(section, name, value).explained()?;
        self.note_step(section, name);
        Ok(true)
    }

    fn note_step(&mut self, section: Section, name: &str) {
        self.steps.push(Step {
            file: self.edit.file_of(section, name).map(real_path).unwrap_or_default(),
            section,
            name: name.to_owned(),
            before: self.edit.source(section, name),
            after: self.value_of(section, name),
        });
    }

    fn leave(&mut self, user: &User, why: &str) {
        self.summary.notes.push(format!("user {} was left as it is: {why}", user.name));
    }
}

/// Whether a source's command line, such as `token --server=HOST`, has only flags that it takes.
fn is_accepted(source: &str, arguments: &[String]) -> bool {
    source_named(source)
        .is_some_and(|it| Placed::command(it).try_get_matches_from(arguments).is_ok())
}

/// Points an exec entry at kubecred. Its variables and other settings stay.
fn redirect(exec: &mut Value, command: &str, arguments: &[String]) {
    exec["command"] = command.into();
    exec["args"] = arguments.into();
    if let Some(fields) = exec.as_object_mut() {
        // kubectl would show it when kubecred is missing.
        fields.remove("installHint");
    }
}
