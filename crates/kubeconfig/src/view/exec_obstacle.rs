//! Whether kubectl runs a user's exec entry.

use std::fmt;

use super::entries::{Exec, User};

/// A field of a user that keeps kubectl from running the user's exec entry. Displays as a message
/// names it, such as ``a `token` ``.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecObstacle {
    /// kubectl refuses a user who has both. With any other obstacle it ignores the exec entry.
    AuthProvider,
    TokenFile,
    ClientCertificate,
    Username,
    Token,
}

impl User {
    /// The exec entry, if kubectl would run it.
    pub fn active_exec(&self) -> Option<&Exec> {
        if self.exec_obstacle().is_some() { None } else { self.exec.as_ref() }
    }

    /// What would keep kubectl from running an exec entry of this user, who need not have one. The
    /// result is [`ExecObstacle::Token`] only if there is no other obstacle.
    pub fn exec_obstacle(&self) -> Option<ExecObstacle> {
        if self.auth_provider.is_some() {
            Some(ExecObstacle::AuthProvider)
        } else if self.token_file.is_some() {
            Some(ExecObstacle::TokenFile)
        } else if self.client_certificate.is_some() {
            Some(ExecObstacle::ClientCertificate)
        } else if self.username.is_some() {
            Some(ExecObstacle::Username)
        } else if self.token.is_some() {
            Some(ExecObstacle::Token)
        } else {
            None
        }
    }
}

impl ExecObstacle {
    /// The obstacle and its effect, such as ``a `token` beside `exec`, so the plugin never runs``.
    pub fn explain(self) -> String {
        let effect = match self {
            Self::AuthProvider => "which kubectl refuses",
            _ => "so the plugin never runs",
        };
        format!("{self} beside `exec`, {effect}")
    }
}

impl fmt::Display for ExecObstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::AuthProvider => "an `auth-provider`",
            Self::TokenFile => "a `tokenFile`",
            Self::ClientCertificate => "a client certificate",
            Self::Username => "a `username`",
            Self::Token => "a `token`",
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::ExecObstacle::{AuthProvider, ClientCertificate, Token, TokenFile, Username};
    use crate::Kubeconfig;

    #[test]
    fn another_credential_keeps_the_plugin_from_running() {
        for (fields, obstacle) in [
            ("token: ''", None),
            ("client-key: key.pem", None),
            ("token: a", Some(Token)),
            ("token: a, tokenFile: b", Some(TokenFile)),
            ("client-certificate: a.pem", Some(ClientCertificate)),
            ("username: a", Some(Username)),
            ("token: a, auth-provider: {name: oidc}", Some(AuthProvider)),
        ] {
            let text = format!("users: [{{name: u, user: {{exec: {{command: x}}, {fields}}}}}]");
            let config = Kubeconfig::parse(&text, Path::new("config")).unwrap();
            let user = &config.users["u"];
            assert_eq!(user.exec_obstacle(), obstacle, "{fields}");
            assert_eq!(user.active_exec().is_some(), obstacle.is_none(), "{fields}");
        }
    }
}
