//! Carries the rules' lookups to the store, and its answers back as mail.

mod announce;
mod bulletin;
mod presence;
mod queue;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fangate_map_records::{
    Action, Edited, Fence, Holder, Key, LookedUp, Lookups, Query, QueryAnswer, Read, ScoreRow,
};

use self::announce::Entered;
use self::bulletin::{BulletinReader, BulletinWriter};
use self::presence::PresenceTracker;
use self::queue::{LookupQueue, PendingEdit};
use super::deploy::view_character;
use super::jobs::{Job, NamedCharacter};
use super::queue::StoreAnswer;
use super::selection::Screen;
use super::services::saved_state;
use super::{Live, Persistence};
use crate::creature::script::shown_name;
use crate::lookups::request::{Asker, Lookup, LookupRequest, Question};
use crate::lookups::{
    CharacterView, Description, LookupError, NameOwner, Named, NewId, Rank, RecordView, Standing,
    Subject, Unrecorded,
};
use crate::mail::Address;

/// Further lookups are refused while so many wait for the store.
const MAX_WAITING: usize = 1 << 18;
const PRESENCE_QUERIES_PER_ROUND: usize = 4;

/// What the answer to an edit is for.
enum EditPurpose {
    Reply(Asker),
    /// The edit's author hears only of a failure.
    Silent(Address),
    Bulletin,
    Selection(NamedCharacter),
    /// The audit's line of the call with this number.
    Call(u64),
}

/// What the answer to a query is for.
enum QueryPurpose {
    Reply(Asker),
    Presence(Vec<Arc<str>>),
    /// The query finds the callee of the operator's call with this number.
    Callee(u64),
    Bulletins,
    /// The query finds the character that a client was playing.
    Resume(Screen),
}

pub(super) struct LookupState {
    queue: LookupQueue<EditPurpose, QueryPurpose>,
    /// The reads of the rules, by their numbers.
    reads: BTreeMap<u64, (Key, Asker)>,
    audit_lines: u64,
    presence: PresenceTracker,
    entered: Vec<Entered>,
    /// The sequence number of each write that changes a character's presence, until it is answered.
    unannounced: BTreeMap<Key, i64>,
    own_bulletin: BulletinWriter,
    bulletins: BulletinReader,
}

impl LookupState {
    pub fn new() -> Self {
        Self {
            queue: LookupQueue::new(),
            reads: BTreeMap::new(),
            audit_lines: 0,
            presence: PresenceTracker::default(),
            entered: Vec::new(),
            unannounced: BTreeMap::new(),
            own_bulletin: BulletinWriter::default(),
            bulletins: BulletinReader::default(),
        }
    }

    /// How many edits are not known to be durable.
    pub fn unstored(&self) -> usize {
        self.queue.unstored()
    }

    /// Whether more edits wait than one round takes.
    pub fn overflows_round(&self) -> bool {
        self.queue.overflows_round()
    }

    /// Whether something waits that should not wait for the next poll.
    pub fn needs_round(&self) -> bool {
        self.queue.len() > 0 || self.presence.has_questions()
    }

    /// Adds to `holders` the processes whose liveness decides whether a watched user is online.
    pub fn with_watched_holders(&self, mut holders: BTreeSet<Holder>) -> BTreeSet<Holder> {
        holders.extend(self.presence.holders());
        holders
    }

    pub fn end_watch(&mut self, watcher: &Address) {
        self.presence.end_watch(watcher);
    }

    /// Asks which of a user's characters are in the world.
    pub fn query_played_character(&mut self, user: &str, screen: Screen) {
        self.queue.query(Query::Online(vec![user.into()]), QueryPurpose::Resume(screen));
    }

    pub fn name_character(&mut self, action: Action, character: NamedCharacter) {
        let fence = Some(character.fence.clone());
        self.queue.edit(PendingEdit { fence, action, purpose: EditPurpose::Selection(character) });
    }

    /// The lookups for a round that is about to run.
    pub fn next_batch(&mut self, now: u64, are_writes_held: bool) -> Lookups {
        if self.queue.is_ready() {
            self.add_presence_requests(now);
        }
        self.queue.next_batch(are_writes_held)
    }

    fn add_presence_requests(&mut self, now: u64) {
        if let Some(bytes) = self.own_bulletin.take_due(now) {
            let action = Action::SetBulletin(bytes);
            self.queue.edit(PendingEdit { fence: None, action, purpose: EditPurpose::Bulletin });
        }
        if self.presence.has_watchers()
            && let Some(known) = self.bulletins.take_due(now)
        {
            self.queue.query(Query::Bulletins(known), QueryPurpose::Bulletins);
        }
        for _ in 0..PRESENCE_QUERIES_PER_ROUND {
            let users = self.presence.next_query(now);
            if users.is_empty() {
                break;
            }
            let query = Query::Online(users.iter().map(|user| user.to_string()).collect());
            self.queue.query(query, QueryPurpose::Presence(users));
        }
    }
}

/// Requests.
impl Persistence {
    /// Starts the services' lookups, and handles changes of presence. Call this after each tick.
    pub(super) fn advance_lookups(&mut self, live: &mut Live) {
        live.host.open.lookups.date_ms = self.date_ms();
        for request in std::mem::take(&mut live.host.open.lookups.requests) {
            let record = request.author.record_key().filter(|key| self.holdings.contains_key(key));
            self.start_lookup(request, record, live);
        }
        self.write_entries(live);
        self.post_presence(live);
    }

    /// `record` is the author's own, if it has one.
    pub(super) fn start_lookup(
        &mut self,
        request: LookupRequest,
        record: Option<Key>,
        live: &mut Live,
    ) {
        let LookupRequest { author, lookup } = request;
        let epoch = record.as_ref().and_then(|key| self.holdings.get(key)?.ownership.epoch());
        let fence = record.clone().zip(epoch).map(|(key, epoch)| Fence { key, epoch });
        let waiting = self.lookups.queue.len() + self.lookups.reads.len() + self.jobs.len();
        let is_full = waiting >= MAX_WAITING;
        let purpose = EditPurpose::Silent(author.clone());
        let mut outcome = Ok(());
        match lookup {
            Lookup::Ask(_, asker) if is_full => asker.fail(LookupError::TooMany),
            Lookup::Ask(_, asker) if self.is_store_down() => asker.fail(LookupError::StoreDown),
            Lookup::Ask(question, asker) => self.ask(question, asker, fence),
            Lookup::Watch(users) => outcome = self.lookups.presence.watch(&author, users),
            Lookup::SetScore { .. } | Lookup::Audit(_) if is_full => {
                outcome = Err(LookupError::TooMany);
            }
            Lookup::SetScore { board, owner, score } => {
                let action = Action::SetScore { board, owner, score };
                self.lookups.queue.edit(PendingEdit { fence, action, purpose });
            }
            Lookup::Audit(memo) => {
                self.lookups.audit_lines += 1;
                let id =
                    format!("{:016x}-line-{:012}", self.options.holder, self.lookups.audit_lines);
                // The line needs no fence, since the event that it records has happened even if its
                // author has lost its record since.
                let action = Action::Audit { id, memo, party: record };
                self.lookups.queue.edit(PendingEdit { fence: None, action, purpose });
            }
        }
        if let Err(error) = outcome {
            live.host.notify(author, Unrecorded { error });
        }
    }

    /// Asks which character has this name, for the call with this number.
    pub(super) fn find_callee(&mut self, number: u64, name: &str) {
        let folded = crate::fold_name(name).expect("the name has been checked");
        let query = Query::Named { kind: crate::CHARACTER_NAMES.into(), folded };
        self.lookups.queue.query(query, QueryPurpose::Callee(number));
    }

    /// Asks where a user is playing, for the call with this number.
    pub(super) fn locate_callee(&mut self, number: u64, user: &str) {
        self.lookups.queue.query(Query::Online(vec![user.into()]), QueryPurpose::Callee(number));
    }

    /// Queues the line of the call with this number. With an epoch, the line is written only if the party's
    /// record can be, so the audit does not tell of a gift that was lost to another process.
    /// The line and the party's queued write both pass any backlog, so that they share a transaction.
    pub(super) fn audit_call(&mut self, number: u64, memo: String, party: Key, epoch: Option<i64>) {
        let id = format!("{:016x}-call-{number:012}", self.options.holder);
        let fence = epoch.map(|epoch| Fence { key: party.clone(), epoch });
        self.queue.make_urgent(party.clone());
        let action = Action::Audit { id, memo, party: Some(party) };
        self.lookups.queue.edit_urgently(PendingEdit {
            fence,
            action,
            purpose: EditPurpose::Call(number),
        });
    }

    fn ask(&mut self, question: Question, asker: Asker, fence: Option<Fence>) {
        let lookups = &mut self.lookups;
        match question {
            Question::Locate(user) => lookups.presence.locate(user, asker),
            Question::Read(key) => {
                lookups.reads.insert(self.queue.read(key.clone()), (key, asker));
            }
            Question::Query(query) => lookups.queue.query(query, QueryPurpose::Reply(asker)),
            Question::Delete(key) => self.jobs.add(key, Job::Delete(asker)),
            Question::TakeName(owner, name) => {
                let action = Action::SetName { owner, name, contents: None };
                lookups.queue.edit(PendingEdit {
                    fence,
                    action,
                    purpose: EditPurpose::Reply(asker),
                });
            }
            Question::FreeName(owner) => {
                let action = Action::FreeName(owner);
                lookups.queue.edit(PendingEdit {
                    fence,
                    action,
                    purpose: EditPurpose::Reply(asker),
                });
            }
            Question::NewId => lookups.queue.take_id(asker),
        }
    }

    fn post_presence(&mut self, live: &mut Live) {
        for (watcher, presence) in self.lookups.presence.news.drain(..) {
            live.host.notify(watcher, presence);
        }
    }
}

/// Answers.
impl Persistence {
    pub(super) fn conclude_lookups(&mut self, looked_up: LookedUp, live: &mut Live) {
        let answers = self.lookups.queue.conclude(looked_up);
        for (purpose, edited) in answers.edits {
            self.conclude_edit(purpose, edited, live);
        }
        for (asker, id) in answers.ids {
            asker.reply(NewId(id as u64));
        }
        for (purpose, answer) in answers.queries {
            self.conclude_query(purpose, answer, live);
        }
        self.post_presence(live);
    }

    /// Follows the writes that a deletion or a bulletin waits for. Call this with each of the store's
    /// answers.
    pub(super) fn follow_write(&mut self, answer: &StoreAnswer, live: &mut Live) {
        match answer {
            StoreAnswer::Stored(key, sequence) => {
                self.announce_if_due(key, *sequence);
                self.note_deleted(key, *sequence, live);
            }
            StoreAnswer::Lost(key, _) => {
                self.announce_if_due(key, i64::MAX);
                self.repeat_deletion(key);
            }
            StoreAnswer::WriteFailed(key, _) => {
                self.announce_if_due(key, i64::MAX);
                self.fail_deletion(key, live);
            }
            _ => {}
        }
    }

    /// A renewal has brought news of the other processes' leases.
    pub(super) fn note_leases(&mut self) {
        self.lookups.presence.note_liveness(|holder| self.lease.liveness(holder));
    }

    fn conclude_edit(&mut self, purpose: EditPurpose, edited: Edited, live: &mut Live) {
        let outcome = match edited {
            Edited::Done => Ok(()),
            Edited::Lost => Err(LookupError::Superseded),
            Edited::NoOwner => Err(LookupError::NoSuchCharacter),
            Edited::Taken => Err(LookupError::NameTaken),
            Edited::Failed(cause) => {
                self.report(format!("a name, a score or an audit line was not written: {cause}"));
                Err(LookupError::Unusable)
            }
        };
        match (purpose, outcome) {
            (EditPurpose::Reply(asker), Ok(())) => asker.reply(Named),
            (EditPurpose::Reply(asker), Err(error)) => asker.fail(error),
            (EditPurpose::Silent(author), Err(error)) => {
                live.host.notify(author, Unrecorded { error });
            }
            (EditPurpose::Silent(_) | EditPurpose::Bulletin, _) => {}
            (EditPurpose::Call(number), _) => self.calls.note_audited(number, outcome.is_ok()),
            (EditPurpose::Selection(character), _) => {
                self.conclude_naming(character, outcome, live)
            }
        }
    }

    fn conclude_query(&mut self, purpose: QueryPurpose, answer: QueryAnswer, live: &mut Live) {
        if let QueryAnswer::Failed(cause) = &answer {
            self.report(format!("a lookup was not answered: {cause}"));
        }
        let lookups = &mut self.lookups;
        match (purpose, answer) {
            (QueryPurpose::Reply(asker), answer) => reply(asker, answer),
            (QueryPurpose::Presence(users), QueryAnswer::Online(rows)) => {
                lookups.presence.conclude(users, &rows, self.options.holder);
            }
            (QueryPurpose::Presence(users), _) => lookups.presence.conclude_failure(users),
            (QueryPurpose::Bulletins, QueryAnswer::Bulletins(bulletins)) => {
                for bulletin in &bulletins {
                    lookups.presence.note_changed(lookups.bulletins.read(bulletin));
                }
            }
            (QueryPurpose::Callee(number), answer) => self.note_callee(number, answer),
            (QueryPurpose::Bulletins, _) => {}
            (QueryPurpose::Resume(screen), QueryAnswer::Online(rows)) => {
                self.resume(screen, &rows, live);
            }
            (QueryPurpose::Resume(screen), _) => self.resume(screen, &[], live),
        }
    }

    /// Takes the answer to any read, and passes it to whoever asked.
    pub(super) fn conclude_read(&mut self, number: u64, read: Read, live: &mut Live) {
        if let Some((key, asker)) = self.lookups.reads.remove(&number) {
            self.reply_to_read(&key, read, asker, live);
        } else if let Some((screen, key)) = self.selections.reads.remove(&number) {
            self.add_to_list(screen, &key, read, live);
        } else {
            self.judge_pending_offer(number, read, live);
        }
    }

    fn reply_to_read(&mut self, key: &Key, read: Read, asker: Asker, live: &mut Live) {
        match read {
            Read::Absent if key.is_character() => asker.reply(None::<CharacterView>),
            Read::Absent => asker.reply(None::<RecordView>),
            Read::Contents(contents) if key.is_character() => {
                let host = &mut *live.host;
                match view_character(&contents.bytes, host) {
                    Ok((stored, state)) => asker.reply(Some(CharacterView {
                        name: shown_name(stored.identity.name.as_deref().unwrap_or(&key.user)),
                        class: stored.identity.class,
                        place: contents.place,
                        state,
                    })),
                    Err(error) => self.fail_read(key, &error.to_string(), asker, live),
                }
            }
            Read::Contents(contents) => {
                let (version, _) = saved_state(&contents);
                asker.reply(Some(RecordView { bytes: contents.bytes, version }));
            }
            Read::Failed(cause) => self.fail_read(key, &cause, asker, live),
        }
    }

    fn fail_read(&mut self, key: &Key, cause: &str, asker: Asker, live: &mut Live) {
        self.report_unusable(key, &format!("cannot be read: {cause}"), live);
        asker.fail(LookupError::Unusable);
    }
}

fn reply(asker: Asker, answer: QueryAnswer) {
    match answer {
        QueryAnswer::Describe { has_contents, name } => {
            asker.reply(Description { exists: has_contents, name });
        }
        QueryAnswer::Named(owner) => {
            asker
                .reply(owner.map(|(key, name)| NameOwner { subject: Subject::of_key(&key), name }));
        }
        QueryAnswer::Top(rows) => asker.reply(standings(rows)),
        QueryAnswer::Rank(ranked) => {
            asker.reply(ranked.map(|ranked| Rank { score: ranked.score, rank: ranked.rank }));
        }
        QueryAnswer::Online(_) | QueryAnswer::Bulletins(_) | QueryAnswer::Failed(_) => {
            asker.fail(LookupError::Unusable);
        }
    }
}

fn standings(rows: Vec<ScoreRow>) -> Vec<Standing> {
    let mut standings: Vec<Standing> = Vec::new();
    for ScoreRow { owner, name, score } in rows {
        let tied = standings.last().filter(|above| above.score == score);
        let rank = tied.map_or(standings.len() as u64 + 1, |above| above.rank);
        standings.push(Standing { subject: Subject::of_key(&owner), name, score, rank });
    }
    standings
}
