//! The keyring on macOS.

use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;

/// An entry in the user's login keychain.
pub fn keyring_entry(service: &str, name: &str) -> keyring_core::Result<Entry> {
    apple_native_keyring_store::keychain::Store::new()?.build(service, name, None)
}

/// Whether the default keychain is locked. Asking shows no dialog.
#[expect(unsafe_code, reason = "no safe wrapper reads a keychain's status")]
pub fn is_keyring_locked() -> keyring_core::Result<bool> {
    const UNLOCKED: u32 = 1;
    #[link(name = "Security", kind = "framework")]
    unsafe extern "C" {
        fn SecKeychainGetStatus(keychain: *const std::ffi::c_void, status: *mut u32) -> i32;
    }
    let mut status = 0;
    // SAFETY: a null keychain means the default one, and `status` outlives the call.
    match unsafe { SecKeychainGetStatus(std::ptr::null(), &raw mut status) } {
        0 => Ok(status & UNLOCKED == 0),
        code => Err(keyring_core::Error::PlatformFailure(format!("status {code}").into())),
    }
}
