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
use super::queue::{Answer, Update};
use super::rejoin::MAX_CHARACTERS;
use super::saves::online;
use super::services::service_keys;
use super::{Live, Persistence, SECOND};
use crate::address::ServiceId;
use crate::call::{Call, CallError, CallResult, CallTask, Callee, MAX_ANSWER_BYTES};
use crate::realm_mail::ServiceKind;

/// How long a call waits for its callee to be free, and then again for the store.
const PATIENCE_TICKS: u64 = 10 * SECOND;

type CallOutcome = Result<Value, CallError>;

enum Progress {
    /// The store is being asked who has this name.
    Resolving(String),
    /// The callee is looked for before each tick.
    Waiting(Callee),
    /// The character is not in play here, and the store is being asked whether it is elsewhere.
    Locating(Sought),
    /// It is in play nowhere, and the store is being asked whether it exists.
    Searching(Sought),
    /// This keyed service has been claimed for the call.
    Claiming(ServiceId),
    /// The character's hook runs in this tick.
    Running(Fence),
    Storing(Storing),
    Ended(CallOutcome),
}

/// The character that a call is for. Without an id, it is any of the user's.
struct Sought {
    user: String,
    character: Option<String>,
}

impl Sought {
    fn matches(&self, key: &Key) -> bool {
        self.character.as_deref().is_none_or(|character| *key.name == *character)
    }

    fn into_callee(self) -> Callee {
        match self.character {
            Some(character) => Callee::Character(self.user, character),
            None => Callee::User(self.user),
        }
    }

    /// Why a character that is in play nowhere cannot be called. `stored` are those of its user.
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
    progress: Progress,
}

#[derive(Default)]
pub(super) struct Calls {
    last_number: u64,
    /// Each stays until its caller takes the outcome. The control socket makes one call at a time.
    pending: BTreeMap<u64, PendingCall>,
}

fn not_reached(cause: impl Into<String>) -> Progress {
    Progress::Ended(Err(CallError::NotReached(cause.into())))
}

fn unconfirmed(cause: impl Into<String>) -> Progress {
    Progress::Ended(Err(CallError::Unconfirmed(cause.into())))
}

fn runs_elsewhere(id: &ServiceId) -> Progress {
    not_reached(format!(
        "{id} does not run in this process; call the realm's other processes, or see the log if it cannot be loaded"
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
    /// Gives the number under which [`Self::take_call_outcome`] will have the outcome.
    pub fn start_call(&mut self, callee: Callee, call: Call) -> u64 {
        self.calls.last_number += 1;
        let number = self.calls.last_number;
        let progress = match (call.check(), callee) {
            (Err(error), _) => Progress::Ended(Err(error)),
            (_, callee) if !callee.can_exist() => not_reached(
                "nobody can have that name: it is too long, or has a forbidden character",
            ),
            (_, Callee::Named(name)) => {
                self.find_callee(number, &name);
                Progress::Resolving(name)
            }
            (_, callee) => Progress::Waiting(callee),
        };
        let task = Arc::new(CallTask { call, result: OnceLock::new() });
        let deadline = self.now + PATIENCE_TICKS;
        self.calls.pending.insert(number, PendingCall { task, deadline, progress });
        number
    }

    pub fn take_call_outcome(&mut self, number: u64) -> Option<CallOutcome> {
        let Progress::Ended(outcome) = &self.calls.pending.get(&number)?.progress else {
            return None;
        };
        let outcome = outcome.clone();
        self.calls.pending.remove(&number);
        Some(outcome)
    }

    /// Gives each call an outcome, for a process that runs no further tick.
    pub fn end_calls(&mut self) {
        for PendingCall { progress, .. } in self.calls.pending.values_mut() {
            *progress = match progress {
                Progress::Ended(_) => continue,
                Progress::Running(_) | Progress::Storing(_) => {
                    unconfirmed("the process has stopped before the store confirmed it")
                }
                _ => not_reached("this process is stopping"),
            };
        }
    }

    /// Runs the hooks of services, and posts those of characters. Call it right before a tick.
    pub fn hand_out_calls(&mut self, live: &mut Live) {
        for (number, mut pending) in std::mem::take(&mut self.calls.pending) {
            if let Some(progress) = self.next_step(number, &pending, live) {
                if matches!(progress, Progress::Running(_) | Progress::Storing(_)) {
                    pending.deadline = self.now + PATIENCE_TICKS;
                }
                pending.progress = progress;
            }
            self.calls.pending.insert(number, pending);
        }
    }

    /// `None` leaves the call as it is.
    fn next_step(&mut self, number: u64, call: &PendingCall, live: &mut Live) -> Option<Progress> {
        let is_late = self.now >= call.deadline;
        match &call.progress {
            Progress::Ended(_) | Progress::Running(_) => None,
            Progress::Storing(_) => {
                is_late.then(|| unconfirmed("the store has not confirmed it within 10 s"))
            }
            _ if !self.phase.may_claim() => Some(not_reached("this process is stopping")),
            _ if self.is_store_down() => Some(not_reached("the store is down")),
            _ if is_late => Some(not_reached(
                "for 10 s the callee has been busy or on its way between processes, or the store has been slow; call again",
            )),
            Progress::Resolving(_) | Progress::Locating(_) | Progress::Searching(_) => None,
            _ if !self.is_sure() => None,
            Progress::Claiming(id) if !self.holdings.contains_key(&id.record_key()) => {
                Some(runs_elsewhere(id))
            }
            Progress::Claiming(id) if !self.realm_services.is_running(id) => None,
            Progress::Claiming(id) => self.call_service(number, id, &call.task.call, live),
            Progress::Waiting(Callee::Service(name, key)) => {
                let id =
                    ServiceId { name: name.clone().into(), key: key.as_deref().map(Arc::from) };
                self.call_service(number, &id, &call.task.call, live)
            }
            Progress::Waiting(Callee::User(user)) => {
                self.post_call(number, user, None, &call.task, live)
            }
            Progress::Waiting(Callee::Character(user, character)) => {
                self.post_call(number, user, Some(character), &call.task, live)
            }
            Progress::Waiting(Callee::Named(_)) => unreachable!("a name is resolved first"),
        }
    }

    fn post_call(
        &mut self,
        number: u64,
        user: &str,
        character: Option<&str>,
        task: &Arc<CallTask>,
        live: &mut Live,
    ) -> Option<Progress> {
        let found = live.instances.find_user(user).and_then(|place| {
            let key = self.characters.get(&place)?;
            character.is_none_or(|name| *key.name == *name).then_some((place, key))
        });
        let Some(((instance, id), key)) = found else {
            self.locate_callee(number, user);
            let sought = Sought { user: user.into(), character: character.map(Into::into) };
            return Some(Progress::Locating(sought));
        };
        // A record in a commit or a portal cannot be written. An earlier write that still waits could be
        // mistaken for the one that has the call's effect.
        let Ownership::Held(epoch) = self.holdings[key].ownership else { return None };
        let instance = live.instances.instance(instance).expect("it outlives its characters");
        if instance.is_frozen(id) || self.queue.has_write(key) {
            return None;
        }
        instance.post_call(id, task.clone());
        Some(Progress::Running(Fence { key: key.clone(), epoch }))
    }

    fn call_service(
        &mut self,
        number: u64,
        id: &ServiceId,
        call: &Call,
        live: &mut Live,
    ) -> Option<Progress> {
        let kind = match live.office.directory.find(id) {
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
                Some(Progress::Claiming(id.clone()))
            }
        }
    }

    fn call_process_service(
        &mut self,
        number: u64,
        id: &ServiceId,
        call: &Call,
        live: &mut Live,
    ) -> Option<Progress> {
        if self.services.contains_key(&*id.name) {
            // Its saved state is on its way.
            return None;
        }
        if !live.office.is_ready(id) {
            return Some(not_reached(format!("{id} could not be loaded; see the map's log")));
        }
        let outcome = outcome_of(live.office.call_for_operator(id, call));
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
                Progress::Storing(Storing { outcome, write: None, is_audited: false })
            }
        })
    }

    fn call_realm_service(
        &mut self,
        number: u64,
        id: &ServiceId,
        call: &Call,
        live: &mut Live,
    ) -> Option<Progress> {
        // What the service has done before must not be undone if the call's hook panics.
        if live.office.is_backlogged(id) || !self.save_service(id, live) {
            return None;
        }
        let key = id.record_key();
        let epoch = self.holdings[&key].ownership.epoch().expect("it runs");
        let mut outcome = outcome_of(live.office.call_for_operator(id, call));
        if !self.save_service(id, live) && outcome != Err(CallError::Panicked) {
            let cause = "the service could not be saved, and has gone back to its last saved state";
            outcome = Err(CallError::Refused(cause.into()));
        }
        let write = self.queue.queued_contents(&key).map(|sequence| (key.clone(), sequence));
        self.audit_call(number, call.memo(&outcome), key, Some(epoch));
        Some(Progress::Storing(Storing { outcome, write, is_audited: false }))
    }
}

/// From the hook to the store.
impl Persistence {
    /// Queues what the characters' hooks have done in this tick. The instances' notices must come first.
    pub(super) fn store_calls(&mut self, live: &mut Live) {
        for (number, mut pending) in std::mem::take(&mut self.calls.pending) {
            if let Progress::Running(fence) = pending.progress {
                pending.progress = match pending.task.result.get() {
                    Some(result) => {
                        let write = self.write_now(&fence, live);
                        let outcome = outcome_of(result.clone());
                        self.store_call(number, &pending.task.call, outcome, fence, write)
                    }
                    None => Progress::Waiting(Callee::Character(
                        fence.key.user.to_string(),
                        fence.key.name.to_string(),
                    )),
                };
            }
            self.calls.pending.insert(number, pending);
        }
    }

    /// Gives the sequence number of a write that has the record's present state, unless that cannot be saved.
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
    ) -> Progress {
        if write.is_none() && matches!(outcome, Ok(_) | Err(CallError::LongAnswer)) {
            outcome = Err(CallError::Unconfirmed("the state cannot be saved".into()));
        }
        self.audit_call(number, call.memo(&outcome), key.clone(), Some(epoch));
        let write = write.map(|sequence| (key, sequence));
        Progress::Storing(Storing { outcome, write, is_audited: false })
    }
}

/// The store's answers.
impl Persistence {
    /// Takes the answer to a query about the callee of the call with this number.
    pub(super) fn note_callee(&mut self, number: u64, answer: QueryAnswer) {
        let Some(mut pending) = self.calls.pending.remove(&number) else { return };
        pending.progress = match (pending.progress, answer) {
            (Progress::Resolving(_), QueryAnswer::Named(Some((key, _)))) if key.is_character() => {
                Progress::Waiting(Callee::Character(key.user.to_string(), key.name.to_string()))
            }
            (Progress::Resolving(name), QueryAnswer::Named(_)) => {
                not_reached(format!("no character has the name {name:?}"))
            }
            (Progress::Locating(sought), QueryAnswer::Online(rows)) => {
                self.follow_callee(sought, &rows)
            }
            (Progress::Resolving(_) | Progress::Locating(_), _) => {
                not_reached("the store cannot look up the callee; see the map's log")
            }
            (progress, _) => progress,
        };
        self.calls.pending.insert(number, pending);
    }

    /// `online` are the user's characters that have not logged out.
    fn follow_callee(&mut self, sought: Sought, online: &[OnlineRow]) -> Progress {
        let Some(row) = online.iter().find(|row| sought.matches(&row.key)) else {
            let filter = Filter::User(sought.user.clone());
            self.queue.search(Search { filter, after: None, limit: MAX_CHARACTERS });
            return Progress::Searching(sought);
        };
        let map = row.place.split('/').next().unwrap_or_default();
        if self.maps.iter().any(|own| own == map) {
            // It is arriving, as after a deploy, or its last write is on its way.
            return Progress::Waiting(sought.into_callee());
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
        for PendingCall { progress, .. } in self.pending.values_mut() {
            if let Progress::Searching(sought) = progress
                && sought.user == user
            {
                *progress = not_reached(sought.describe_absence(stored));
            }
        }
    }

    pub fn note_audited(&mut self, number: u64, is_stored: bool) {
        let Some(PendingCall { progress, .. }) = self.pending.get_mut(&number) else { return };
        let Progress::Storing(storing) = progress else { return };
        if is_stored {
            storing.is_audited = true;
            progress.end_if_stored();
        } else {
            *progress = unconfirmed("the store has refused its line of the audit");
        }
    }

    pub fn follow_write(&mut self, answer: &Answer) {
        for PendingCall { progress, .. } in self.pending.values_mut() {
            let Progress::Storing(storing) = progress else { continue };
            let Some((own_key, own_sequence)) = &storing.write else { continue };
            match answer {
                Answer::Stored(key, sequence) if key == own_key && sequence >= own_sequence => {
                    storing.write = None;
                    progress.end_if_stored();
                }
                Answer::Lost(key, _) if key == own_key => {
                    *progress = unconfirmed("another process has taken the record");
                }
                Answer::WriteFailed(key, cause) if key == own_key => {
                    *progress = unconfirmed(format!("the store cannot write the record: {cause}"));
                }
                _ => {}
            }
        }
    }
}

impl Progress {
    fn end_if_stored(&mut self) {
        if let Self::Storing(Storing { outcome, write: None, is_audited: true }) = self {
            *self = Self::Ended(outcome.clone());
        }
    }
}
