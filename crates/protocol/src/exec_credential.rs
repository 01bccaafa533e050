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

    /// Reads a plugin's decoded output as client-go does: `kind` is optional, the field names
    /// `kind` and `apiVersion` are case-insensitive, and an empty field counts as missing.
    pub fn from_output(output: &serde_json::Value) -> Option<Self> {
        let field = |name: &str| {
            let mut fields = output.as_object()?.iter();
            let (_, value) = fields.find(|it| it.0.eq_ignore_ascii_case(name))?;
            Some(value).filter(|it| !it.is_null() && *it != "")
        };
        let kind =
            field("kind").map_or(Ok(ExecKind::ExecCredential), ExecKind::deserialize).ok()?;
        let api_version = ApiVersion::deserialize(field("apiVersion")?).ok()?;
        let mut status = ExecStatus::deserialize(&output["status"]).ok()?;
        status.credential.token.take_if(|token| token.expose().is_empty());
        status.credential.client_certificate_data.take_if(|pem| pem.is_empty());
        status.credential.client_key_data.take_if(|pem| pem.expose().is_empty());
        // Go prints this for a time that was never set, and client-go takes it as no expiry.
        status.expiration_timestamp.take_if(|time| time == "0001-01-01T00:00:00Z");
        if let Some(time) = &mut status.expiration_timestamp {
            // Go accepts an hour of one digit.
            if time.get(10..11) == Some("T") && time.get(12..13) == Some(":") {
                time.insert(11, '0');
            }
            // The last days of the year 9999 stand for "never", and are out of jiff's range.
            if time.starts_with("9999-12-3") {
                time.replace_range(..4, "9998");
            }
        }
        Some(Self { api_version, kind, status })
    }

    pub fn api_version(&self) -> ApiVersion {
        self.api_version
    }

    pub fn credential(&self) -> &Credential {
        &self.status.credential
    }

    pub fn expiration(&self) -> Option<&str> {
        self.status.expiration_timestamp.as_deref()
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
