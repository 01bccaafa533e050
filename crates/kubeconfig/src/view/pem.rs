//! Certificates and keys, which a kubeconfig holds inline or names by path.

use std::fmt;
use std::path::PathBuf;

use crate::{Error, file};

/// A certificate or key, held in the kubeconfig or named by it.
#[derive(Clone, PartialEq, Eq)]
pub enum PemSource {
    /// PEM, already decoded from base64.
    Data(Vec<u8>),
    File(PathBuf),
}

impl PemSource {
    /// The PEM, read from its file if need be.
    pub fn load(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Data(pem) => Ok(pem.clone()),
            Self::File(path) => file::read(path),
        }
    }
}

impl fmt::Debug for PemSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(_) => formatter.write_str("Data(..)"),
            Self::File(path) => formatter.debug_tuple("File").field(path).finish(),
        }
    }
}
