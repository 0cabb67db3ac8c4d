//! `fangate ctl call`, which the world carries out over several ticks.

use anyhow::anyhow;
use fangate_map_world::{Call, CallError, Callee, printable};
use fangate_service::control::{CallOrder, CallTarget, Caller};

use super::Server;

/// The control socket takes no further request until this one is answered, so there is at most one.
pub(super) struct PendingCall {
    number: u64,
    id: String,
    caller: Caller,
}

impl Server {
    pub(super) fn start_call(&mut self, order: CallOrder, caller: Caller) {
        let CallOrder { target, name, arguments, operator, reason, id } = order;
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
        let call = Call::new(&name, arguments).by(&operator, &reason).with_id(&id);
        let number = self.world.start_call(callee, call);
        self.call = Some(PendingCall { number, id, caller });
    }

    pub(super) fn advance_call(&mut self) {
        let Some(pending) = self.call.take() else { return };
        match self.world.take_call_outcome(pending.number) {
            Some(outcome) => {
                let outcome = outcome.map_err(|error| match error {
                    CallError::Unconfirmed(_) => format!("{error}. Its id is {}", pending.id),
                    _ => error.to_string(),
                });
                pending.caller.answer(outcome.map_err(|words| anyhow!(one_line(&words))));
            }
            None => self.call = Some(pending),
        }
    }

    /// Answers the call that is under way, if there is one, since no tick follows.
    pub(super) fn end_call(&mut self) {
        self.world.end_calls();
        self.advance_call();
    }
}

/// Makes text safe to show on one line, since a hook's refusal may quote a player.
fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}
