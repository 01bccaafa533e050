//! Where kubecred's credentials come from.
