//! Checks on every command's help, and the generator of docs/commands.md.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use clap::error::ErrorKind;
use clap::{Args, Command};
use kubecred_sources::{CommonFlags, Sources};

use super::{definition, parse, redact_api_keys};
use crate::client::LoginSelector;

/// `kubecred` and every command that its help leads to, parents first.
fn visible_commands() -> Vec<Command> {
    fn collect(command: &Command, found: &mut Vec<Command>) {
        found.push(command.clone());
        let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
        visible.filter(|it| it.get_name() != "help").for_each(|it| collect(it, found));
    }
    let (mut root, mut found) = (definition::command(&Sources::new()), Vec::new());
    root.build();
    collect(&root, &mut found);
    found
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap()
}

/// The kubecred command lines under `Example:` or `Examples:`, without pipes and redirections.
fn examples(command: &Command) -> Vec<Vec<String>> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let help = help.replace("\\\n", "");
    let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
    let command_lines = lines.filter(|line| line.starts_with("  ")).filter_map(|line| {
        let words = shlex::split(line).unwrap_or_else(|| panic!("bad quoting: {line}"));
        let words = words.into_iter().skip_while(|word| word != "kubecred");
        let words: Vec<_> =
            words.take_while(|it| !["|", "<", ">", "&&"].contains(&&**it)).collect();
        (!words.is_empty()).then_some(words)
    });
    command_lines.collect()
}

#[test]
fn the_definition_passes_claps_own_checks() {
    definition::command(&Sources::new()).debug_assert();
}

#[test]
fn the_main_help_lists_each_visible_command_once() {
    let mut root = definition::command(&Sources::new());
    let visible = root.get_subcommands().filter(|it| !it.is_hide_set());
    let names: Vec<_> = visible.map(|it| it.get_name().to_owned()).collect();
    let help = root.render_help().to_string();
    for name in names {
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in:\n{help}");
    }
}

#[test]
fn every_visible_command_has_an_example_of_itself() {
    let commands = visible_commands();
    let has_example = |command: &&Command| {
        examples(command).iter().any(|words| words.join(" ").starts_with(full_name(command)))
    };
    let lacking: Vec<_> = commands.iter().filter(|it| !has_example(it)).map(full_name).collect();
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn every_example_parses() {
    for example in visible_commands().iter().flat_map(examples) {
        let words: Vec<_> = example.iter().map(OsString::from).collect();
        if let Err(error) = parse(&words, &Sources::new()) {
            assert_eq!(error.kind(), ErrorKind::DisplayHelp, "{example:?}: {error}");
        }
    }
}

#[test]
fn a_commands_own_flags_are_listed_before_shared_ones() {
    let groups = [CommonFlags::augment_args, LoginSelector::augment_args];
    let groups = groups.map(|add_flags| add_flags(Command::new("shared")));
    let is_shared = |flag: &clap::Arg| {
        let mut shared = groups.iter().flat_map(Command::get_arguments);
        shared.any(|it| it.get_id() == flag.get_id() && it.get_help() == flag.get_help())
    };
    for command in visible_commands() {
        let flags = command.get_arguments().filter(|it| !it.is_positional() && !it.is_hide_set());
        let is_edit_flag = |flag: &clap::Arg| {
            full_name(&command).starts_with("kubecred kubeconfig")
                && matches!(flag.get_long(), Some("kubeconfig" | "dry-run"))
        };
        let (shared, own): (Vec<_>, Vec<_>) =
            flags.partition(|it| is_shared(it) || is_edit_flag(it));
        let Some(first_shared) = shared.iter().map(|it| it.get_display_order()).min() else {
            continue;
        };
        for flag in own.iter().filter(|it| !["help", "output"].contains(&it.get_id().as_str())) {
            assert!(flag.get_display_order() < first_shared, "{} {flag}", full_name(&command));
        }
    }
}

#[test]
fn a_usage_error_hides_an_api_key_but_not_an_address() {
    let (key, address) = ("token-abcde:0123456789abcdefghij", "rancher:8443");
    let words = [format!("--key={key}"), address.into()].map(OsString::from);
    assert_eq!(redact_api_keys(format!("{key} {address}"), &words), "<secret> rancher:8443");
}

#[test]
fn the_command_reference_is_current() {
    let mut reference = String::from(
        "# Commands\n\n<!-- Generated from the help. To update it: \
         UPDATE_DOCS=1 cargo test --workspace --lib command_reference -->\n\n\
         This is what `-h` prints for each command.\n",
    );
    for mut command in visible_commands() {
        let help = command.render_help().to_string();
        let help = help.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        let name = full_name(&command);
        let level = if name.split(' ').count() > 2 { "###" } else { "##" };
        write!(reference, "\n{level} {name}\n\n```text\n{help}\n```\n").unwrap();
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/commands.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &reference).unwrap();
    }
    let written = fs::read_to_string(path).unwrap();
    assert!(
        written.lines().eq(reference.lines()),
        "docs/commands.md is out of date: run this test with UPDATE_DOCS=1"
    );
}
