//! An operator's call, from its hook to the store.
//!
//! Right after the hook, the callee's record and a line of the audit are queued for the same round, so a
//! crash keeps both or neither. The operator hears the outcome only once the store has them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use fangate_map_records::{
    Change, Fence, Filter, Found, Hold, Key, OnlineRow, QueryAnswer, Search,
};
use serde_json::Value;

use super::holding::{Owner, Ownership};
use super::queue::{StoreAnswer, Update};
use super::rejoin::MAX_CHARACTERS;
use super::saves::online;
use super::services::service_keys;
use super::{Live, Persistence, SECOND};
use crate::address::ServiceId;
use crate::call::{Call, CallError, CallResult, CallTask, Callee, MAX_ANSWER_BYTES};
use crate::realm_mail::ServiceKind;

/// How long a call waits for its callee to be free, and then again for the store.
const TIMEOUT_TICKS: u64 = 10 * SECOND;

type CallOutcome = Result<Value, CallError>;

enum CallState {
    /// The store is being asked who has this name.
    Resolving(String),
    /// The callee is looked for before each tick.
    Waiting(Callee),
    /// The character is not in play here, and the store is being asked whether it is elsewhere.
    Locating(TargetCharacter),
    /// The character is in play nowhere, and the store is being asked whether it exists.
    Searching(TargetCharacter),
    /// This keyed service has been claimed for the call.
    Claiming(ServiceId),
    /// The character's hook runs in this tick.
    Running(Fence),
    Storing(Storing),
    Ended(CallOutcome),
}

/// The character that a call is for. Without an id, any of the user's characters matches.
struct TargetCharacter {
    user: String,
    character: Option<String>,
}

impl TargetCharacter {
    fn matches(&self, key: &Key) -> bool {
        self.character.as_deref().is_none_or(|character| *key.name == *character)
    }

    fn into_callee(self) -> Callee {
        match self.character {
            Some(character) => Callee::Character(self.user, character),
            None => Callee::User(self.user),
        }
    }

    /// Why a character that is in play nowhere cannot be called. `stored` lists the user's characters in
    /// the store.
    fn describe_absence(&self, stored: &[Found]) -> String {
        let user = &self.user;
        let advice = "call when it plays, or edit it with `store export` and `store import`";
        match (&self.character, stored.iter().find(|it| self.matches(&it.key))) {
            (Some(_), Some(found)) => format!("{} is offline; {advice}", found.key),
            (None, Some(_)) => format!("the user {user:?} is offline; {advice}"),
            (Some(id), None) if !stored.is_empty() => format!(
                "the user {user:?} has no character with the id {id:?}; `store show` lists its characters"
            ),
            (_, None) => format!(
                "this realm has no character of a user {user:?}; give the user as its tokens spell it, or a character's name with --name"
            ),
        }
    }
}

struct Storing {
    outcome: CallOutcome,
    /// The record and the sequence number of its write, until that is durable.
    write: Option<(Key, i64)>,
    is_audited: bool,
}

struct PendingCall {
    task: Arc<CallTask>,
    deadline: u64,
    state: CallState,
}

#[derive(Default)]
pub(super) struct Calls {
    last_number: u64,
    /// Each call stays until its caller takes the outcome. The control socket makes one call at a time.
    pending: BTreeMap<u64, PendingCall>,
}

fn not_reached(cause: impl Into<String>) -> CallState {
    CallState::Ended(Err(CallError::NotReached(cause.into())))
}

fn unconfirmed(cause: impl Into<String>) -> CallState {
    CallState::Ended(Err(CallError::Unconfirmed(cause.into())))
}

fn runs_elsewhere(id: &ServiceId) -> CallState {
    not_reached(format!(
        "{id} does not run in this process; `store show` with the same --service and --key names the maps of the process \
         that has it; call that one, by its --config, --socket or --map. If none has it, the log says why"
    ))
}

fn outcome_of(result: Option<CallResult>) -> CallOutcome {
    match result {
        Some(Ok(answer)) if answer.to_string().len() > MAX_ANSWER_BYTES => {
            Err(CallError::LongAnswer)
        }
        Some(result) => result.map_err(CallError::Refused),
        None => Err(CallError::Panicked),
    }
}

/// From the operator to the hook.
impl Persistence {
    /// Starts a call, and returns the number under which [`Self::take_call_outcome`] will have the
    /// outcome.
    pub fn start_call(&mut self, callee: Callee, call: Call) -> u64 {
        self.calls.last_number += 1;
        let number = self.calls.last_number;
        let state = match (call.check(), callee) {
            (Err(error), _) => CallState::Ended(Err(error)),
            (_, callee) if !callee.can_exist() => not_reached(
                "nobody can have that name: it is too long, or has a forbidden character",
            ),
            (_, Callee::Named(name)) => {
                self.find_callee(number, &name);
                CallState::Resolving(name)
            }
            (_, callee) => CallState::Waiting(callee),
        };
        let task = Arc::new(CallTask { call, result: OnceLock::new() });
        let deadline = self.now + TIMEOUT_TICKS;
        self.calls.pending.insert(number, PendingCall { task, deadline, state });
        number
    }

    pub fn take_call_outcome(&mut self, number: u64) -> Option<CallOutcome> {
        let CallState::Ended(outcome) = &self.calls.pending.get(&number)?.state else {
            return None;
        };
        let outcome = outcome.clone();
        self.calls.pending.remove(&number);
        Some(outcome)
    }

    /// Gives each call an outcome, for a process that runs no further tick.
    pub fn end_calls(&mut self) {
        for PendingCall { state, .. } in self.calls.pending.values_mut() {
            *state = match state {
                CallState::Ended(_) => continue,
                CallState::Running(_) | CallState::Storing(_) => {
                    unconfirmed("the process has stopped before the store confirmed it")
                }
                _ => not_reached("this process is stopping"),
            };
        }
    }

    /// Runs the hooks of services, and posts those of characters. Call this right before a tick.
    pub fn hand_out_calls(&mut self, live: &mut Live) {
        for (number, mut pending) in std::mem::take(&mut self.calls.pending) {
            if let Some(state) = self.next_step(number, &pending, live) {
                if matches!(state, CallState::Running(_) | CallState::Storing(_)) {
                    pending.deadline = self.now + TIMEOUT_TICKS;
                }
                pending.state = state;
            }
            self.calls.pending.insert(number, pending);
        }
    }

    /// Returns the call's next state, or `None` if the call stays as it is.
    fn next_step(&mut self, number: u64, call: &PendingCall, live: &mut Live) -> Option<CallState> {
        let is_late = self.now >= call.deadline;
        match &call.state {
            CallState::Ended(_) | CallState::Running(_) => None,
            CallState::Storing(_) => {
                is_late.then(|| unconfirmed("the store has not confirmed it within 10 s"))
            }
            _ if !self.phase.may_claim() => Some(not_reached("this process is stopping")),
            _ if self.is_store_down() => Some(not_reached("the store is down")),
            _ if is_late => Some(not_reached(
                "for 10 s the callee has been busy or on its way between processes, or the store has been slow; call again",
            )),
            CallState::Resolving(_) | CallState::Locating(_) | CallState::Searching(_) => None,
            _ if !self.is_ownership_confirmed() => None,
            CallState::Claiming(id) if !self.holdings.contains_key(&id.record_key()) => {
                Some(runs_elsewhere(id))
            }
            CallState::Claiming(id) if !self.realm_services.is_running(id) => None,
            CallState::Claiming(id) => self.call_service(number, id, &call.task.call, live),
            CallState::Waiting(Callee::Service(name, key)) => {
                let id =
                    ServiceId { name: name.clone().into(), key: key.as_deref().map(Arc::from) };
                self.call_service(number, &id, &call.task.call, live)
            }
            CallState::Waiting(Callee::User(user)) => {
                self.post_call(number, user, None, &call.task, live)
            }
            CallState::Waiting(Callee::Character(user, character)) => {
                self.post_call(number, user, Some(character), &call.task, live)
            }
            CallState::Waiting(Callee::Named(_)) => unreachable!("a name is resolved first"),
        }
    }

    fn post_call(
        &mut self,
        number: u64,
        user: &str,
        character: Option<&str>,
        task: &Arc<CallTask>,
        live: &mut Live,
    ) -> Option<CallState> {
        let found = live.instances.find_user(user).and_then(|place| {
            let key = self.characters.get(&place)?;
            character.is_none_or(|name| *key.name == *name).then_some((place, key))
        });
        let Some(((instance, id), key)) = found else {
            self.locate_callee(number, user);
            let target =
                TargetCharacter { user: user.into(), character: character.map(Into::into) };
            return Some(CallState::Locating(target));
        };
        // A record in a commit or a portal cannot be written. An earlier write that still waits could be
        // mistaken for the one that has the call's effect.
        let Ownership::Held(epoch) = self.holdings[key].ownership else { return None };
        let instance = live.instances.instance(instance).expect("it outlives its characters");
        if instance.is_frozen(id) || self.queue.has_write(key) {
            return None;
        }
        instance.post_call(id, task.clone());
        Some(CallState::Running(Fence { key: key.clone(), epoch }))
    }

    fn call_service(
        &mut self,
        number: u64,
        id: &ServiceId,
        call: &Call,
        live: &mut Live,
    ) -> Option<CallState> {
        let kind = match live.host.directory.find(id) {
            Ok(kind) => kind,
            Err(cause) => return Some(not_reached(cause)),
        };
        match kind {
            ServiceKind::Process => self.call_process_service(number, id, call, live),
            _ if self.realm_services.is_running(id) => {
                self.call_realm_service(number, id, call, live)
            }
            ServiceKind::Realm => Some(runs_elsewhere(id)),
            ServiceKind::Keyed => {
                self.claim_service(id.clone());
                Some(CallState::Claiming(id.clone()))
            }
        }
    }

    fn call_process_service(
        &mut self,
        number: u64,
        id: &ServiceId,
        call: &Call,
        live: &mut Live,
    ) -> Option<CallState> {
        if self.services.contains_key(&*id.name) {
            // The service's saved state is still being claimed, so the call waits.
            return None;
        }
        if !live.host.is_ready(id) {
            return Some(not_reached(format!("{id} could not be loaded; see the map's log")));
        }
        let outcome = outcome_of(live.host.call_for_operator(id, call));
        let mut keys = service_keys(&self.maps, &id.name);
        let held = keys.iter().find_map(|key| {
            Some(Fence { key: key.clone(), epoch: self.holdings.get(key)?.ownership.epoch()? })
        });
        Some(match held {
            Some(fence) => {
                let write = self.write_now(&fence, live);
                self.store_call(number, call, outcome, fence, write)
            }
            // A service that is never saved has only the audit's line.
            None => {
                self.audit_call(number, call.memo(&outcome), keys.remove(0), None);
                CallState::Storing(Storing { outcome, write: None, is_audited: false })
            }
        })
    }

    fn call_realm_service(
        &mut self,
        number: u64,
        id: &ServiceId,
        call: &Call,
        live: &mut Live,
    ) -> Option<CallState> {
        // What the service has done before must not be undone if the call's hook panics.
        if live.host.is_backlogged(id) || !self.save_service(id, live) {
            return None;
        }
        let key = id.record_key();
        let epoch = self.holdings[&key].ownership.epoch().expect("it runs");
        let mut outcome = outcome_of(live.host.call_for_operator(id, call));
        if !self.save_service(id, live) && outcome != Err(CallError::Panicked) {
            let cause = "the service could not be saved, and has gone back to its last saved state";
            outcome = Err(CallError::Refused(cause.into()));
        }
        let write = self.queue.queued_contents(&key).map(|sequence| (key.clone(), sequence));
        self.audit_call(number, call.memo(&outcome), key, Some(epoch));
        Some(CallState::Storing(Storing { outcome, write, is_audited: false }))
    }
}

/// From the hook to the store.
impl Persistence {
    /// Queues what the characters' hooks have done in this tick. The instances' notices must come first.
    pub(super) fn store_calls(&mut self, live: &mut Live) {
        for (number, mut pending) in std::mem::take(&mut self.calls.pending) {
            if let CallState::Running(fence) = pending.state {
                pending.state = match pending.task.result.get() {
                    Some(result) => {
                        let write = self.write_now(&fence, live);
                        let outcome = outcome_of(result.clone());
                        self.store_call(number, &pending.task.call, outcome, fence, write)
                    }
                    None => CallState::Waiting(Callee::Character(
                        fence.key.user.to_string(),
                        fence.key.name.to_string(),
                    )),
                };
            }
            self.calls.pending.insert(number, pending);
        }
    }

    /// Makes sure that a write with the record's present state is queued, and returns its sequence
    /// number. Returns `None` if that state cannot be saved.
    fn write_now(&mut self, Fence { key, epoch }: &Fence, live: &mut Live) -> Option<i64> {
        let is_in_place = self.holdings.get(key).is_some_and(|holding| {
            holding.ownership == Ownership::Held(*epoch)
                && matches!(holding.owner, Owner::Character(..) | Owner::Service(_))
        });
        if !is_in_place {
            // The character has left or entered a portal after its hook, and was written for that.
            return self.queue.queued_contents(key);
        }
        self.take_mail_events(live);
        let change = self.change_of(key, live);
        (change != Change::Keep).then(|| {
            let update = Update { change, hold: Hold::Keep, is_online: online(key) };
            self.queue.write(key, *epoch, update, self.now)
        })
    }

    fn store_call(
        &mut self,
        number: u64,
        call: &Call,
        mut outcome: CallOutcome,
        Fence { key, epoch }: Fence,
        write: Option<i64>,
    ) -> CallState {
        if write.is_none() && matches!(outcome, Ok(_) | Err(CallError::LongAnswer)) {
            outcome = Err(CallError::Unconfirmed("the state cannot be saved".into()));
        }
        self.audit_call(number, call.memo(&outcome), key.clone(), Some(epoch));
        let write = write.map(|sequence| (key, sequence));
        CallState::Storing(Storing { outcome, write, is_audited: false })
    }
}

/// The store's answers.
impl Persistence {
    /// Takes the answer to a query about the callee of the call with this number.
    pub(super) fn note_callee(&mut self, number: u64, answer: QueryAnswer) {
        let Some(mut pending) = self.calls.pending.remove(&number) else { return };
        pending.state = match (pending.state, answer) {
            (CallState::Resolving(_), QueryAnswer::Named(Some((key, _)))) if key.is_character() => {
                CallState::Waiting(Callee::Character(key.user.to_string(), key.name.to_string()))
            }
            (CallState::Resolving(name), QueryAnswer::Named(_)) => {
                not_reached(format!("no character has the name {name:?}"))
            }
            (CallState::Locating(target), QueryAnswer::Online(rows)) => {
                self.follow_callee(target, &rows)
            }
            (CallState::Resolving(_) | CallState::Locating(_), _) => {
                not_reached("the store cannot look up the callee; see the map's log")
            }
            (state, _) => state,
        };
        self.calls.pending.insert(number, pending);
    }

    /// `online` are the user's characters that have not logged out.
    fn follow_callee(&mut self, target: TargetCharacter, online: &[OnlineRow]) -> CallState {
        let Some(row) = online.iter().find(|row| target.matches(&row.key)) else {
            let filter = Filter::User(target.user.clone());
            self.queue.search(Search { filter, after: None, limit: MAX_CHARACTERS });
            return CallState::Searching(target);
        };
        let map = row.place.split('/').next().unwrap_or_default();
        if self.maps.iter().any(|own| own == map) {
            // The character is arriving, as after a deploy, or its last write is on its way.
            return CallState::Waiting(target.into_callee());
        }
        not_reached(format!(
            "{} is on the map {map:?}, which another process runs; call that one, by its --config, --socket or --map",
            row.key
        ))
    }
}

impl Calls {
    /// Takes the stored characters of a user.
    pub fn note_characters(&mut self, user: &str, stored: &[Found]) {
        for PendingCall { state, .. } in self.pending.values_mut() {
            if let CallState::Searching(target) = state
                && target.user == user
            {
                *state = not_reached(target.describe_absence(stored));
            }
        }
    }

    pub fn note_audited(&mut self, number: u64, is_stored: bool) {
        let Some(PendingCall { state, .. }) = self.pending.get_mut(&number) else { return };
        let CallState::Storing(storing) = state else { return };
        if is_stored {
            storing.is_audited = true;
            state.end_if_stored();
        } else {
            *state = unconfirmed("the store has refused its line of the audit");
        }
    }

    pub fn follow_write(&mut self, answer: &StoreAnswer) {
        for PendingCall { state, .. } in self.pending.values_mut() {
            let CallState::Storing(storing) = state else { continue };
            let Some((own_key, own_sequence)) = &storing.write else { continue };
            match answer {
                StoreAnswer::Stored(key, sequence)
                    if key == own_key && sequence >= own_sequence =>
                {
                    storing.write = None;
                    state.end_if_stored();
                }
                StoreAnswer::Lost(key, _) if key == own_key => {
                    *state = unconfirmed("another process has taken the record");
                }
                StoreAnswer::WriteFailed(key, cause) if key == own_key => {
                    *state = unconfirmed(format!("the store cannot write the record: {cause}"));
                }
                _ => {}
            }
        }
    }
}

impl CallState {
    fn end_if_stored(&mut self) {
        if let Self::Storing(Storing { outcome, write: None, is_audited: true }) = self {
            *self = Self::Ended(outcome.clone());
        }
    }
}
