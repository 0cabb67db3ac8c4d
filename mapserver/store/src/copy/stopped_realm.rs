//! One side of a copy: a realm that is read and written as a map would, while no map runs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fangate_map_records::{
    Action, Change, Claim, Claimed, Contents, Database, Edit, Edited, Hold, Holder, IfHeld, Key,
    Lease, MailKind, Name, Query, QueryAnswer, Read, Round, Write, Written,
};

use crate::access::Access;
use crate::belongings::{Belongings, MailPlace};
use crate::connection::Connection;
use crate::location::Location;
use crate::new_holder;

/// A running map raises its lease several times in this time.
const LEASE_WATCH: Duration = Duration::from_millis(1500);
/// How many pages of rows are written to SQLite together. Each transaction waits for the disk, and writes
/// every block of an index that it has touched, so small ones write the same blocks again and again.
const SQLITE_BATCH_PAGES: usize = 64;

/// All that a realm has under one key.
pub(super) struct Entry {
    pub record: Read,
    pub belongings: Belongings,
}

impl Entry {
    pub fn contents(&self) -> Option<&Contents> {
        if let Read::Contents(contents) = &self.record { Some(contents) } else { None }
    }
}

/// A realm on which no map runs.
pub(super) struct StoppedRealm {
    pub connection: Connection,
    location: Location,
    holder: Holder,
    /// Every lease, as it stood still at the start.
    leases: Vec<Lease>,
    last_edit: i64,
}

impl StoppedRealm {
    pub fn open(access: &Access) -> Result<Self> {
        let mut connection = Connection::open(access)?;
        connection.backend().enlarge_cache()?;
        let leases = connection.backend().leases()?;
        let location = access.location.clone();
        let mut realm = Self { connection, location, holder: new_holder(), leases, last_edit: 0 };
        // `copy` has already found by a file's lock that no map has it open. A server cannot say so.
        if matches!(realm.location, Location::Url(_)) && !realm.leases.is_empty() {
            std::thread::sleep(LEASE_WATCH);
            realm.check_is_still()?;
        }
        Ok(realm)
    }

    pub fn check_is_still(&mut self) -> Result<()> {
        let is_still = self.connection.backend().leases()? == self.leases;
        ensure!(is_still, "the store {} is in use; stop its maps first", self.location);
        Ok(())
    }

    pub fn is_empty(&mut self) -> Result<bool> {
        Ok(self.connection.backend().keys(&Key::shared(""), 1)?.is_empty())
    }

    /// How many pages of records, or of the audit, are written to this realm together.
    pub fn pages_per_batch(&self) -> usize {
        match self.location {
            Location::File(_) => SQLITE_BATCH_PAGES,
            // A statement that takes too long counts as a server that does not answer.
            Location::Url(_) => 1,
        }
    }

    fn round(&self) -> Round {
        Round { holder: self.holder, ..Round::default() }
    }

    pub fn read(&mut self, keys: &[Key]) -> Result<Vec<Entry>> {
        let reads = self.connection.run(&Round { reads: keys.into(), ..self.round() })?.read;
        let all = reads.into_iter().zip(self.connection.backend().belongings(keys)?);
        Ok(all.map(|(record, belongings)| Entry { record, belongings }).collect())
    }

    /// The record that has each of these names.
    pub fn owners_of(&mut self, names: &[&Name]) -> Result<Vec<Option<(Key, String)>>> {
        let mut round = self.round();
        for Name { kind, folded, .. } in names {
            round.lookups.queries.push(Query::Named { kind: kind.clone(), folded: folded.clone() });
        }
        let owner_of = |answer| match answer {
            QueryAnswer::Named(owner) => Ok(owner),
            other => bail!("cannot read the names in {}: {other:?}", self.location),
        };
        self.connection.run(&round)?.looked_up.answers.into_iter().map(owner_of).collect()
    }

    /// Makes an edit of each record, and returns those that have failed.
    pub fn edit(&mut self, actions: Vec<(Key, Action)>) -> Result<Vec<(Key, String)>> {
        let mut round = self.round();
        let mut keys = Vec::new();
        for (key, action) in actions {
            self.last_edit += 1;
            round.lookups.edits.push(Edit { sequence: self.last_edit, fence: None, action });
            keys.push(key);
        }
        let mut failed = Vec::new();
        for (key, edited) in keys.into_iter().zip(self.connection.run(&round)?.looked_up.edited) {
            if let Edited::Failed(cause) = edited {
                failed.push((key, cause));
            }
        }
        Ok(failed)
    }

    /// Copies the letters in these mailboxes. Other mail is only for those who are in play.
    pub fn copy_letters(&mut self, mailboxes: &BTreeSet<&Key>, to: &mut Self) -> Result<()> {
        let (Some(first), Some(last)) = (mailboxes.first(), mailboxes.last()) else {
            return Ok(());
        };
        let mut after = MailPlace::before(first);
        while after.mailbox <= **last {
            let page = self.connection.backend().mail(&after)?;
            let Some((place, _)) = page.last() else { break };
            after = place.clone();
            let mut letters = Vec::from_iter(page.into_iter().map(|(_, mail)| mail));
            letters.retain(|it| it.kind == MailKind::Letter && mailboxes.contains(&it.mailbox));
            to.connection.backend().add_mail(&letters)?;
        }
        Ok(())
    }

    /// Claims, writes and releases records, and returns those that have failed.
    pub fn put(&mut self, records: Vec<(Key, Contents)>) -> Result<Vec<(Key, String)>> {
        let mut failed = Vec::new();
        let mut writes = Vec::new();
        let answers = self.claim(&records)?;
        for ((key, contents), claimed) in records.into_iter().zip(answers) {
            match claimed {
                Claimed::Granted { epoch, .. } => writes.push(Write {
                    mail: Default::default(),
                    key,
                    epoch,
                    sequence: 2,
                    change: Change::Put(contents),
                    hold: Hold::Release,
                    is_online: Some(false),
                }),
                Claimed::Held { .. } => {
                    bail!("a map has {key}; stop the maps of {}", self.location)
                }
                Claimed::Failed(cause) => failed.push((key, cause)),
            }
        }
        let round = Round { writes, ..self.round() };
        for (write, written) in round.writes.iter().zip(self.connection.run(&round)?.written) {
            match written {
                Written::Stored => {}
                Written::Lost => {
                    bail!("a map has {}; stop the maps of {}", write.key, self.location)
                }
                Written::Failed(cause) => failed.push((write.key.clone(), cause)),
            }
        }
        Ok(failed)
    }

    /// A process that was killed still holds its records. They are taken if its lease has not moved.
    fn claim(&mut self, records: &[(Key, Contents)]) -> Result<Vec<Claimed>> {
        let claim =
            |(key, _): &(Key, _)| Claim { key: key.clone(), sequence: 1, if_held: IfHeld::Wait };
        let mut round = Round { claims: records.iter().map(claim).collect(), ..self.round() };
        let answers = self.connection.run(&round)?.claimed;
        for claimed in &answers {
            if let Claimed::Held { holder, .. } = *claimed {
                let lease = self.leases.iter().find(|lease| lease.holder == holder);
                round.expired.push(lease.copied().unwrap_or(Lease { holder, counter: None }));
            }
        }
        if round.expired.is_empty() {
            Ok(answers)
        } else {
            Ok(self.connection.run(&round)?.claimed)
        }
    }
}
