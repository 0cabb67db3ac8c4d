//! Hides the type of the rules, so that nothing else in the world is generic.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use fangate_map_messages::{Motion, Refusal};

use super::actor::Actor;
use super::hooks::{Rules, Victim};
use super::impact::{Impact, Verdict};
use super::login::{Admission, CharacterRequest, Login};
use super::service::Services;
use crate::call::CallResult;
use crate::character_record::RulesState;
use crate::content::GameKeys;
use crate::id::CreatureId;
use crate::json_form::JsonForm;
use crate::mail::Mail;
use crate::presence::{Arrival, Departure};
use crate::profile::{Call, HookTimer};
use crate::stats::Stats;

pub(crate) type AnyRules = Arc<dyn ErasedRules>;

pub(crate) trait ErasedRules: Rules<State = RulesState> {
    /// The studio's own value in a state, which is made if need be.
    fn inner<'a>(&self, state: &'a mut RulesState) -> &'a mut dyn Any;

    /// The same rules, with their hooks timed by `timer`.
    fn timed(&self, timer: Arc<HookTimer>) -> AnyRules;
}

impl<R: Rules> ErasedRules for Erased<R> {
    fn inner<'a>(&self, state: &'a mut RulesState) -> &'a mut dyn Any {
        typed::<R::State>(state)
    }

    fn timed(&self, timer: Arc<HookTimer>) -> AnyRules {
        Arc::new(Erased(self.0.clone(), timer))
    }
}

pub(crate) fn erase(rules: impl Rules) -> AnyRules {
    Arc::new(Erased(Arc::new(rules), Arc::new(HookTimer::new(|| Duration::ZERO))))
}

/// Runs a studio's code that belongs to no creature. `None` if it panics.
pub(crate) fn catch_panic<R>(stats: &mut Stats, run: impl FnOnce() -> R) -> Option<R> {
    let result = catch_unwind(AssertUnwindSafe(run)).ok();
    stats.hook_panics += u64::from(result.is_none());
    result
}

struct Erased<R>(Arc<R>, Arc<HookTimer>);

impl<R> Erased<R> {
    /// Runs a hook that has an actor, and adds its time to the worker's log.
    #[inline]
    fn time<T>(
        &self,
        hook: &'static str,
        detail: Option<&'static str>,
        actor: &mut Actor,
        run: impl FnOnce(&mut Actor) -> T,
    ) -> T {
        let (result, took) = self.1.measure(|| run(actor));
        actor.note_call(Call::Hook(hook), Call::Hook(hook), detail, took);
        result
    }
}

fn typed<S: Default + Send + 'static>(state: &mut RulesState) -> &mut S {
    let state = state.get_or_insert_with(|| Box::new(S::default()));
    state.downcast_mut().expect("a world has one type of rules")
}

/// Lends the studio's own value in a state, or a new one if none has been made.
fn with_typed<S: Default + 'static, R>(state: &RulesState, run: impl FnOnce(&S) -> R) -> R {
    match state.as_ref().and_then(|state| state.downcast_ref()) {
        Some(state) => run(state),
        None => run(&S::default()),
    }
}

macro_rules! forward {
    ($($hook:ident($($name:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $hook(&self, state: &mut RulesState, actor: &mut Actor, $($name: $type),*) $(-> $result)? {
            self.time(stringify!($hook), None, actor, |actor| self.0.$hook(typed(state), actor, $($name),*))
        }
    )*};
}

impl<R: Rules> Rules for Erased<R> {
    type State = RulesState;

    forward! {
        enter(arrival: Arrival);
        attack(victim: CreatureId, impact: &mut Impact) -> Verdict;
        defend(impact: &mut Impact) -> Verdict;
        engage(target: CreatureId);
        give_up();
        damage(source: Option<CreatureId>, amount: u32) -> u32;
        dealt(victim: CreatureId, amount: u32);
        death(killer: Option<CreatureId>);
        kill(victim: Victim);
        leave(departure: Departure);
        spawn();
        resume();
        respawn();
        returned(mail: Mail);
        call(call: &crate::Call) -> CallResult;
        vet_move(to: Motion) -> bool;
        transfer(to: &str) -> Option<String>;
        transfer_failed();
        may_switch() -> bool;
    }

    fn read_content(&self, keys: &mut GameKeys) {
        self.0.read_content(keys);
    }

    fn message(
        &self,
        state: &mut RulesState,
        actor: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        let (result, took) = self.1.measure(|| self.0.message(typed(state), actor, kind, payload));
        // A kind that the game does not know must not use up a row of the profile.
        let is_malformed = result == Err(Refusal::Malformed);
        let call = self.1.name_message(kind, payload);
        let row = if is_malformed { Call::MalformedMessage } else { call };
        actor.note_call(row, call, None, took);
        result
    }

    fn mail(&self, state: &mut RulesState, actor: &mut Actor, mail: Mail) -> Result<(), Mail> {
        let detail = Some(mail.0.type_name);
        self.time("mail", detail, actor, |actor| self.0.mail(typed(state), actor, mail))
    }

    fn game(&self) -> &str {
        self.0.game()
    }

    fn login(&self, login: Login) {
        self.1.time("login", || self.0.login(login));
    }

    fn max_characters(&self) -> usize {
        self.0.max_characters()
    }

    fn create_character(&self, request: &CharacterRequest) -> Result<Admission, String> {
        self.1.time("create_character", || self.0.create_character(request))
    }

    fn rename_character(
        &self,
        state: &RulesState,
        request: &CharacterRequest,
    ) -> Result<(), String> {
        with_typed(state, |state| {
            self.1.time("rename_character", || self.0.rename_character(state, request))
        })
    }

    fn delete_character(
        &self,
        state: &RulesState,
        request: &CharacterRequest,
    ) -> Result<(), String> {
        with_typed(state, |state| {
            self.1.time("delete_character", || self.0.delete_character(state, request))
        })
    }

    fn preview(&self, state: &RulesState) -> Vec<u8> {
        with_typed(state, |state| self.1.time("preview", || self.0.preview(state)))
    }

    fn services(&self, services: &mut Services) {
        self.0.services(services);
    }

    fn save(&self, state: &RulesState) -> Vec<u8> {
        with_typed(state, |state| self.1.time("save", || self.0.save(state)))
    }

    fn load(&self, saved: &[u8]) -> Option<RulesState> {
        Some(Some(Box::new(self.1.time("load", || self.0.load(saved))?)))
    }

    fn save_npc(&self, state: &RulesState) -> Vec<u8> {
        with_typed(state, |state| self.0.save_npc(state))
    }

    fn load_npc(&self, version: u32, saved: &[u8]) -> Option<RulesState> {
        Some(Some(Box::new(self.0.load_npc(version, saved)?)))
    }

    fn json_form(&self) -> Option<JsonForm> {
        self.0.json_form()
    }

    fn record_form(&self, name: &str) -> Option<JsonForm> {
        self.0.record_form(name)
    }

    fn version(&self) -> u32 {
        self.0.version()
    }

    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        self.1.time("migrate", || self.0.migrate(version, saved))
    }
}
