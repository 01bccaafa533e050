//! The private CA that a person has accepted for each Rancher server. It is kept after a logout,
//! and is tried for every account, so that the person is asked only once.

use std::fs;
use std::path::PathBuf;

use kubecred_api::http::Trust;
use kubecred_os::write_atomically;

use super::paths::existing_paths;

pub struct AcceptedCa {
    pub path: PathBuf,
}

impl AcceptedCa {
    pub fn of(server: &str) -> Self {
        let name = format!("{}.pem", server.replace([':', '[', ']'], "_"));
        Self { path: existing_paths().root().join("accepted-cas").join(name) }
    }

    pub fn read(&self) -> Option<Trust> {
        Trust::from_pem(&fs::read_to_string(&self.path).ok()?, "").ok()
    }

    /// A failure is not reported: it only means that the person is asked again.
    pub fn save(&self, trust: &Trust) {
        if let (Trust::CaCertificates(pem), Some(folder)) = (trust, self.path.parent()) {
            let _ = kubecred_os::create_private_folder(folder)
                .and_then(|()| write_atomically(&self.path, pem.as_bytes()));
        }
    }
}
