//! Every field that a release printed or stored is still written under the same name.

use std::sync::LazyLock;

use super::release::Release;
use super::scenario::{self, Recording};
use super::store::in_todays_form;
use super::{call, fields};

/// Shared, because it takes a real cluster and a real issuer.
static RECORDING: LazyLock<Option<Recording>> = LazyLock::new(|| scenario::run(call::binaries()));

#[test]
fn every_released_json_field_is_printed() {
    let Some(recording) = &*RECORDING else { return };
    for release in Release::all() {
        fields::assert_all_kept(release.text("json-fields.txt").lines(), &recording.fields);
    }
}

/// Opening a fixture cannot show that an optional field was renamed: it just reads as absent.
#[test]
fn a_new_store_has_every_field_of_the_released_ones() {
    let Some(recording) = &*RECORDING else { return };
    let new = fields::list("store", &serde_json::from_str(&recording.store).unwrap());
    for release in Release::all() {
        let mut released = release.json("store.json");
        // A failure is removed when its login next works, so a new store has no recovered ones.
        let failures = released["contents"]["failures"].as_array_mut().unwrap();
        failures.retain(|failure| failure["recovered"] != true);
        // The tokens of a file and of a legacy Secret are no longer stored.
        let leases = released["contents"]["lifecycle"]["leases"].as_array_mut().unwrap();
        leases.retain(|entry| {
            let read_from = &entry[1]["token"]["lease"]["details"]["read_from"];
            read_from != "file" && read_from != "secret"
        });
        let queue = &mut released["contents"]["lifecycle"]["chores"];
        *queue = in_todays_form(queue.take());
        let mut released = fields::list("store", &released);
        // The scenario supplies its client secret, so a new store has that field with no value.
        released.retain(|line| !line.ends_with(".client_secret: string"));
        fields::assert_all_kept(released.iter().map(String::as_str), &new);
    }
}
