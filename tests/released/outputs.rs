//! Every field that the release printed or stored is still written under the same name.

use std::sync::LazyLock;

use serde_json::Value;

use super::scenario::{self, Recording};
use super::{call, fields};

/// Shared, because it takes a real cluster and a real issuer.
static RECORDING: LazyLock<Option<Recording>> = LazyLock::new(|| scenario::run(call::binaries()));

#[test]
fn every_released_json_field_is_printed() {
    let Some(recording) = &*RECORDING else { return };
    fields::assert_all_kept(include_str!("fixtures/json-fields.txt").lines(), &recording.fields);
}

/// Opening a fixture cannot show that an optional field was renamed: it just reads as absent.
#[test]
fn a_new_store_has_every_field_of_the_released_one() {
    let Some(recording) = &*RECORDING else { return };
    let parse = |store: &str| serde_json::from_str::<Value>(store).unwrap();
    let mut released = parse(include_str!("fixtures/store.json"));
    // A failure is removed when its login next works, so a new store has no recovered ones.
    released["contents"]["failures"].as_array_mut().unwrap().retain(|it| it["recovered"] == false);
    let [released, new] = [released, parse(&recording.store)].map(|it| fields::list("store", &it));
    fields::assert_all_kept(released.iter().map(String::as_str), &new);
}
