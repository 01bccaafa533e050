//! Questions and notifications on a desktop with the real dunst.

mod answers;
mod guarded_clients;
mod login_button;
mod notifications;
