//! Logins that wait for the rules' verdict or for the store, and the character that each is given.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use fangate_backend::{Attachment, Bytes, Cause, Handle, Reason};
use fangate_map_messages::TICKS_PER_SECOND;
use hashbrown::HashMap;
use serde_json::Value;

use super::selection::Selecting;
use super::{Character, CharacterRegistry, LoginSource, Notice, kick};
use crate::content::ticks;
use crate::id::CreatureId;
use crate::newcomer::Newcomer;
use crate::presence::Arrival;
use crate::rules::erased::catch_panic;
use crate::rules::login::{Admission, Decision, Login, Verdict};
use crate::scheduling::dispatcher::Dispatcher;

const VERDICT_TICKS: u64 = 30 * TICKS_PER_SECOND as u64;
/// How many messages a client may send before its welcome. Each tick that the client waits, or was away,
/// adds one, since a client that is passed on in a deploy goes on playing meanwhile.
const EARLY_MESSAGES: u64 = 256;
const MAX_EARLY_BYTES: usize = 256 << 10;
/// The bytes that each held message counts for in addition to its payload.
const EARLY_MESSAGE_OVERHEAD: usize = 32;

/// The logins that have no character yet. Each holds a place on the map and gets at most one verdict, so
/// `max_players` bounds the channel of verdicts too.
pub(super) struct WaitingLogins {
    pub by_handle: HashMap<Handle, WaitingLogin>,
    by_user: HashMap<Arc<str>, Handle>,
    /// The tick by which the rules must answer each login, earliest first. An entry is ignored once its
    /// login has stopped waiting.
    deadlines: VecDeque<(u64, Handle)>,
    verdict_sender: Sender<Verdict>,
    verdicts: Receiver<Verdict>,
}

pub(super) struct WaitingLogin {
    pub user: Arc<str>,
    pub data: String,
    pub awaited: Awaited,
    cause: Cause,
    /// The tick at which its client came.
    since: u64,
    /// How long its client has been away while it waited.
    pub silence: Duration,
    /// The kinds and payloads that its client has sent meanwhile, such as those held during a transfer.
    early: Vec<(u32, Bytes)>,
    early_bytes: usize,
}

pub(super) enum Awaited {
    Rules,
    Store,
    /// Its client is on the selection screen.
    Choice(Selecting),
}

impl WaitingLogin {
    pub fn new(attachment: &Attachment, now: u64) -> Self {
        Self {
            user: attachment.user[..].into(),
            data: attachment.data.clone(),
            awaited: Awaited::Rules,
            cause: attachment.cause,
            since: now,
            silence: Duration::ZERO,
            early: Vec::new(),
            early_bytes: 0,
        }
    }

    /// Whether its client was connected while its route was down.
    pub fn is_reattached(&self) -> bool {
        self.cause == Cause::Reattach
    }

    pub fn take_early(&mut self) -> Vec<(u32, Bytes)> {
        self.early_bytes = 0;
        std::mem::take(&mut self.early)
    }

    /// Restarts the wait. Time on the selection screen is no outage, so it must not raise the number of
    /// messages or the distance that the client is allowed.
    pub fn restart(&mut self, now: u64) {
        self.since = now;
        self.silence = Duration::ZERO;
    }

    /// How long its client has gone unheard, by its own absence or by this wait.
    fn unheard_ticks(&self, now: u64) -> u64 {
        u64::from(ticks(self.silence)) + (now - self.since)
    }
}

impl WaitingLogins {
    pub fn new() -> Self {
        let (verdict_sender, verdicts) = unbounded();
        Self {
            by_handle: HashMap::new(),
            by_user: HashMap::new(),
            deadlines: VecDeque::new(),
            verdict_sender,
            verdicts,
        }
    }

    pub fn len(&self) -> usize {
        self.by_handle.len()
    }

    pub fn forget(&mut self, handle: Handle) {
        self.take(handle);
    }

    pub fn handle_of(&self, user: &str) -> Option<Handle> {
        self.by_user.get(user).copied()
    }

    pub fn insert(&mut self, handle: Handle, login: WaitingLogin) {
        self.by_user.insert(login.user.clone(), handle);
        self.by_handle.insert(handle, login);
    }

    fn take_unanswered(&mut self, handle: Handle) -> Option<WaitingLogin> {
        self.by_handle.get(&handle).filter(|login| matches!(login.awaited, Awaited::Rules))?;
        self.take(handle)
    }

    pub fn take(&mut self, handle: Handle) -> Option<WaitingLogin> {
        let login = self.by_handle.remove(&handle)?;
        self.by_user.remove(&login.user);
        Some(login)
    }

    pub fn check_invariants(&self) {
        assert_eq!(self.by_handle.len(), self.by_user.len(), "a user waits twice");
    }
}

impl CharacterRegistry {
    /// Asks the rules which character a client gets.
    pub(super) fn ask_rules(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let handle = attachment.handle;
        let waiting = &mut self.waiting;
        waiting.insert(handle, WaitingLogin::new(&attachment, dispatcher.stats.ticks));
        let map = self.shared.env.content.name();
        let login = Login::new(attachment, map, waiting.verdict_sender.clone());
        catch_panic(&mut dispatcher.stats, || self.shared.rules.login(login));
        self.take_verdicts(dispatcher);
        if self.waiting.by_handle.contains_key(&handle) {
            self.waiting.deadlines.push_back((dispatcher.stats.ticks + VERDICT_TICKS, handle));
        }
    }

    /// Applies the verdicts that have arrived, and refuses the logins whose verdicts are overdue. Call
    /// this before each tick.
    #[inline]
    pub fn settle_logins(&mut self, dispatcher: &mut Dispatcher) {
        if self.waiting.deadlines.is_empty() {
            return;
        }
        self.take_verdicts(dispatcher);
        let now = dispatcher.stats.ticks;
        while let Some((_, handle)) = self.waiting.deadlines.pop_front_if(|(at, _)| *at <= now) {
            if self.waiting.take_unanswered(handle).is_some() {
                refuse(handle, "the game did not answer the login in time", dispatcher);
            }
        }
    }

    /// Drops every waiting login. The clients stay connected, and their routes lead to the next process.
    pub(super) fn forget_waiting_logins(&mut self) {
        self.waiting.deadlines.clear();
        self.waiting.by_handle.clear();
        self.waiting.by_user.clear();
    }

    fn take_verdicts(&mut self, dispatcher: &mut Dispatcher) {
        while let Ok((handle, verdict)) = self.waiting.verdicts.try_recv() {
            let Some(login) = self.waiting.take_unanswered(handle) else {
                continue;
            };
            match verdict {
                Decision::Admit(admission) => {
                    self.follow_admission(handle, login, admission, dispatcher)
                }
                Decision::Select => self.open_selection(handle, login, dispatcher),
                Decision::Refuse(detail) => refuse(handle, &detail, dispatcher),
            }
        }
    }

    fn follow_admission(
        &mut self,
        handle: Handle,
        login: WaitingLogin,
        admission: Admission,
        dispatcher: &mut Dispatcher,
    ) {
        if let Some(id) = self.find_character(&login.user, &admission.character) {
            self.take_over(handle, login, id, dispatcher);
            return;
        }
        match self.newcomer(admission, &login.data, dispatcher) {
            Ok(newcomer) => {
                let source = LoginSource::Login {
                    character: newcomer.character.clone(),
                    newcomer: Some(Box::new(newcomer)),
                    is_new_session: login.cause == Cause::Login,
                };
                self.ask_store(handle, login, source, dispatcher);
            }
            Err(detail) => refuse(handle, &detail, dispatcher),
        }
    }

    /// Makes a login wait for its record, and for any other character of its user to leave.
    pub(super) fn ask_store(
        &mut self,
        handle: Handle,
        mut login: WaitingLogin,
        source: LoginSource,
        dispatcher: &mut Dispatcher,
    ) {
        self.ask_to_log_out(&login.user, dispatcher);
        login.awaited = Awaited::Store;
        self.notices.push(Notice::Login { handle, user: login.user.clone(), source });
        self.waiting.insert(handle, login);
    }

    /// Whether this client still waits for its character.
    pub fn is_waiting(&self, handle: Handle) -> bool {
        self.waiting.by_handle.contains_key(&handle)
    }

    /// Gives a waiting client its character. Returns `None` if the client has gone, or there is no room.
    pub fn admit(
        &mut self,
        handle: Handle,
        newcomer: Newcomer,
        arrival: Arrival,
        dispatcher: &mut Dispatcher,
    ) -> Option<CreatureId> {
        let login = self.waiting.take(handle)?;
        let name = newcomer.character.clone();
        let Some(id) = self.create(&login.user, newcomer, dispatcher) else {
            kick(handle, "the map is full", dispatcher);
            return None;
        };
        dispatcher.stats.restores += u64::from(arrival == Arrival::Restored);
        self.end_wait(login, Character { id, name, handle }, arrival, dispatcher);
        Some(id)
    }

    /// Attaches a client to its user's character, which is still in this instance.
    pub(super) fn take_over(
        &mut self,
        handle: Handle,
        login: WaitingLogin,
        id: CreatureId,
        dispatcher: &mut Dispatcher,
    ) {
        let name = self.characters[&login.user].name.clone();
        self.end_wait(login, Character { id, name, handle }, Arrival::Takeover, dispatcher);
    }

    /// Attaches a client to its character, and passes on what the client has sent meanwhile.
    fn end_wait(
        &mut self,
        login: WaitingLogin,
        character: Character,
        arrival: Arrival,
        dispatcher: &mut Dispatcher,
    ) {
        let handle = character.handle;
        let now = dispatcher.stats.ticks;
        let unheard_ticks = login.unheard_ticks(now);
        self.attach_client(login.user, login.data, character, arrival, dispatcher);
        if !login.silence.is_zero() {
            self.note_back(handle, login.silence, dispatcher);
        }
        let client = self.clients.get_mut(&handle).expect("the client was just attached");
        client.allowance.forgive_silence(now + dispatcher.stats.ticks_lost, unheard_ticks);
        for (kind, payload) in login.early {
            self.receive(handle, kind, payload, dispatcher);
        }
    }

    /// Kicks a waiting client, with `detail` as the explanation.
    pub fn refuse_login(&mut self, handle: Handle, detail: &str, dispatcher: &mut Dispatcher) {
        if self.waiting.take(handle).is_some() {
            refuse(handle, detail, dispatcher);
        }
    }

    /// Closes a waiting client, because a newer login wants its character.
    pub fn replace_login(&mut self, handle: Handle, dispatcher: &mut Dispatcher) {
        if self.waiting.take(handle).is_some() {
            dispatcher.commands.kick(handle, Reason::REPLACED, "");
        }
    }

    /// Keeps a message until its sender has a character.
    #[cold]
    pub(super) fn hold_early(
        &mut self,
        handle: Handle,
        kind: u32,
        payload: &[u8],
        dispatcher: &mut Dispatcher,
    ) {
        let Some(login) = self.waiting.by_handle.get_mut(&handle) else { return };
        if let Awaited::Choice(_) = login.awaited {
            self.receive_on_selection(handle, kind, payload, dispatcher);
            return;
        }
        let allowed = EARLY_MESSAGES + login.unheard_ticks(dispatcher.stats.ticks);
        login.early_bytes += payload.len() + EARLY_MESSAGE_OVERHEAD;
        if (login.early.len() as u64) < allowed && login.early_bytes <= MAX_EARLY_BYTES {
            // A slice would keep the link's whole buffer alive.
            login.early.push((kind, Bytes::copy_from_slice(payload)));
        } else {
            self.waiting.forget(handle);
            kick(handle, "too many game messages before the welcome", dispatcher);
        }
    }

    /// Turns the rules' admission into a character for this map. A class or name that the rules leave
    /// unset comes from the token's `data`, if the map names a key for it.
    pub(super) fn newcomer(
        &self,
        admission: Admission,
        data: &str,
        dispatcher: &mut Dispatcher,
    ) -> Result<Newcomer, String> {
        let content = &self.shared.env.content;
        let from_token = |key: &Option<String>| {
            let key = key.as_ref()?;
            let data: Value = serde_json::from_str(data).ok()?;
            data.get(key)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let archetype = match admission.creature.or_else(|| from_token(&content.map.class_key)) {
            Some(class) => content
                .class_named(&class)
                .ok_or_else(|| format!("this map has no class {:?}", format!("{class:.32}")))?,
            None => content.map.player,
        };
        let rules_state = match admission.saved {
            Some(saved) => catch_panic(&mut dispatcher.stats, || self.shared.rules.load(&saved))
                .flatten()
                .ok_or("the game cannot read this character")?,
            None => None,
        };
        let position = admission.position.filter(|position| position.is_finite());
        Ok(Newcomer {
            archetype,
            name: admission.name.or_else(|| from_token(&content.map.name_key)),
            position: position.map(|position| position.truncate()),
            spot: None,
            character: admission.character.into(),
            rules_state,
            restored: None,
        })
    }
}

fn refuse(handle: Handle, detail: &str, dispatcher: &mut Dispatcher) {
    dispatcher.stats.logins_refused += 1;
    kick(handle, detail, dispatcher);
}
