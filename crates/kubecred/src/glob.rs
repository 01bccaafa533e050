//! Matching names against patterns in which `*` and `?` are wildcards.

use std::collections::HashMap;

/// A list of patterns, in which finding those that match a name does not try each one.
#[derive(Clone, Default)]
pub struct Patterns {
    list: Vec<String>,
    /// The positions in `list`, by the text before a pattern's first wildcard.
    by_prefix: HashMap<String, Vec<usize>>,
}

impl Patterns {
    pub fn new(list: Vec<String>) -> Self {
        let mut by_prefix = HashMap::<_, Vec<_>>::new();
        for (position, pattern) in list.iter().enumerate() {
            let prefix = pattern.split(['*', '?']).next().unwrap_or_default();
            by_prefix.entry(prefix.to_owned()).or_default().push(position);
        }
        Self { list, by_prefix }
    }

    pub fn list(&self) -> &[String] {
        &self.list
    }

    pub fn matching<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let prefixes = name.char_indices().map(|(end, _)| &name[..end]).chain([name]);
        let positions = prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten();
        let candidates = positions.map(|position| self.list[*position].as_str());
        candidates.filter(|pattern| matches_glob(pattern, name))
    }
}

pub fn matches_glob(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == text;
    }
    let characters: Vec<char> = text.chars().collect();
    // `matched[n]` is whether the pattern so far matches the first n characters.
    let mut matched = vec![false; characters.len() + 1];
    matched[0] = true;
    for symbol in pattern.chars() {
        if symbol == '*' {
            (1..matched.len()).for_each(|n| matched[n] |= matched[n - 1]);
        } else {
            for n in (1..matched.len()).rev() {
                matched[n] = matched[n - 1] && (symbol == '?' || symbol == characters[n - 1]);
            }
            matched[0] = false;
        }
    }
    matched[characters.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_finds_the_same_patterns_as_trying_each() {
        let list = ["", "*", "?", "p", "p*", "prod", "prod-*", "prod-e?", "*-eu", "生?", "生產"];
        let patterns = Patterns::new(list.map(String::from).into());
        for name in ["", "p", "prod", "prod-eu", "prod-eu2", "test-eu", "生產", "生"] {
            let mut found: Vec<_> = patterns.matching(name).collect();
            let mut expected: Vec<_> =
                list.into_iter().filter(|it| matches_glob(it, name)).collect();
            found.sort_unstable();
            expected.sort_unstable();
            assert_eq!(found, expected, "{name}");
        }
    }

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for (pattern, text) in [("*", ""), ("p*-eu", "prod-eu-eu"), ("生?", "生產"), ("a**", "a")]
        {
            assert!(matches_glob(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("prod", "prod-eu"), ("*-eu", "a-eu2"), ("?", ""), ("", "a")] {
            assert!(!matches_glob(pattern, text), "{pattern} {text}");
        }
    }
}
