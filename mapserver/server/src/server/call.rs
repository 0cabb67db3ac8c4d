//! `fangate ctl call`, which the world carries out over several ticks.

use anyhow::anyhow;
use fangate_map_world::{Call, Callee, printable};
use fangate_service::control::{CallOrder, CallTarget, Caller};

use super::Server;

/// The control socket takes no further request until this one is answered, so there is at most one.
pub(super) struct PendingCall {
    number: u64,
    caller: Caller,
}

impl Server {
    pub(super) fn start_call(&mut self, order: CallOrder, caller: Caller) {
        let CallOrder { target, name, arguments, operator, reason } = order;
        let callee = match target {
            CallTarget::User { user, character: None } => Callee::User(user),
            CallTarget::User { user, character: Some(character) } => {
                Callee::Character(user, character)
            }
            CallTarget::Named(name) => Callee::Named(name),
            CallTarget::Service { name, key } => Callee::Service(name, key),
        };
        // The caller says who it is, and the kernel says which account it runs under.
        let operator = match caller.uid() {
            Ok(uid) => format!("{operator} (uid {uid})"),
            Err(error) => return caller.answer(Err(anyhow!("cannot tell who calls: {error}"))),
        };
        let number =
            self.world.start_call(callee, Call::new(&name, arguments).by(&operator, &reason));
        self.call = Some(PendingCall { number, caller });
    }

    pub(super) fn advance_call(&mut self) {
        let Some(pending) = self.call.take() else { return };
        match self.world.take_call_outcome(pending.number) {
            Some(outcome) => {
                pending
                    .caller
                    .answer(outcome.map_err(|error| anyhow!(one_line(&error.to_string()))));
            }
            None => self.call = Some(pending),
        }
    }
}

/// A hook's refusal may quote a player.
fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}
