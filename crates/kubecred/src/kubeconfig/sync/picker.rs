//! Choosing from a long list on the terminal, by searching and by number.

use std::collections::BTreeSet;

use kubecred_login::Prompter;
use kubecred_protocol::{Result, matches_glob};

use super::filter::matches_any;
use crate::glob::Patterns;

const MAX_ROWS: usize = 40;

/// An item keeps its number whatever the search, so one answer can choose from several searches.
pub struct Picker<'a> {
    pub prompter: &'a dyn Prompter,
    pub items: &'a [Item<'a>],
}

/// A cluster with its id, or a context, which has none.
pub struct Item<'a> {
    pub name: &'a str,
    pub id: Option<&'a str>,
}

/// The items that some text means.
#[derive(Debug, Default)]
pub struct Selection {
    pub indexes: BTreeSet<usize>,
    /// The searches in the text, as patterns for `--cluster`. They match no other item.
    pub patterns: Vec<String>,
    /// The searches that found nothing.
    unmatched: Vec<String>,
}

impl Picker<'_> {
    pub fn pick_many(&self, question: &str) -> Result<Selection> {
        let mut shown = self.search("");
        loop {
            self.prompter.show(&format!(
                "Type text or a pattern to search (/ lists everything), a list such as \
                 prod,staging or 1,3-5, `all` for these {}, or `none`.",
                shown.indexes.len()
            ));
            let default = (!shown.indexes.is_empty()).then_some("all");
            let answer = self.prompter.ask(question, default)?;
            match (answer.to_lowercase().as_str(), parse_list(&answer, self.items)) {
                ("all", _) => return Ok(shown),
                ("none", _) => return Ok(Selection::default()),
                (_, Some(indexes)) => return Ok(Selection { indexes, ..Selection::default() }),
                (_, None) => shown = self.search(&answer),
            }
        }
    }

    /// Returns the chosen item's name, or `default`, which need not be an item's.
    pub fn pick_one(&self, question: &str, default: &str) -> Result<String> {
        self.search("");
        loop {
            self.prompter.show("Type a name or number, or other text to search.");
            let answer = self.prompter.ask(question, Some(default))?;
            if answer == default || self.items.iter().any(|item| item.name == answer) {
                return Ok(answer);
            }
            match parse_numbers(&answer, self.items.len()).map(Vec::from_iter).as_deref() {
                Some(&[index]) => return Ok(self.items[index].name.to_owned()),
                _ => drop(self.search(&answer)),
            }
        }
    }

    /// Shows the items that the text means. A `/` in front makes any text a search.
    fn search(&self, text: &str) -> Selection {
        let found = select(text, self.items);
        for index in found.indexes.iter().take(MAX_ROWS) {
            let Item { name, id } = self.items[*index];
            let id = id.map(|id| format!(" ({id})")).unwrap_or_default();
            self.prompter.show(&format!("{:>4}) {name}{id}", index + 1));
        }
        if found.indexes.len() > MAX_ROWS {
            let more = found.indexes.len() - MAX_ROWS;
            self.prompter.show(&format!("      and {more} more; search to see them"));
        }
        for term in &found.unmatched {
            self.prompter.show(&format!("Nothing matches `{term}`."));
        }
        found
    }
}

impl Item<'_> {
    pub fn matches(&self, patterns: &Patterns) -> bool {
        matches_any(patterns, self.id.unwrap_or(self.name), self.name)
    }

    /// Whether each of the patterns, which are in lower case, matches in any letter case.
    fn matches_all_ignoring_case(&self, patterns: &[String]) -> bool {
        let (id, name) = (self.id.unwrap_or(self.name).to_lowercase(), self.name.to_lowercase());
        patterns.iter().all(|pattern| matches_glob(pattern, &id) || matches_glob(pattern, &name))
    }
}

/// The items that the terms between commas mean. In a list, a term may be a number or a whole name.
/// Any other term is a pattern, or words that an item must hold.
fn select(text: &str, items: &[Item<'_>]) -> Selection {
    let is_list = text.contains(',') && !text.starts_with('/');
    let terms = split_at_commas(text.strip_prefix('/').unwrap_or(text));
    let mut selection = Selection::default();
    for term in if terms.is_empty() { vec!["*"] } else { terms } {
        if is_list && let Some(indexes) = parse_term(term, items) {
            selection.indexes.extend(indexes);
            continue;
        }
        let (pattern, required) = if term.contains(['*', '?']) {
            (term.to_owned(), vec![term.to_lowercase()])
        } else {
            let words: Vec<_> = term.split_whitespace().collect();
            let required = words.iter().map(|word| format!("*{}*", word.to_lowercase()));
            (format!("*{}*", words.join("*")), required.collect())
        };
        let is_found = |index: &usize| items[*index].matches_all_ignoring_case(&required);
        let found: BTreeSet<_> = (0..items.len()).filter(is_found).collect();
        if found.is_empty() {
            selection.unmatched.push(term.to_owned());
        } else if found != find_named(term, items) {
            // A saved pattern is matched in its own letter case.
            let mut spellings = vec![pattern.to_lowercase(), pattern];
            spellings.dedup();
            spellings.retain(|spelling| {
                let pattern = Patterns::new(vec![spelling.clone()]);
                items.iter().any(|item| item.matches(&pattern))
            });
            selection.patterns.extend(spellings);
        }
        selection.indexes.extend(found);
    }
    selection
}

/// The indexes that numbers, or several whole names, choose. One name alone is a search.
fn parse_list(text: &str, items: &[Item<'_>]) -> Option<BTreeSet<usize>> {
    let terms = if text.contains(',') || !find_named(text, items).is_empty() {
        split_at_commas(text)
    } else {
        text.split_whitespace().collect()
    };
    if terms.len() < 2 {
        return parse_numbers(text, items.len());
    }
    let indexes = terms.iter().map(|term| parse_term(term, items)).collect::<Option<Vec<_>>>()?;
    Some(indexes.into_iter().flatten().collect())
}

fn parse_term(term: &str, items: &[Item<'_>]) -> Option<BTreeSet<usize>> {
    let named = || Some(find_named(term, items)).filter(|indexes| !indexes.is_empty());
    parse_numbers(term, items.len()).or_else(named)
}

/// The indexes of the items with this name or id, in any letter case.
fn find_named(term: &str, items: &[Item<'_>]) -> BTreeSet<usize> {
    let is_named = |index: &usize| {
        let Item { name, id } = items[*index];
        name.eq_ignore_ascii_case(term) || id == Some(term)
    };
    (0..items.len()).filter(is_named).collect()
}

fn split_at_commas(text: &str) -> Vec<&str> {
    text.split(',').map(str::trim).filter(|term| !term.is_empty()).collect()
}

/// The indexes that text such as `1,3-5` names. `None` unless every number is from 1 to `count`.
fn parse_numbers(text: &str, count: usize) -> Option<BTreeSet<usize>> {
    let index =
        |number: &str| number.parse::<usize>().ok()?.checked_sub(1).filter(|it| *it < count);
    let mut indexes = BTreeSet::new();
    for part in text.split([',', ' ']).filter(|part| !part.is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        indexes.extend(Some(index(first)?..=index(last)?).filter(|range| !range.is_empty())?);
    }
    Some(indexes).filter(|indexes| !indexes.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: [Item<'_>; 4] = [
        Item { name: "prod", id: Some("c-1") },
        Item { name: "prod-eu", id: Some("c-2") },
        Item { name: "Shop EU", id: Some("c-3") },
        Item { name: "staging", id: Some("c-4") },
    ];

    #[test]
    fn a_list_of_names_and_numbers_chooses_just_those() {
        for text in ["prod,staging", " Prod , c-4,", "prod staging", "1,staging"] {
            assert_eq!(parse_list(text, &ITEMS), Some([0, 3].into()), "{text}");
        }
        for text in ["prod", "Shop EU", "prod,stagng", "prod-*,staging", "/prod,staging"] {
            assert_eq!(parse_list(text, &ITEMS), None, "{text}");
        }
    }

    #[test]
    fn a_search_becomes_a_pattern_and_a_whole_name_does_not() {
        for (text, indexes, patterns) in [
            ("", &[0, 1, 2, 3][..], &["*"][..]),
            ("prod", &[0, 1], &["*prod*"]),
            ("EU", &[1, 2], &["*eu*", "*EU*"]),
            ("eu shop", &[2], &[]),
            ("staging", &[3], &[]),
            ("prod-*, staging, nowhere", &[1, 3], &["prod-*"]),
        ] {
            let selection = select(text, &ITEMS);
            assert_eq!(Vec::from_iter(selection.indexes), indexes, "{text}");
            assert_eq!(selection.patterns, patterns, "{text}");
        }
    }

    #[test]
    fn numbers_and_ranges_choose_only_what_is_listed() {
        assert_eq!(parse_numbers("5, 1 2-3", 5), Some([0, 1, 2, 4].into()));
        for text in ["0", "6", "1,6", "3-2", "1-", ",", "eu-1"] {
            assert_eq!(parse_numbers(text, 5), None, "{text}");
        }
    }
}
