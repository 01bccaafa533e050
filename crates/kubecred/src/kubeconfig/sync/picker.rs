//! Choosing from a long list on the terminal, by searching and by number.

use std::collections::BTreeSet;

use kubecred_login::Prompter;
use kubecred_protocol::Result;

const MAX_ROWS: usize = 40;

/// An option keeps its number whatever the search, so one answer can choose from several searches.
pub struct Picker<'a> {
    pub prompter: &'a dyn Prompter,
    pub options: &'a [String],
}

impl Picker<'_> {
    /// Returns the indexes of the chosen options.
    pub fn pick_many(&self, question: &str) -> Result<BTreeSet<usize>> {
        let mut matches = self.search("");
        loop {
            self.prompter.show(&format!(
                "Type text to search (/ lists everything), numbers such as 1,3-5, `all` for these \
                 {}, or `none`.",
                matches.len()
            ));
            let answer =
                self.prompter.ask(question, Some("all").filter(|_| !matches.is_empty()))?;
            match (answer.to_lowercase().as_str(), parse_numbers(&answer, self.options.len())) {
                ("all", _) => return Ok(matches),
                ("none", _) => return Ok(BTreeSet::new()),
                (_, Some(chosen)) => return Ok(chosen),
                (_, None) => matches = self.search(&answer),
            }
        }
    }

    /// Returns the chosen option, or `default`, which need not be an option.
    pub fn pick_one(&self, question: &str, default: &str) -> Result<String> {
        self.search("");
        loop {
            self.prompter.show("Type a name or number, or other text to search.");
            let answer = self.prompter.ask(question, Some(default))?;
            if answer == default || self.options.contains(&answer) {
                return Ok(answer);
            }
            match parse_numbers(&answer, self.options.len()).map(Vec::from_iter).as_deref() {
                Some(&[index]) => return Ok(self.options[index].clone()),
                _ => drop(self.search(&answer)),
            }
        }
    }

    /// Shows the options that hold every word of the text. A `/` in front makes any text a search.
    fn search(&self, text: &str) -> BTreeSet<usize> {
        let words = text.strip_prefix('/').unwrap_or(text).replace('*', " ").to_lowercase();
        let is_match = |index: &usize| {
            words.split_whitespace().all(|word| self.options[*index].to_lowercase().contains(word))
        };
        let matches: BTreeSet<_> = (0..self.options.len()).filter(is_match).collect();
        for index in matches.iter().take(MAX_ROWS) {
            self.prompter.show(&format!("{:>4}) {}", index + 1, self.options[*index]));
        }
        if matches.is_empty() {
            self.prompter.show(&format!("Nothing matches `{text}`."));
        } else if matches.len() > MAX_ROWS {
            self.prompter
                .show(&format!("      and {} more; search to see them", matches.len() - MAX_ROWS));
        }
        matches
    }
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

    #[test]
    fn numbers_and_ranges_choose_only_what_is_listed() {
        assert_eq!(parse_numbers("5, 1 2-3", 5), Some([0, 1, 2, 4].into()));
        for text in ["0", "6", "1,6", "3-2", "1-", ",", "eu-1"] {
            assert_eq!(parse_numbers(text, 5), None, "{text}");
        }
    }
}
