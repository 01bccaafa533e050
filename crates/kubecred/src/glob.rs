//! Matching names against many patterns.

use std::collections::HashMap;

use kubecred_protocol::matches_glob;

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
}
