//! YAML with the position of every part, so that an edit can leave all other bytes alone.
//!
//! Positions are byte offsets into text that ends in a line break.

mod node;
mod parse;
mod redact;
mod render;
mod splice;
mod text;

pub(crate) use node::{Collection, Node};
pub(crate) use parse::parse;
pub(crate) use redact::redact;
pub(crate) use splice::{ListItem, Splicer};
pub(crate) use text::{column, line_ending};
