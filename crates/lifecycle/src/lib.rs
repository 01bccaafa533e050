//! When to serve, renew, check, back off and drop a credential.
