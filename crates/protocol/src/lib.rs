//! What kubecred's plugin, command and daemon say to each other.
