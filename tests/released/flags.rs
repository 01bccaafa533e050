//! Every released command, flag and argument is still accepted.

use super::release::Release;
use crate::support::person;

/// `--help` comes last, so the command line is parsed but nothing is done.
#[test]
fn every_released_flag_is_accepted() {
    let (person, mut refused) = (person(), Vec::new());
    let lists: String = Release::all().map(|release| release.text("flags.txt")).collect();
    for line in lists.lines().filter(|line| !line.starts_with('#')) {
        let (command, flags) = line.split_once(':').unwrap();
        let parse = |flag: &str| {
            let words = format!("{command} {flag} --help");
            person.kubecred(&words.split_whitespace().skip(1).collect::<Vec<_>>())
        };
        for flag in flags.split_whitespace().chain([""]) {
            let outcome = parse(flag);
            refused.extend((outcome.code != 0).then(|| format!("{command} {flag}: {outcome}")));
        }
        if !flags.is_empty() {
            assert_eq!(parse("--no-such-flag").code, 2, "`{command}` accepts any flag");
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}
