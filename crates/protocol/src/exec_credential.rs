//! Kubernetes' `client.authentication.k8s.io` types.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Secret};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApiVersion {
    #[serde(rename = "client.authentication.k8s.io/v1")]
    V1,
    /// What Rancher's kubeconfigs use, and so the default when a client names no version.
    #[default]
    #[serde(rename = "client.authentication.k8s.io/v1beta1")]
    V1Beta1,
}

/// What a client passes in `KUBERNETES_EXEC_INFO`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecInfo {
    #[serde(default)]
    pub api_version: ApiVersion,
    spec: Option<ExecSpec>,
}

#[derive(Clone, Debug, Deserialize)]
struct ExecSpec {
    cluster: Option<ClusterInfo>,
}

/// The cluster of a kubeconfig entry that sets `provideClusterInfo`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClusterInfo {
    pub server: String,
    pub certificate_authority_data: Option<String>,
    /// Only the Python client sends a path.
    pub certificate_authority: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<Secret>,
    pub config: serde_json::Value,
}

impl ExecInfo {
    pub fn parse(variable: Option<&str>) -> Result<Self> {
        let Some(text) = variable else { return Ok(Self::default()) };
        serde_json::from_str(text).map_err(|_| {
            Error::permanent("KUBERNETES_EXEC_INFO is not a v1 or v1beta1 ExecCredential")
                .hint("set the exec entry's apiVersion to client.authentication.k8s.io/v1beta1")
        })
    }

    pub fn cluster(&self) -> Option<&ClusterInfo> {
        self.spec.as_ref()?.cluster.as_ref()
    }
}

/// What a client presents to a cluster: a token, a certificate with its key, or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Secret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate_data: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_key_data: Option<Secret>,
}

impl Credential {
    pub fn bearer(token: Secret) -> Self {
        Self { token: Some(token), ..Self::default() }
    }
}

/// What a plugin prints.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecCredential {
    api_version: ApiVersion,
    kind: ExecKind,
    status: ExecStatus,
}

#[derive(Debug, Serialize, Deserialize)]
enum ExecKind {
    ExecCredential,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    #[serde(flatten)]
    credential: Credential,
    expiration_timestamp: Option<String>,
}

impl ExecCredential {
    pub fn new(api_version: ApiVersion, credential: Credential, expiration: String) -> Self {
        let status = ExecStatus { credential, expiration_timestamp: Some(expiration) };
        Self { api_version, kind: ExecKind::ExecCredential, status }
    }

    pub fn credential(&self) -> &Credential {
        &self.status.credential
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_one_asked_for() {
        let version = |text| ExecInfo::parse(text).map(|info| info.api_version);
        assert_eq!(version(None), Ok(ApiVersion::V1Beta1));
        let v1 = r#"{"apiVersion":"client.authentication.k8s.io/v1","spec":{"cluster":null}}"#;
        assert_eq!(version(Some(v1)), Ok(ApiVersion::V1));
        assert!(version(Some(&v1.replace("/v1", "/v1alpha1"))).is_err());
    }

    #[test]
    fn output_has_the_shape_clients_read() {
        let credential = Credential::bearer("t".into());
        let printed =
            ExecCredential::new(ApiVersion::V1, credential, "2031-01-02T03:04:05Z".into());
        assert_eq!(
            serde_json::to_string(&printed).unwrap(),
            r#"{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t","expirationTimestamp":"2031-01-02T03:04:05Z"}}"#
        );
    }
}
