//! Users who may not log in, whatever their tokens say. The list is kept in `state_folder`, and the
//! gateways of a cluster merge theirs.

pub(crate) mod commands;
mod list;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use fangate_gateway_core::{DetailedReason, Identity};
use fangate_wire::Reason;
use serde::{Deserialize, Serialize};

pub(crate) use self::list::Entry;
use self::list::{List, MAX_DETAIL_BYTES, MAX_ENTRIES, MAX_USER_BYTES, NEVER_MS};
use crate::clock::wall_time;
use crate::state;

const FILE_VERSION: u32 = 1;
/// A long list is merged in chunks of this size, because logins wait while the lock is held.
const MERGES_PER_LOCK: usize = 1024;

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    bans: Vec<Entry>,
}

#[derive(Default)]
struct State {
    list: List,
    is_unsaved: bool,
    /// The users whose entries have changed lately, and when.
    recent: BTreeMap<String, Instant>,
    /// The changes made here that the cluster has not been sent.
    unsent: BTreeSet<String>,
}

/// What a new entry does to a ban that the user has already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EarlierBan {
    KeepIfLonger,
    Replace,
}

pub(crate) struct Bans {
    /// The path of the list, or `None` if the setting `state_folder` is empty.
    file: Option<PathBuf>,
    state: Mutex<State>,
}

fn now_ms() -> u64 {
    wall_time().as_millis() as u64
}

impl Bans {
    pub fn load(folder: Option<&Path>) -> Result<Self> {
        let bans =
            Self { file: folder.map(|folder| folder.join("bans.json")), state: Mutex::default() };
        let entries = bans.read_file()?;
        let mut state = bans.lock();
        for entry in &entries {
            state.list.merge(entry, now_ms());
        }
        drop(state);
        Ok(bans)
    }

    fn read_file(&self) -> Result<Vec<Entry>> {
        let Some(path) = &self.file else { return Ok(Vec::new()) };
        let Some(bytes) = state::read(path)? else { return Ok(Vec::new()) };
        let name = path.display();
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let file: File =
            serde_json::from_slice(bytes).with_context(|| format!("{name} is no list of bans"))?;
        ensure!(
            file.version == FILE_VERSION,
            "{name} has version {}, which a later release wrote",
            file.version
        );
        ensure!(file.bans.len() <= MAX_ENTRIES, "{name} has over {MAX_ENTRIES} entries");
        if let Some(entry) = file.bans.iter().find(|entry| !entry.is_valid()) {
            bail!(
                "{name}: the ban of {:.64?} is out of bounds; a user has up to {MAX_USER_BYTES} bytes, a \
                 detail up to {MAX_DETAIL_BYTES}, and a time is at most {NEVER_MS}, which is for ever",
                entry.user
            );
        }
        Ok(file.bans)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn in_force(&self, user: &str) -> Option<Entry> {
        self.lock().list.get(user).filter(|entry| now_ms() < entry.until_ms).cloned()
    }

    pub fn admit(&self, identity: Identity) -> Result<Identity, DetailedReason> {
        match self.in_force(&identity.user) {
            Some(ban) => Err(DetailedReason::new(Reason::KICKED, ban.words())),
            None => Ok(identity),
        }
    }

    /// Merges entries into the list, and returns whether any of them changed it.
    pub fn merge(&self, entries: &[Entry]) -> bool {
        let mut state = self.lock();
        let mut has_news = false;
        for entry in entries {
            if state.list.merge(entry, now_ms()) {
                has_news = true;
                state.recent.insert(entry.user.clone(), Instant::now());
            }
        }
        state.is_unsaved |= has_news;
        has_news
    }

    pub fn all(&self) -> Vec<Entry> {
        self.lock().list.entries().cloned().collect()
    }

    pub fn take_unsent(&self) -> Vec<Entry> {
        let mut state = self.lock();
        let users = std::mem::take(&mut state.unsent);
        users.iter().filter_map(|user| state.list.get(user).cloned()).collect()
    }

    pub fn digest(&self) -> Vec<u8> {
        let mut state = self.lock();
        state.list.forget_old(now_ms());
        state.list.digest()
    }

    /// Writes the list if it has changed. Only the main thread calls this, so an older list never
    /// replaces a newer one.
    pub fn save(&self) -> Result<()> {
        let Some(path) = self.file.as_ref().filter(|_| std::mem::take(&mut self.lock().is_unsaved))
        else {
            return Ok(());
        };
        let write = || {
            // Two gateways that run from one settings file share the folder.
            for entries in self.read_file()?.chunks(MERGES_PER_LOCK) {
                self.merge(entries);
            }
            let bytes = serde_json::to_vec(&File { version: FILE_VERSION, bans: self.all() })?;
            state::replace(path, &bytes)
        };
        write().inspect_err(|_| self.lock().is_unsaved = true)
    }

    fn change(
        &self,
        user: &str,
        until_ms: u64,
        detail: String,
        earlier: EarlierBan,
    ) -> Result<Entry> {
        ensure!(
            self.file.is_some(),
            "bans need `state_folder`; set it, and run `fangate ctl upgrade`"
        );
        ensure!(
            (1..=MAX_USER_BYTES).contains(&user.len()),
            "a user has 1 to {MAX_USER_BYTES} bytes"
        );
        ensure!(detail.len() <= MAX_DETAIL_BYTES, "the detail is over {MAX_DETAIL_BYTES} bytes");
        let mut state = self.lock();
        state.list.forget_old(now_ms());
        // The new entry must win even over one from a gateway whose clock is ahead.
        let changed_ms = state.list.get(user).map_or(0, |entry| entry.changed_ms + 1).max(now_ms());
        let voids_before_ms = match earlier {
            EarlierBan::Replace => None,
            EarlierBan::KeepIfLonger => Some(state.list.get(user).map_or(0, Entry::voids_before)),
        };
        drop(state);
        let entry = Entry { changed_ms, until_ms, user: user.into(), detail, voids_before_ms };
        ensure!(
            self.merge(std::slice::from_ref(&entry)),
            "the list of bans is full, at {MAX_ENTRIES}"
        );
        self.lock().unsent.insert(user.into());
        Ok(entry)
    }
}
