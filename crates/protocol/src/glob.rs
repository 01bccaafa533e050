//! Matching names against patterns in which `*` and `?` are wildcards.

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
    use super::matches_glob;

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
