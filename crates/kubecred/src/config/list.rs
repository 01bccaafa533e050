//! Changing a TOML list that a person may have commented.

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
