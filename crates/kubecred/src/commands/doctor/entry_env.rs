//! Warning about variables in a wrapped entry's `env` that its `--key-env` leaves out.

use kubecred_plugin::wrap::unnamed_variables;

use super::report::{Report, Step};
use crate::selected_context::SelectedContext;

pub fn check(selected: &SelectedContext<'_>, report: &mut Report) {
    let Some(invocation) = selected.kubecred_invocation() else { return };
    let arguments: Vec<_> =
        invocation.arguments.iter().map(|word| word.expose().to_owned()).collect();
    let names = unnamed_variables(&arguments, &invocation.exec_env).join(",");
    if names.is_empty() {
        return;
    }
    let cause = format!(
        "its `env` sets {names}, which kubecred cannot see as the entry's if a client gets this \
         file by `--kubeconfig`; entries that differ only there would then share a token"
    );
    report.warn(Step::Exec.error(cause, format!("add `--key-env={names}` after `wrap`")));
}
