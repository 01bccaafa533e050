//! A real OIDC server.
