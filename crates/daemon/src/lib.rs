//! kubecred's socket server, lifecycle driver and store.
