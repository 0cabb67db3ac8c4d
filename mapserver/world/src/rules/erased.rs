//! Hides the type of the rules, so that nothing else in the world is generic.

use fangate_map_messages::Refusal;

use super::actor::Actor;
use super::hooks::{Rules, Victim};
use crate::character_record::RulesState;
use crate::id::CreatureId;
use crate::presence::{Arrival, Departure};

pub(crate) type AnyRules = Box<dyn Rules<State = RulesState>>;

pub(crate) fn erase(rules: impl Rules) -> AnyRules {
    Box::new(Erased(rules))
}

struct Erased<R>(R);

fn typed<S: Default + Send + 'static>(state: &mut RulesState) -> &mut S {
    let state = state.get_or_insert_with(|| Box::new(S::default()));
    state.downcast_mut().expect("a world has one type of rules")
}

macro_rules! forward {
    ($($hook:ident($($name:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $hook(&self, state: &mut RulesState, actor: &mut Actor, $($name: $type),*) $(-> $result)? {
            self.0.$hook(typed(state), actor, $($name),*)
        }
    )*};
}

impl<R: Rules> Rules for Erased<R> {
    type State = RulesState;

    forward! {
        enter(arrival: Arrival);
        message(kind: u32, payload: &[u8]) -> Result<(), Refusal>;
        damage(source: Option<CreatureId>, amount: u32) -> u32;
        dealt(victim: CreatureId, amount: u32);
        death(killer: Option<CreatureId>);
        kill(victim: Victim);
        leave(departure: Departure);
    }

    fn save(&self, state: &RulesState) -> Vec<u8> {
        match state.as_ref().and_then(|state| state.downcast_ref()) {
            Some(state) => self.0.save(state),
            None => self.0.save(&R::State::default()),
        }
    }

    fn load(&self, saved: &[u8]) -> Option<RulesState> {
        Some(Some(Box::new(self.0.load(saved)?)))
    }
}
