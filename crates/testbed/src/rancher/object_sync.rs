//! Keeps the double's tokens, users and settings in a real API server, as Rancher does.
//!
//! Before each request the double reads the objects that the request depends on, and afterwards it
//! writes what changed. So a token that is deleted or disabled there is refused at once.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use reqwest::Method;
use serde_json::{Map, Value};

use super::http::Call;
use super::object_store::{ObjectKey, ObjectStore};
use super::objects::writable_field;
use super::state::Shared;
use super::tokens::name_of;

impl ObjectStore {
    /// Writes the double's changes, and then reads others' changes to the objects that are wanted.
    pub fn sync(&self, shared: &Shared, is_wanted: impl Fn(&ObjectKey) -> bool) {
        let mut agreed = self.agreed.lock().unwrap_or_else(PoisonError::into_inner);
        let current: HashMap<_, _> = shared.lock().objects().into_iter().collect();
        for key in agreed.keys().filter(|key| !current.contains_key(key)) {
            self.send(Method::DELETE, &path_of(key), None);
        }
        for (key, object) in &current {
            match agreed.get(key) {
                None => drop(self.send(Method::POST, key.0, Some(object))),
                Some(old) if old == object => {}
                Some(old) => {
                    self.send(Method::PATCH, &path_of(key), Some(&changes(old, object)));
                }
            }
        }
        *agreed = current;
        for (key, object) in agreed.iter_mut().filter(|(key, _)| is_wanted(key)) {
            let Some(stored) = self.send(Method::GET, &path_of(key), None) else {
                shared.lock().apply_change(key, None);
                continue;
            };
            let pointer = writable_field(key.0);
            if let (Some(new), Some(old)) = (stored.pointer(pointer), object.pointer_mut(pointer))
                && new != old
            {
                shared.lock().apply_change(key, Some(new));
                old.clone_from(new);
            }
        }
    }
}

/// Reads the objects that `call` depends on, if the double has a store. A request to a cluster
/// depends only on its token and that token's user.
pub(super) async fn read_for(shared: &Shared, call: &Call) {
    if call.segments().first() != Some(&"k8s") {
        return sync(shared, |_| true).await;
    }
    let token = call.bearer().map(|bearer| name_of(&bearer).to_owned());
    let user =
        token.as_ref().and_then(|name| Some(shared.lock().tokens.get(name)?.user.id.clone()));
    sync(shared, move |(_, name)| [&token, &user].iter().any(|it| it.as_ref() == Some(name))).await;
}

pub(super) async fn write(shared: &Shared) {
    sync(shared, |_| false).await;
}

pub(super) async fn sync(shared: &Shared, is_wanted: impl Fn(&ObjectKey) -> bool + Send + 'static) {
    let store: Option<Arc<ObjectStore>> = shared.lock().object_store.clone();
    if let Some(store) = store {
        let shared = shared.clone();
        let task = tokio::task::spawn_blocking(move || store.sync(&shared, is_wanted));
        task.await.expect("sync the objects");
    }
}

fn path_of((collection, name): &ObjectKey) -> String {
    format!("{collection}/{name}")
}

/// A merge patch of only the fields that differ, so that it undoes nobody else's change.
fn changes(old: &Value, new: &Value) -> Value {
    let Some(fields) = new.as_object() else { return new.clone() };
    let changed = fields.iter().filter(|(name, value)| old[name.as_str()] != **value);
    let patch = changed.map(|(name, value)| (name.clone(), changes(&old[name.as_str()], value)));
    patch.collect::<Map<_, _>>().into()
}
