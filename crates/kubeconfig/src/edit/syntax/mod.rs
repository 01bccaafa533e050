//! YAML with the position of every part, so that an edit can leave all other bytes alone.
//!
//! Positions are byte offsets into text that ends in a line break.

mod locate;
mod node;
mod redact;
mod render;
mod splice;
mod text;

pub(crate) use locate::locate;
pub(crate) use node::{Collection, Node};
pub(crate) use redact::redact;
pub(crate) use splice::{ListItem, Splicer};
pub(crate) use text::{column, line_ending};
