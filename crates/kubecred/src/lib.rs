//! Keeps Kubernetes credentials alive: a kubectl exec plugin and its daemon.
