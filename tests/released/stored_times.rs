//! Moves the times in a plain store, so that a fixture is as fresh as when it was written.

use serde_json::Value;

/// Times are milliseconds since 1970. This range leaves out counts, durations, 0 and "never".
const TIMES: std::ops::Range<i64> = 1_000_000_000_000..100_000_000_000_000;

/// The store as if it had been saved at `time`.
pub fn saved_at(store: &str, time: jiff::Timestamp) -> Value {
    let mut store: Value = serde_json::from_str(store).unwrap();
    let age = age(&store, time);
    shift(&mut store, age);
    store
}

/// How many milliseconds before `time` the store was saved.
pub fn age(store: &Value, time: jiff::Timestamp) -> i64 {
    let taken_at = store["contents"]["lifecycle"]["taken_at"].as_i64().unwrap();
    // Whole seconds, because a token's printed expiry is stored as one.
    (time.as_millisecond() - taken_at).div_euclid(1000) * 1000
}

/// Makes every time in `value` later by this many milliseconds.
pub fn shift(value: &mut Value, by: i64) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shift(item, by)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shift(field, by)),
        _ => {
            if let Some(time) = value.as_i64().filter(|number| TIMES.contains(number)) {
                *value = (time + by).into();
            }
        }
    }
}
