//! Every field that the release printed or stored is still written under the same name.

use std::sync::LazyLock;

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
    let list = |store: &str| fields::list("store", &serde_json::from_str(store).unwrap());
    let released = list(include_str!("fixtures/store.json"));
    fields::assert_all_kept(released.iter().map(String::as_str), &list(&recording.store));
}
