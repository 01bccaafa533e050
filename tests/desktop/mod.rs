//! Questions and notifications on a desktop with the real dunst.

mod answers;
mod notifications;
