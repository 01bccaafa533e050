//! YAML with the position of every part, so that an edit can leave all other bytes alone.
//!
//! Positions are byte offsets into text that ends in a line break.

mod node;
mod parse;
#[cfg(feature = "edit")]
mod redact;
#[cfg(feature = "edit")]
mod render;
#[cfg(feature = "edit")]
mod splice;
mod text;

#[cfg(feature = "edit")]
pub(crate) use node::Collection;
pub(crate) use node::Node;
pub(crate) use parse::parse;
#[cfg(feature = "edit")]
pub(crate) use redact::redact;
#[cfg(feature = "edit")]
pub(crate) use splice::{ListItem, Splicer};
#[cfg(feature = "edit")]
pub(crate) use text::column;
pub(crate) use text::line_ending;
