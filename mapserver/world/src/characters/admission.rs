//! Logins that wait for the rules' verdict, and the character that each is given.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use fangate_backend::{Attachment, Bytes, Handle};
use fangate_map_messages::TICKS_PER_SECOND;
use hashbrown::HashMap;
use serde_json::Value;

use super::stored::Claimant;
use super::{CharacterRegistry, kick};
use crate::character_record::Newcomer;
use crate::id::CreatureId;
use crate::presence::Arrival;
use crate::rules::erased::catch_panic;
use crate::rules::login::{Admission, Login, Verdict};
use crate::scheduling::dispatcher::Dispatcher;

const VERDICT_TICKS: u64 = 30 * TICKS_PER_SECOND as u64;
const MAX_EARLY_MESSAGES: usize = 256;
const MAX_EARLY_BYTES: usize = 64 << 10;

/// Each waiting login holds a place on the map, and brings one verdict.
pub(super) struct WaitingLogins {
    pub by_handle: HashMap<Handle, WaitingLogin>,
    by_user: HashMap<Arc<str>, Handle>,
    /// In rising order. An entry is void once its login has stopped waiting.
    deadlines: VecDeque<(u64, Handle)>,
    /// Logins that are to be sent to another map once more, in the order of their ticks.
    pub redirects: VecDeque<(u64, Handle)>,
    verdict_sender: Sender<Verdict>,
    verdicts: Receiver<Verdict>,
}

pub(super) struct WaitingLogin {
    pub user: Arc<str>,
    pub data: String,
    /// Present exactly once it waits for the store, and no longer for the rules.
    pub claimant: Option<Box<Claimant>>,
    /// The kinds and payloads that its client has sent meanwhile, such as those held during a transfer.
    pub early: Vec<(u32, Bytes)>,
}

impl WaitingLogins {
    pub fn new() -> Self {
        let (verdict_sender, verdicts) = unbounded();
        Self {
            by_handle: HashMap::new(),
            by_user: HashMap::new(),
            deadlines: VecDeque::new(),
            redirects: VecDeque::new(),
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

    pub fn forget_user(&mut self, user: &str) {
        if let Some(handle) = self.by_user.get(user) {
            self.take(*handle);
        }
    }

    pub fn insert(&mut self, handle: Handle, login: WaitingLogin) {
        self.by_user.insert(login.user.clone(), handle);
        self.by_handle.insert(handle, login);
    }

    fn take_unanswered(&mut self, handle: Handle) -> Option<WaitingLogin> {
        self.by_handle.get(&handle).filter(|login| login.claimant.is_none())?;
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
    /// Asks the rules about a user who has no character here.
    pub(super) fn ask_rules(&mut self, attachment: Attachment, dispatcher: &mut Dispatcher) {
        let handle = attachment.handle;
        let user = Arc::<str>::from(&*attachment.user);
        let waiting = &mut self.waiting;
        waiting.insert(
            handle,
            WaitingLogin { user, data: attachment.data.clone(), claimant: None, early: Vec::new() },
        );
        let map = self.shared.env.content.name();
        let login = Login::new(attachment, map, waiting.verdict_sender.clone());
        catch_panic(&mut dispatcher.stats, || self.shared.rules.login(login));
        self.take_verdicts(dispatcher);
        if self.waiting.by_handle.contains_key(&handle) {
            self.waiting.deadlines.push_back((dispatcher.stats.ticks + VERDICT_TICKS, handle));
        }
    }

    /// Before each tick.
    #[inline]
    pub fn settle_logins(&mut self, dispatcher: &mut Dispatcher) {
        self.retry_redirects(dispatcher);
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

    pub(super) fn refuse_waiting_logins(&mut self, dispatcher: &mut Dispatcher) {
        for (_, handle) in std::mem::take(&mut self.waiting.deadlines) {
            if self.waiting.take_unanswered(handle).is_some() {
                refuse(handle, "the map is stopping", dispatcher);
            }
        }
        // The others wait for the store. Their routes go down, and lead to the next process.
        self.waiting.by_handle.clear();
        self.waiting.by_user.clear();
    }

    fn take_verdicts(&mut self, dispatcher: &mut Dispatcher) {
        while let Ok((handle, verdict)) = self.waiting.verdicts.try_recv() {
            let Some(login) = self.waiting.take_unanswered(handle) else {
                continue;
            };
            match verdict.and_then(|admission| self.newcomer(admission, &login.data, dispatcher)) {
                Ok(newcomer) if self.shared.env.has_store => {
                    self.claim(handle, login, newcomer, Arrival::Login, dispatcher);
                }
                Ok(newcomer) => match self.create(&login.user, newcomer, dispatcher) {
                    Some(id) => self.seat_waiting(handle, login, id, Arrival::Login, dispatcher),
                    None => kick(handle, "the map is full", dispatcher),
                },
                Err(detail) => refuse(handle, &detail, dispatcher),
            }
        }
    }

    pub(super) fn seat_waiting(
        &mut self,
        handle: Handle,
        login: WaitingLogin,
        id: CreatureId,
        arrival: Arrival,
        dispatcher: &mut Dispatcher,
    ) {
        self.seat(handle, login.user, login.data, id, arrival, dispatcher);
        for (kind, payload) in login.early {
            self.receive(handle, kind, payload, dispatcher);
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
        let Some(WaitingLogin { early, .. }) = self.waiting.by_handle.get_mut(&handle) else {
            return;
        };
        let bytes = payload.len() + early.iter().map(|(_, payload)| payload.len()).sum::<usize>();
        if early.len() < MAX_EARLY_MESSAGES && bytes <= MAX_EARLY_BYTES {
            // A slice would keep the link's whole buffer alive.
            early.push((kind, Bytes::copy_from_slice(payload)));
        } else {
            self.waiting.forget(handle);
            kick(handle, "too many game messages before the welcome", dispatcher);
        }
    }

    /// What the rules leave open comes from the token's `data`, where the map names a key for it.
    fn newcomer(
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

pub(super) fn refuse(handle: Handle, detail: &str, dispatcher: &mut Dispatcher) {
    dispatcher.stats.logins_refused += 1;
    kick(handle, detail, dispatcher);
}
