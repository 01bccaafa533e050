//! Notifications on Linux, through the session bus's `org.freedesktop.Notifications`.

use std::collections::HashMap;
use std::env;
use std::time::Duration;

use futures_util::StreamExt;
use kubecred_protocol::variables;
use zbus::address::Transport;
use zbus::connection::Builder;
use zbus::zvariant::Value;
use zbus::{Address, Message, Proxy};

use super::notification::{Buttons, Notification, Outcome};

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
/// The bus may try to start a server that has no display, and then answers only after a minute.
const SERVER_TIMEOUT: Duration = Duration::from_secs(10);

/// The keys of the buttons. Neither is `default`, which a click on the text would invoke.
const ACCEPT: &str = "accept";
const DECLINE: &str = "decline";
const URGENCY_CRITICAL: u8 = 2;
const NEVER_EXPIRES: i32 = 0;
const DEFAULT_EXPIRY: i32 = -1;
/// The reason in `NotificationClosed` if the server's own timeout closed the notification.
const CLOSED_BY_EXPIRY: u32 = 1;

pub async fn show(notification: &Notification, withdrawn: impl Future<Output = ()>) -> Outcome {
    let Some(server) = Server::find().await else { return Outcome::NoDesktop };
    if notification.buttons == Buttons::AllowOrDeny && !server.supports("actions") {
        return Outcome::NoDesktop;
    }
    server.show(notification, withdrawn).await.unwrap_or(Outcome::NoDesktop)
}

struct Server {
    proxy: Proxy<'static>,
    name: String,
    capabilities: Vec<String>,
}

impl Server {
    /// The server on this process's own bus, or else on that of the daemon's caller.
    async fn find() -> Option<Self> {
        let caller = env::var(variables::CALLER_BUS).ok().and_then(|text| text.parse().ok());
        // An address of another kind can name a program to run, or another host.
        let is_socket = |address: &Address| matches!(address.transport(), Transport::Unix(_));
        for address in [Address::session().ok(), caller.filter(is_socket)].into_iter().flatten() {
            if let Ok(Ok(server)) =
                tokio::time::timeout(SERVER_TIMEOUT, Self::connect(address)).await
            {
                return Some(server);
            }
        }
        None
    }

    async fn connect(address: Address) -> zbus::Result<Self> {
        let bus = Builder::address(address)?.build().await?;
        let reply =
            bus.call_method(Some(SERVICE), PATH, Some(SERVICE), "GetCapabilities", &()).await?;
        // With the server's unique name, neither another program's signal nor that of a restarted
        // server, which gives out the same ids again, can pass as an answer.
        let owner = reply.header().sender().ok_or(zbus::Error::MissingField)?.to_owned();
        let proxy = Proxy::new(&bus, owner, PATH, SERVICE).await?;
        let information =
            proxy.call::<_, _, (String, String, String, String)>("GetServerInformation", &());
        let name = information.await.map(|(name, ..)| name).unwrap_or_default();
        Ok(Self { proxy, name, capabilities: reply.body().deserialize()? })
    }

    fn supports(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|supported| supported == capability)
    }

    async fn show(
        &self,
        notification: &Notification,
        withdrawn: impl Future<Output = ()>,
    ) -> zbus::Result<Outcome> {
        // One stream keeps a button's signal ahead of the closing that follows it.
        let mut signals = self.proxy.receive_all_signals().await?;
        let actions = self.actions(notification.buttons);
        let id = self.notify(notification, &actions).await?;
        if !self.supports("actions") {
            return Ok(Outcome::Unanswered);
        }
        let answered = async {
            while let Some(signal) = signals.next().await {
                if let Some(outcome) = outcome_of(&signal, id) {
                    return outcome;
                }
            }
            // The bus has ended with the desktop session.
            Outcome::NoDesktop
        };
        let outcome = tokio::select! {
            outcome = answered => outcome,
            () = withdrawn => Outcome::Unanswered,
        };
        // Some servers leave a notification on the screen after one of its buttons was chosen.
        let closed = self.proxy.call_method("CloseNotification", &id);
        let _ = tokio::time::timeout(SERVER_TIMEOUT, closed).await;
        Ok(outcome)
    }

    /// Each button's key and label. Deny is first, because a menu selects its first entry.
    fn actions(&self, buttons: Buttons) -> Vec<&'static str> {
        let Some(accept) = buttons.accept_label().filter(|_| self.supports("actions")) else {
            return Vec::new();
        };
        if buttons == Buttons::AllowOrDeny {
            vec![DECLINE, buttons.decline_label(), ACCEPT, accept]
        } else {
            vec![ACCEPT, accept]
        }
    }

    /// Returns the notification's id.
    async fn notify(&self, notification: &Notification, actions: &[&str]) -> zbus::Result<u32> {
        let mut hints = HashMap::new();
        if notification.buttons == Buttons::AllowOrDeny {
            // A program waits for the answer, so "do not disturb" must not hide the question.
            hints.insert("urgency", Value::from(URGENCY_CRITICAL));
        }
        let expiry = if self.supports("actions") { NEVER_EXPIRES } else { DEFAULT_EXPIRY };
        let (title, body) = (&notification.title, self.body(notification));
        let arguments = ("kubecred", 0_u32, "dialog-password", title, body, actions, hints, expiry);
        self.proxy.call("Notify", &arguments).await
    }

    fn body(&self, notification: &Notification) -> String {
        // dunst draws no buttons.
        let instruction = match notification.buttons {
            Buttons::AllowOrDeny if self.name == "dunst" => "\n\nMiddle-click to allow or deny.",
            Buttons::LogIn if self.name == "dunst" => "\n\nMiddle-click to log in.",
            _ => "",
        };
        let body = notification.lines.join("\n") + instruction;
        if self.supports("body-markup") {
            body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        } else {
            body
        }
    }
}

/// `None` if the signal does not end the notification with this id.
fn outcome_of(signal: &Message, id: u32) -> Option<Outcome> {
    let (header, body) = (signal.header(), signal.body());
    let (signalled_id, outcome) = match header.member()?.as_str() {
        "ActionInvoked" => {
            let (id, key): (u32, String) = body.deserialize().ok()?;
            (id, if key == ACCEPT { Outcome::Accepted } else { Outcome::Declined })
        }
        "NotificationClosed" => {
            let (id, reason): (u32, u32) = body.deserialize().ok()?;
            (id, if reason == CLOSED_BY_EXPIRY { Outcome::Unanswered } else { Outcome::Declined })
        }
        _ => return None,
    };
    (signalled_id == id).then_some(outcome)
}
