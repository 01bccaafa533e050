use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use zbus::zvariant::Value;

pub fn keyring() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(zbus_secret_service_keyring_store::Store::new()?)
}

pub fn notify(title: &str, body: &str) -> Result<(), Box<dyn Error>> {
    const SERVICE: &str = "org.freedesktop.Notifications";
    // Notification servers read the body as markup.
    let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let (actions, hints): (&[&str], HashMap<&str, Value<'_>>) = (&[], HashMap::new());
    let arguments = ("kubecred", 0_u32, "dialog-password", title, body, actions, hints, -1_i32);
    let bus = zbus::blocking::Connection::session()?;
    bus.call_method(
        Some(SERVICE),
        "/org/freedesktop/Notifications",
        Some(SERVICE),
        "Notify",
        &arguments,
    )?;
    Ok(())
}
