//! The logic of kubecred-exec.
