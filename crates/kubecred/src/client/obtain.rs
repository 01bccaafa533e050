//! Getting a credential, and doing the caller's part when it is our turn.

use kubecred_protocol::{
    Answer, Ask, Asker, Call, Credential, Delivery, ExecCredential, Kind, Problem, Secret,
};
use kubecred_sources::{Person, Placed};

use super::Link;
use crate::block_on;
use crate::terminal::Terminal;

/// A parent's credential, a login and a plugin's run take one step each, and the answer another.
const STEPS: usize = 6;

/// The credential that a call would print.
pub fn credential(call: &Call) -> Result<Credential, Problem> {
    let (output, _) = Link::new().obtain(call, &Terminal::open()?)?;
    let printed: ExecCredential = serde_json::from_str(output.expose()).map_err(|_| {
        Problem::lasting("the exec entry prints a bare token").hint("remove `-o token` from it")
    })?;
    Ok(printed.credential().clone())
}

impl Link {
    /// What to print, and whether to start a background renewal.
    pub fn obtain(&mut self, call: &Call, person: &dyn Person) -> Result<(Secret, bool), Problem> {
        let asker = if person.is_present() { Asker::Attended } else { Asker::Unattended };
        let mut last = Problem::passing("the credential kept changing while it was being fetched")
            .hint("try again");
        for _ in 0..STEPS {
            match self.ask(Ask::Credential { call: call.clone(), asker }) {
                Ok(Answer::Ready { output, renew }) => return Ok((output, renew)),
                Ok(Answer::YourTurn(memory)) => {
                    let placed = Placed::require(call)?;
                    let result = block_on(placed.source.attend(&placed.order, &memory, person));
                    match self.deliver(call, result) {
                        Ok(None) => {}
                        Ok(Some(output)) => return Ok((output, false)),
                        Err(problem) => return self.ageing(call).ok_or(problem),
                    }
                }
                Ok(Answer::NotForYou) => {
                    return Err(Problem::lasting(
                        "the running daemon does not understand these arguments",
                    )
                    .hint("run `kubecred daemon stop`, then try again"));
                }
                Err(problem) if problem.kind == Kind::NeedsCaller => {
                    let placed = Placed::require(call)?;
                    let parent = placed.order.parent.as_ref().ok_or(problem.clone())?;
                    if let Err(problem) = self.obtain(parent, person) {
                        return self.ageing(call).ok_or(problem);
                    }
                    last = problem;
                }
                Err(problem) => return Err(problem),
            }
        }
        Err(last)
    }

    /// A credential that is ageing, but valid, is served while its renewal fails.
    fn ageing(&mut self, call: &Call) -> Option<(Secret, bool)> {
        match self.ask(Ask::Credential { call: call.clone(), asker: Asker::Resigned }) {
            Ok(Answer::Ready { output, .. }) => Some((output, false)),
            _ => None,
        }
    }

    /// Ends this link's turn, and passes on its failure.
    pub fn deliver(
        &mut self,
        call: &Call,
        result: Result<Delivery, Problem>,
    ) -> Result<Option<Secret>, Problem> {
        let outcome = result.as_ref().map(drop).map_err(Clone::clone);
        let told = self.ask(Ask::Deliver { call: call.clone(), result: Box::new(result) });
        outcome.and(told)
    }
}
