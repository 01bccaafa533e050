//! `kubecred admin`, against a real API server with real RBAC, behind the Rancher double.

mod audit;
mod cut_off;
mod listing;
mod paging;
mod revoke;
mod rights;
mod rollout;
mod set;
mod site;
mod sparing;
