//! One module for each command. Only `cli` imports from these modules.

pub mod clusters;
pub mod completion;
pub mod credential;
pub mod daemon;
pub mod desktop;
pub mod doctor;
pub mod export;
pub mod guard;
pub mod history;
pub mod kubeconfig;
pub mod login;
pub mod logout;
pub mod manual;
pub mod run;
pub mod settings;
pub mod shim;
pub mod ssh;
pub mod status;
pub mod token_context;
pub mod token_delete;
pub mod tokens;
pub mod whoami;
