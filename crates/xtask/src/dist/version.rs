//! The version that is being packaged, and the archive name that contains it.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn archive_name(target: &str) -> String {
    format!("kubecred-{VERSION}-{target}.tar.gz")
}
