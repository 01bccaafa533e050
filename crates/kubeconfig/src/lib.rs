//! Reads kubeconfig files as kubectl does, and edits them in place.
