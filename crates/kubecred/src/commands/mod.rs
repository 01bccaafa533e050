//! One module per command.

pub mod credential;
pub mod daemon;
pub mod doctor;
pub mod keys;
pub mod kubeconfig;
pub mod login;
pub mod logout;
pub mod manual;
pub mod run;
pub mod settings;
pub mod shim;
pub mod status;
pub mod token_delete;
pub mod tokens;
pub mod whoami;
