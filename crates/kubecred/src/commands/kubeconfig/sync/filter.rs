//! Which clusters a sync is about.

#[derive(Default, clap::Args)]
pub struct Filter {
    /// Only clusters with this name or id; `*` and `?` are wildcards. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub cluster: Vec<String>,
    /// Leave clusters with this name or id as they are. Can be repeated
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
}

impl Filter {
    pub fn admits(&self, id: &str, name: &str) -> bool {
        let fits = |pattern: &String| matches(pattern, id) || matches(pattern, name);
        (self.cluster.is_empty() || self.cluster.iter().any(fits)) && !self.exclude.iter().any(fits)
    }
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let letters: Vec<char> = text.chars().collect();
    // `fits[n]`: the pattern so far matches the first n letters.
    let mut fits = vec![false; letters.len() + 1];
    fits[0] = true;
    for symbol in pattern.chars() {
        if symbol == '*' {
            (1..fits.len()).for_each(|n| fits[n] |= fits[n - 1]);
        } else {
            for n in (1..fits.len()).rev() {
                fits[n] = fits[n - 1] && (symbol == '?' || symbol == letters[n - 1]);
            }
            fits[0] = false;
        }
    }
    fits[letters.len()]
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for (pattern, text) in [("*", ""), ("p*-eu", "prod-eu-eu"), ("生?", "生產"), ("a**", "a")]
        {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("prod", "prod-eu"), ("*-eu", "a-eu2"), ("?", ""), ("", "a")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
