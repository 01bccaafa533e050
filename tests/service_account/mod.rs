//! Tests of service account.
