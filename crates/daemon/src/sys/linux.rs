//! The keyring and allocator settings on Linux.

use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;
use zbus::zvariant::OwnedValue;

pub fn keyring_entry(service: &str, name: &str) -> keyring_core::Result<Entry> {
    zbus_secret_service_keyring_store::Store::new()?.build(service, name, None)
}

/// Whether the Secret Service's default collection is locked. Asking shows no dialog.
pub fn is_keyring_locked() -> keyring_core::Result<bool> {
    let ask = || {
        let reply = zbus::blocking::Connection::session()?.call_method(
            Some("org.freedesktop.secrets"),
            "/org/freedesktop/secrets/aliases/default",
            Some("org.freedesktop.DBus.Properties"),
            "Get",
            &("org.freedesktop.Secret.Collection", "Locked"),
        )?;
        zbus::Result::Ok(bool::try_from(reply.body().deserialize::<OwnedValue>()?)?)
    };
    ask().map_err(|error| keyring_core::Error::PlatformFailure(error.into()))
}

/// Makes glibc keep less freed memory. By default it keeps large buffers, and a save uses several
/// megabytes. It also gives each thread an arena, whose free memory no other thread can use.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "no safe wrapper has mallopt")]
pub fn tune_allocator() {
    for (parameter, value) in [(libc::M_MMAP_THRESHOLD, 128 * 1024), (libc::M_ARENA_MAX, 2)] {
        // SAFETY: it takes two integers, and only changes where later allocations come from.
        unsafe { libc::mallopt(parameter, value) };
    }
}
