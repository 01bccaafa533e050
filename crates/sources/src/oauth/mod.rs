//! OAuth 2.0 grants, shared by Azure AD logins and OIDC.
