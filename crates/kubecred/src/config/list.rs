//! Changing a TOML list that a person may have commented.

use std::collections::BTreeMap;

use toml_edit::{Array, Value};

/// Gives a list the items of `new`, and keeps the comments of the items that stay.
pub fn update_list(list: &mut Array, new: &Array) {
    let has = |list: &Array, item: &Value| list.iter().any(|it| it.as_str() == item.as_str());
    let text = |raw: Option<&toml_edit::RawString>| raw?.as_str().map(str::to_owned);
    let prefix = |item: &Value| text(item.decor().prefix()).unwrap_or_default();
    for index in (0..list.len()).rev() {
        if list.get(index).is_some_and(|item| has(new, item)) {
            continue;
        }
        // The comment after an item is stored as the start of the next item's prefix.
        let before = prefix(&list.remove(index));
        let after = list.get(index).map(prefix).or_else(|| text(Some(list.trailing())));
        let after = after.unwrap_or_default();
        let joined = match (before.split_once('\n'), after.split_once('\n')) {
            (Some((comment, _)), Some((_, rest))) => format!("{comment}\n{rest}"),
            (None, None) if list.get(index).is_none() => after,
            (_, None) => before,
            (None, Some(_)) => after,
        };
        match list.get_mut(index) {
            Some(next) => next.decor_mut().set_prefix(joined),
            None => list.set_trailing(joined),
        }
    }
    for item in new {
        if has(list, item) {
            continue;
        }
        let trailing = text(Some(list.trailing())).unwrap_or_default();
        if trailing.contains('\n') {
            list.push_formatted(item.clone().decorated(format!("{trailing}  "), ""));
            list.set_trailing("\n");
        } else {
            list.push(item.clone());
        }
    }
}

/// Puts each item on a line of its own, followed by its comment. A list that already has a comment
/// is left as it is.
pub fn add_comments(list: &mut Array, comments: &BTreeMap<String, String>) {
    let has_comment = |text: Option<&str>| text.is_some_and(|text| text.contains('#'));
    let prefixes = list.iter().map(|item| item.decor().prefix()?.as_str());
    if comments.is_empty() || prefixes.chain([list.trailing().as_str()]).any(has_comment) {
        return;
    }
    // The comment after an item is stored as the start of the next item's prefix.
    let mut previous_comment = String::new();
    for item in list.iter_mut() {
        item.decor_mut().set_prefix(format!("{previous_comment}\n  "));
        let comment = item.as_str().and_then(|text| comments.get(text));
        previous_comment = comment.map(|text| format!(" # {text}")).unwrap_or_default();
    }
    list.set_trailing_comma(true);
    list.set_trailing(format!("{previous_comment}\n"));
}
