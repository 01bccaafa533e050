//! Reads kubeconfig files as kubectl does, and edits them in place.
//!
//! [`FileList`] says which files to read, [`Kubeconfig`] is their merged, typed content, and a
//! `Transaction`, of the default feature `edit`, changes them. Nothing here reads the environment
//! or the current directory, because the daemon acts for many callers.

mod document;
#[cfg(feature = "edit")]
mod edit;
mod encoding;
mod error;
mod file;
mod file_list;
#[cfg(feature = "caller")]
mod kuberc;
mod limits;
#[cfg(feature = "caller")]
mod plugin_output;
mod section;
mod view;
mod yaml;

#[cfg(feature = "edit")]
pub use edit::{EntrySource, FileChange, LockedFile, Transaction};
pub use error::Error;
pub use file_list::FileList;
#[cfg(feature = "caller")]
pub use kuberc::PluginPolicy;
pub use limits::MAX_FILE_BYTES;
#[cfg(feature = "caller")]
pub use plugin_output::decode_plugin_output;
pub use section::Section;
pub use view::{
    Cluster, Context, Exec, ExecObstacle, Impersonation, Kubeconfig, PemSource, Resolved, Secret,
    User,
};
