//! Tests of kubeconfig.
