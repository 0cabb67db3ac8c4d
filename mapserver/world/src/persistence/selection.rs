//! The selection screen: a client that has no character yet lists, creates, renames, deletes and chooses one.
//!
//! A screen does one thing at a time, and lists the characters anew after each change.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_messages::{
    CharacterList, CharacterSummary, MAX_NAME_BYTES, MAX_PUBLIC_BYTES, MAX_SELECTION_TEXT_BYTES,
    SelectionRefusal, ToClient,
};
use fangate_map_records::{
    Contents, Filter, Found, Key, MAX_RECORD_BYTES, Name, OnlineRow, Read, Search,
};

use super::deploy::load_character;
use super::jobs::{CharacterChange, Job};
use super::{Live, Persistence, SECOND};
use crate::characters::SelectionRequest;
use crate::creature::script::shown_name;
use crate::id::InstanceId;
use crate::lookups::names::unique_name;
use crate::lookups::{CHARACTER_NAMES, LookupError};
use crate::rules::erased::catch_panic;
use crate::rules::login::CharacterRequest;

/// No list is longer, so that it fits in one message.
const MAX_CHARACTERS: usize = 64;
/// Further requests of a client are refused while this many wait.
const MAX_WAITING_REQUESTS: usize = 4;
/// A client's requests start at least this far apart, since each may write to the store.
const REQUEST_GAP_TICKS: u64 = SECOND / 10;

/// Names the selection screen of one client.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Screen {
    pub instance: InstanceId,
    pub handle: Handle,
}

#[derive(Default)]
pub(super) struct Selections {
    screens: BTreeMap<Screen, Selection>,
    /// The screens that wait for the keys of each user's characters.
    searching: BTreeMap<Arc<str>, Vec<Screen>>,
    /// The screen and the character of each read that is for a list, by its number.
    pub reads: BTreeMap<u64, (Screen, Key)>,
}

struct Selection {
    user: Arc<str>,
    /// The token's `data`.
    data: String,
    step: ScreenStep,
    /// The user's characters, or while they are read, those that have come.
    characters: Vec<CharacterSummary>,
    requests: VecDeque<SelectionRequest>,
    next_request_at: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScreenStep {
    /// The store is asked which character the client was playing before its route went down.
    Resuming,
    ListIsDue,
    Searching,
    Reading {
        unread: usize,
    },
    /// The client has the list, and its next request may start.
    Idle,
    /// A job runs for the client's message of this kind.
    Changing(u32),
}

/// Why a client's request had no effect.
pub(super) struct Refused {
    reason: SelectionRefusal,
    detail: String,
}

impl Refused {
    /// Takes a hook's verdict, which is `None` if it panicked.
    pub fn by_rules<T>(verdict: Option<Result<T, String>>) -> Result<T, Self> {
        let verdict = verdict.unwrap_or_else(|| Err("the game's rules failed".into()));
        verdict.map_err(|detail| Self { reason: SelectionRefusal::Other, detail })
    }
}

impl From<SelectionRefusal> for Refused {
    fn from(reason: SelectionRefusal) -> Self {
        let detail = match reason {
            SelectionRefusal::BadName => {
                "a name has 1 to 32 bytes, no space at either end, and no control characters"
            }
            SelectionRefusal::NameTaken => "another character has that name",
            SelectionRefusal::TooMany => "there is no room for another character; delete one first",
            SelectionRefusal::NoSuchCharacter => "there is no such character",
            SelectionRefusal::InPlay => "the character is still in the world; try again shortly",
            SelectionRefusal::TryLater => "that cannot be done just now; try again shortly",
            _ => "the stored character cannot be read or written",
        };
        Self { reason, detail: detail.into() }
    }
}

impl From<LookupError> for Refused {
    fn from(error: LookupError) -> Self {
        Self::from(match error {
            LookupError::NameTaken => SelectionRefusal::NameTaken,
            LookupError::NoSuchCharacter => SelectionRefusal::NoSuchCharacter,
            LookupError::InUse | LookupError::Superseded => SelectionRefusal::InPlay,
            LookupError::Unusable => SelectionRefusal::Other,
            _ => SelectionRefusal::TryLater,
        })
    }
}

/// A screen's steps.
impl Persistence {
    pub(super) fn open_selection(
        &mut self,
        screen: Screen,
        user: Arc<str>,
        data: String,
        resumes: bool,
    ) {
        if resumes {
            self.lookups.query_played_character(&user, screen);
        }
        let selection = Selection {
            user,
            data,
            step: if resumes { ScreenStep::Resuming } else { ScreenStep::ListIsDue },
            characters: Vec::new(),
            requests: VecDeque::new(),
            next_request_at: 0,
        };
        self.selections.screens.insert(screen, selection);
    }

    /// Gives a client the character that it was playing, if one of its user's is in the world. If more
    /// than one could be meant, the client gets the list, since a guess could give it the wrong one.
    pub(super) fn resume(&mut self, screen: Screen, online: &[OnlineRow], live: &mut Live) {
        let Some(selection) = self.selections.screens.get_mut(&screen) else { return };
        selection.step = ScreenStep::ListIsDue;
        let address = live.instances.peek(screen.instance).map(|entry| &entry.address);
        let mut candidates =
            Vec::from_iter(online.iter().filter(|row| Some(&row.place) == address));
        if candidates.is_empty() {
            candidates.extend(online);
        }
        if let [played] = candidates[..] {
            self.choose(screen, &played.key.name, live);
        }
    }

    fn choose(&mut self, screen: Screen, id: &str, live: &mut Live) {
        self.selections.screens.remove(&screen);
        if let Some(here) = live.instances.instance(screen.instance) {
            here.registry.choose_character(screen.handle, id, &mut here.dispatcher);
        }
    }

    pub(super) fn queue_selection_request(
        &mut self,
        screen: Screen,
        request: SelectionRequest,
        live: &mut Live,
    ) {
        let Some(selection) = self.selections.screens.get_mut(&screen) else { return };
        if selection.requests.len() < MAX_WAITING_REQUESTS {
            selection.requests.push_back(request);
        } else {
            refuse(screen, request.kind(), &SelectionRefusal::TryLater.into(), live);
        }
    }

    /// Takes each screen one step further, and forgets those whose clients have gone. Call this after
    /// each tick.
    pub(super) fn advance_selections(&mut self, live: &mut Live) {
        let mut due_requests = Vec::new();
        self.selections.screens.retain(|screen, selection| {
            let registry =
                live.instances.peek(screen.instance).map(|entry| &entry.instance.registry);
            let Some(registry) = registry.filter(|it| it.is_waiting(screen.handle)) else {
                return false;
            };
            match selection.step {
                // After a switch, the list must show the character as it has logged out.
                ScreenStep::ListIsDue if !registry.is_logging_out(&selection.user) => {
                    let filter = Filter::User(selection.user.to_string());
                    self.queue.search(Search { filter, after: None, limit: MAX_CHARACTERS });
                    self.selections
                        .searching
                        .entry(selection.user.clone())
                        .or_default()
                        .push(*screen);
                    selection.step = ScreenStep::Searching;
                }
                ScreenStep::Idle if self.now >= selection.next_request_at => {
                    due_requests.extend(selection.requests.pop_front().map(|it| (*screen, it)));
                }
                _ => {}
            }
            true
        });
        for (screen, request) in due_requests {
            let kind = request.kind();
            if let Err(refused) = self.start_request(screen, request, live) {
                refuse(screen, kind, &refused, live);
            }
        }
    }

    /// A job of a screen has ended.
    pub(super) fn conclude_change(
        &mut self,
        screen: Screen,
        outcome: Result<(), Refused>,
        live: &mut Live,
    ) {
        let Some(selection) = self.selections.screens.get_mut(&screen) else { return };
        let ScreenStep::Changing(kind) = selection.step else {
            panic!("a job outlives its request")
        };
        selection.step = if outcome.is_ok() { ScreenStep::ListIsDue } else { ScreenStep::Idle };
        if let Err(refused) = outcome {
            refuse(screen, kind, &refused, live);
        }
    }
}

/// The list.
impl Persistence {
    /// Takes the keys of a user's characters.
    pub(super) fn read_for_lists(&mut self, user: &str, found: &[Found], live: &mut Live) {
        for screen in self.selections.searching.remove(user).unwrap_or_default() {
            let Some(selection) = self.selections.screens.get_mut(&screen) else { continue };
            let listed = &found[..found.len().min(MAX_CHARACTERS)];
            selection.characters.clear();
            selection.step = ScreenStep::Reading { unread: listed.len() };
            for Found { key, .. } in listed {
                self.selections.reads.insert(self.queue.read(key.clone()), (screen, key.clone()));
            }
            if listed.is_empty() {
                self.send_list(screen, live);
            }
        }
    }

    pub(super) fn add_to_list(&mut self, screen: Screen, key: &Key, read: Read, live: &mut Live) {
        let summary = match read {
            Read::Contents(contents) => Some(summarize(key, &contents, live)),
            Read::Failed(cause) => Some(Err(cause)),
            Read::Absent => None,
        };
        // A character that cannot be read stays on the list, so that its player does not take it for
        // lost.
        let summary = summary.map(|summary| {
            summary.unwrap_or_else(|cause| {
                self.report_unusable(key, &format!("cannot be read: {cause}"), live);
                CharacterSummary::new(key.name.to_string(), "?".into())
            })
        });
        let Some(selection) = self.selections.screens.get_mut(&screen) else { return };
        let ScreenStep::Reading { unread } = &mut selection.step else {
            panic!("a read outlives its list")
        };
        selection.characters.extend(summary);
        *unread -= 1;
        if *unread == 0 {
            self.send_list(screen, live);
        }
    }

    fn send_list(&mut self, screen: Screen, live: &mut Live) {
        let selection = self.selections.screens.get_mut(&screen).expect("the screen is open");
        selection.step = ScreenStep::Idle;
        selection.characters.sort_by_cached_key(|it| (it.name.to_lowercase(), it.id.clone()));
        let limit = character_limit(live) as u32;
        let Some(here) = live.instances.instance(screen.instance) else { return };
        let classes = here.registry.class_names();
        let list = CharacterList::new(limit, classes, selection.characters.clone());
        here.registry.tell_waiting(
            screen.handle,
            &ToClient::Characters(list),
            &mut here.dispatcher,
        );
    }
}

/// The client's requests.
impl Persistence {
    fn start_request(
        &mut self,
        screen: Screen,
        request: SelectionRequest,
        live: &mut Live,
    ) -> Result<(), Refused> {
        let is_store_down = self.is_store_down();
        let selection = self.selections.screens.get_mut(&screen).expect("the screen is open");
        selection.next_request_at = self.now + REQUEST_GAP_TICKS;
        let kind = request.kind();
        let user = selection.user.clone();
        let asked = CharacterRequest::new(&user, &selection.data);
        let listed = |id: &str| {
            let character = selection.characters.iter().find(|character| character.id == id);
            character.ok_or(SelectionRefusal::NoSuchCharacter)
        };
        let (id, change) = match request {
            SelectionRequest::Choose(id) => {
                listed(&id)?;
                self.choose(screen, &id, live);
                return Ok(());
            }
            _ if is_store_down => return Err(SelectionRefusal::TryLater.into()),
            SelectionRequest::Create { name, class, options } => {
                if selection.characters.len() >= character_limit(live) {
                    return Err(SelectionRefusal::TooMany.into());
                }
                let unique = character_name(&name)?;
                let id = format!("{:016x}", self.random.u64(..));
                let asked =
                    CharacterRequest { character: id.clone(), name, class, options, ..asked };
                (
                    id,
                    CharacterChange::Create(unique, first_contents(screen.instance, &asked, live)?),
                )
            }
            SelectionRequest::Rename { id, name } => {
                let class = listed(&id)?.class.clone();
                let unique = character_name(&name)?;
                let asked = CharacterRequest { character: id.clone(), name, class, ..asked };
                (id, CharacterChange::Rename(unique, asked))
            }
            SelectionRequest::Delete(id) => {
                let CharacterSummary { name, class, .. } = listed(&id)?.clone();
                let asked = CharacterRequest { character: id.clone(), name, class, ..asked };
                (id, CharacterChange::Delete(asked))
            }
        };
        selection.step = ScreenStep::Changing(kind);
        self.jobs.add(Key { user, name: id.into() }, Job::Selection(screen, change));
        Ok(())
    }
}

fn character_limit(live: &mut Live) -> usize {
    let host = &mut *live.host;
    let limit = catch_panic(&mut host.stats, || host.rules.max_characters());
    limit.unwrap_or_default().min(MAX_CHARACTERS)
}

fn character_name(name: &str) -> Result<Name, SelectionRefusal> {
    let unique = unique_name(CHARACTER_NAMES, name).filter(|_| name.len() <= MAX_NAME_BYTES);
    unique.ok_or(SelectionRefusal::BadName)
}

/// The record of a character that has yet to enter the world, as the rules want it.
fn first_contents(
    instance: InstanceId,
    request: &CharacterRequest,
    live: &mut Live,
) -> Result<Contents, Refused> {
    let entry = live.instances.get(instance).expect("the client waits in it");
    let here = &mut *entry.instance;
    let character = here.registry.create_unplayed(request, &mut here.dispatcher);
    let bytes = Refused::by_rules(character)?.encode();
    if bytes.len() > MAX_RECORD_BYTES {
        return Err(LookupError::Unusable.into());
    }
    Ok(Contents { place: entry.address.clone(), bytes })
}

fn summarize(key: &Key, contents: &Contents, live: &mut Live) -> Result<CharacterSummary, String> {
    let host = &mut *live.host;
    let loaded = load_character(&contents.bytes, host);
    let (stored, state) = loaded.map_err(|error| error.to_string())?;
    let name = shown_name(stored.identity.name.as_deref().unwrap_or(&key.user));
    let mut summary = CharacterSummary::new(key.name.to_string(), name);
    summary.class = shown_name(stored.identity.class.as_deref().unwrap_or_default());
    summary.map = cut(contents.place.split('/').next().unwrap_or_default()).into();
    let preview = catch_panic(&mut host.stats, || host.rules.preview(&state));
    summary.preview = preview.filter(|it| it.len() <= MAX_PUBLIC_BYTES).unwrap_or_default();
    Ok(summary)
}

fn refuse(screen: Screen, kind: u32, refused: &Refused, live: &mut Live) {
    if let Some(here) = live.instances.instance(screen.instance) {
        let message = ToClient::selection_refused(kind, refused.reason, cut(&refused.detail));
        here.registry.tell_waiting(screen.handle, &message, &mut here.dispatcher);
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SELECTION_TEXT_BYTES)]
}
