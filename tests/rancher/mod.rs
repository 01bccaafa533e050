//! Rancher logins and leases, against the double.
