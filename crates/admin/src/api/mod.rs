//! The Kubernetes requests that only `admin` and `keys` make.

mod local_cluster;
mod objects;
mod paging;
mod resign;
mod resource_client;
mod secrets;

pub use local_cluster::{LocalCluster, RETENTION_SETTINGS, SERVER_URL, SERVER_VERSION};
pub use objects::{SettingObject, User};
pub use resign::{ResignOutcome, Resigner};
pub use resource_client::{CredentialSource, ResourceClient};
pub use secrets::{list_legacy_secrets, require_namespace};
