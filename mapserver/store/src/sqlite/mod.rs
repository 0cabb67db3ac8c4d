//! The store in a SQLite file, which the maps of one host can share.

mod answers;
mod backup;
mod change;
mod edits;
mod file;
mod history;
mod mail;
mod query;
mod rescue;
mod schema;
mod upkeep;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use fangate_map_records::{
    Collect, Collected, CommitRow, Found, Holder, Identity, Key, Lease, Query, QueryAnswer, Read,
    Renewal, Search, StoredMail,
};
use rusqlite::{Connection, ErrorCode, TransactionBehavior, ffi};

pub(crate) use self::backup::check_is_closed;
pub use self::backup::{back_up, restore};
use self::file::StoreFile;
use self::mail::Mailboxes;
use crate::audit::AuditRow;
use crate::backend::{Answer, Backend, Batch, Fault};
use crate::belongings::{Belongings, MailPlace};
use crate::history::HistoryQuery;
use crate::pruner::Pass;

/// How long a connection waits for another's transaction.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// SQLite has no queue for its one write lock: whoever asks first after a transaction gets it. So a round
/// asks this often, and waits as long after its own last transaction.
const ROUND_RETRY: Duration = Duration::from_millis(2);
/// A renewal asks far more often, and so gets in between any two rounds.
const RENEWAL_RETRY: Duration = Duration::from_micros(200);

/// SQLite starts its log again only if a checkpoint ends before the next write begins, which never happens
/// while several busy maps share the file. So past this size a map makes the writers wait for a checkpoint.
const MAX_LOG_BYTES: u64 = 64 << 20;
/// How long a forced checkpoint waits for readers. A backup reads for far longer, and must not stop the
/// writers.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(50);
/// A connection forces a checkpoint at most this often.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

/// The cache of a connection that works through a whole store. SQLite's default is 2 MiB.
const LARGE_CACHE_KIB: i64 = 128 << 10;

/// More than there are statements, so that none is ever compiled twice.
const CACHED_STATEMENTS: usize = 128;

/// What a transaction is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A round's transaction is on the disk when it ends.
    Round,
    /// A renewal's transaction goes ahead of rounds, and may be lost with the power.
    Renewal,
}

pub(crate) struct Sqlite {
    file: StoreFile,
    realm: String,
    /// What the connection is set up for.
    purpose: Purpose,
    last_write: Instant,
    next_checkpoint: Instant,
}

impl Sqlite {
    pub fn open(path: &Path, realm: &str) -> Result<Self> {
        let file = StoreFile::open(path, |connection| {
            connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            // A statement that fires a trigger keeps an undo log, which would otherwise be a file.
            connection.pragma_update(None, "temp_store", "MEMORY")?;
            set_up(connection, Purpose::Round)?;
            schema::check_is_ours(connection)?;
            use_write_ahead_log(connection)?;
            Ok(schema::migrate(connection)?)
        })?;
        Ok(Self {
            file,
            realm: realm.to_owned(),
            purpose: Purpose::Round,
            last_write: Instant::now(),
            next_checkpoint: Instant::now(),
        })
    }

    /// Runs `work` in a transaction that holds the write lock, and passes it the realm.
    fn write<T>(
        &mut self,
        purpose: Purpose,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        let connection = self.file.connection()?;
        if self.purpose != purpose {
            set_up(connection, purpose)?;
            self.purpose = purpose;
        }
        if purpose == Purpose::Round {
            std::thread::sleep(ROUND_RETRY.saturating_sub(self.last_write.elapsed()));
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&transaction, &self.realm)?;
        // Whatever keeps a transaction from ending is no fault of one record.
        transaction.commit().map_err(anyhow::Error::from)?;
        self.last_write = Instant::now();
        // This checks again that the path leads to the file, so that no write to a deleted file is
        // confirmed.
        self.file.connection()?;
        Ok(value)
    }

    /// Empties the write-ahead log if it has grown too long, unless somebody still reads it.
    fn limit_log(&mut self) -> Result<(), Fault> {
        let is_due = self.purpose == Purpose::Round && Instant::now() >= self.next_checkpoint;
        if !is_due || self.file.log_bytes() <= MAX_LOG_BYTES {
            return Ok(());
        }
        let connection = self.file.connection()?;
        connection.busy_timeout(CHECKPOINT_TIMEOUT)?;
        // A checkpoint that gives up says so in its row, and is no error.
        let outcome = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        set_up(connection, Purpose::Round)?;
        self.next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL;
        Ok(outcome.map_err(anyhow::Error::from)?)
    }

    /// Runs `work` on one state of the store, without the write lock, and passes it the realm.
    fn query<T>(
        &mut self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        let snapshot = self.file.connection()?.transaction()?;
        Ok(work(&snapshot, &self.realm)?)
    }
}

/// SQLite's own busy handler backs off to 100 ms, and then loses every race with a busy map.
fn set_up(connection: &mut Connection, purpose: Purpose) -> rusqlite::Result<()> {
    match purpose {
        Purpose::Round => {
            connection.busy_handler(Some(|tries| wait_for_lock(tries, ROUND_RETRY)))?;
            connection.pragma_update(None, "synchronous", "FULL")
        }
        Purpose::Renewal => {
            connection.busy_handler(Some(|tries| wait_for_lock(tries, RENEWAL_RETRY)))?;
            // With a write-ahead log this syncs no transaction. OFF would also skip a checkpoint's
            // syncs, and so put the rounds of other connections at risk.
            connection.pragma_update(None, "synchronous", "NORMAL")
        }
    }
}

fn enlarge_cache(connection: &Connection) -> rusqlite::Result<()> {
    // SQLite takes a negative size as KiB, and a positive one as pages.
    connection.pragma_update(None, "cache_size", -LARGE_CACHE_KIB)
}

fn wait_for_lock(tries: i32, pause: Duration) -> bool {
    std::thread::sleep(pause);
    pause * tries.unsigned_abs() < LOCK_TIMEOUT
}

/// Two processes that both start on a new file can meet here, and SQLite then calls no busy handler.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        let outcome = connection.pragma_update(None, "journal_mode", "WAL");
        let code = outcome.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        if code != Some(ErrorCode::DatabaseBusy) || Instant::now() >= deadline {
            return outcome;
        }
        std::thread::sleep(ROUND_RETRY);
    }
}

/// Whether an error comes from the rows that a statement touched, such as one on a damaged page.
fn is_fault_of_record(error: &rusqlite::Error) -> bool {
    let Some(failure) = error.sqlite_error() else {
        // A column holds a value that cannot be converted.
        return true;
    };
    let is_about_rows = matches!(
        failure.code,
        ErrorCode::DatabaseCorrupt
            | ErrorCode::ConstraintViolation
            | ErrorCode::TooBig
            | ErrorCode::TypeMismatch
    );
    is_about_rows || failure.extended_code.get() == ffi::SQLITE_IOERR_READ
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        if is_fault_of_record(&error) {
            Self::Record(error.to_string())
        } else {
            Self::Database(error.into())
        }
    }
}

impl Backend for Sqlite {
    fn identity(&mut self) -> Result<Identity> {
        self.query(query::identity).map_err(Fault::into_error)
    }

    fn name_game(&mut self, game: &str) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| change::name_game(connection, realm, game))
            .map_err(Fault::into_error)
    }

    fn renew(&mut self, renewal: &Renewal) -> Result<Vec<Option<i64>>> {
        self.write(Purpose::Renewal, |connection, realm| change::renew(connection, realm, renewal))
            .map_err(Fault::into_error)
    }

    fn change(&mut self, batch: Batch) -> Result<Vec<Answer>, Fault> {
        self.limit_log()?;
        self.write(Purpose::Round, |connection, realm| change::run(connection, realm, batch))
    }

    fn refuse(&mut self, commit: &CommitRow) -> Result<bool> {
        let refuse =
            |connection: &Connection, realm: &str| change::refuse(connection, realm, commit);
        match self.write(Purpose::Round, refuse) {
            // The audit is damaged where this id belongs, so no attempt can write the commit. SQLite
            // loses no answers, so an earlier attempt has not written it either.
            Err(Fault::Record(_)) => Ok(false),
            other => other.map_err(Fault::into_error),
        }
    }

    fn read(&mut self, keys: &[Key]) -> Result<Vec<Read>, Fault> {
        self.query(|connection, realm| {
            keys.iter().map(|key| query::read(connection, realm, key)).collect()
        })
    }

    fn search(&mut self, asker: Holder, search: &Search) -> Result<Vec<Found>, Fault> {
        self.query(|connection, realm| query::search(connection, realm, asker, search))
    }

    fn wanted(&mut self, holder: Holder) -> Result<Vec<(Key, i64)>, Fault> {
        self.query(|connection, realm| query::wanted(connection, realm, holder))
    }

    fn collect(&mut self, holder: Holder, collect: &Collect) -> Result<Collected, Fault> {
        self.query(|connection, realm| Mailboxes { connection, realm }.collect(holder, collect))
    }

    fn answer(&mut self, asker: Holder, queries: &[Query]) -> Result<Vec<QueryAnswer>, Fault> {
        self.query(|connection, realm| {
            queries.iter().map(|query| answers::answer(connection, realm, asker, query)).collect()
        })
    }

    fn enlarge_cache(&mut self) -> Result<()> {
        Ok(enlarge_cache(self.file.connection()?)?)
    }

    fn keys(&mut self, from: &Key, most: i64) -> Result<Vec<Key>> {
        self.query(|connection, realm| upkeep::keys(connection, realm, from, most))
            .map_err(Fault::into_error)
    }

    fn belongings(&mut self, keys: &[Key]) -> Result<Vec<Belongings>> {
        self.query(|connection, realm| upkeep::belongings(connection, realm, keys))
            .map_err(Fault::into_error)
    }

    fn mail(&mut self, after: &MailPlace) -> Result<Vec<(MailPlace, StoredMail)>> {
        self.query(|connection, realm| upkeep::mail(connection, realm, after))
            .map_err(Fault::into_error)
    }

    fn add_mail(&mut self, mail: &[StoredMail]) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| upkeep::add_mail(connection, realm, mail))
            .map_err(Fault::into_error)
    }

    fn empty_mailbox(&mut self, key: &Key) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| {
            upkeep::empty_mailbox(connection, realm, key)
        })
        .map_err(Fault::into_error)
    }

    fn rewrite_mail(&mut self, mail: &StoredMail) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| {
            upkeep::rewrite_mail(connection, realm, mail)
        })
        .map_err(Fault::into_error)
    }

    fn last_id(&mut self) -> Result<i64> {
        self.query(upkeep::last_id).map_err(Fault::into_error)
    }

    fn reserve_ids(&mut self, last_id: i64) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| {
            upkeep::reserve_ids(connection, realm, last_id)
        })
        .map_err(Fault::into_error)
    }

    fn leases(&mut self) -> Result<Vec<Lease>> {
        self.query(upkeep::leases).map_err(Fault::into_error)
    }

    fn audit(&mut self, after: &str) -> Result<Vec<AuditRow>> {
        self.query(|connection, realm| upkeep::audit(connection, realm, after))
            .map_err(Fault::into_error)
    }

    fn history(&mut self, query: &HistoryQuery) -> Result<Vec<AuditRow>> {
        self.query(|connection, realm| history::find(connection, realm, query))
            .map_err(Fault::into_error)
    }

    fn index_old_commits(&mut self) -> Result<u64> {
        let after = self.query(history::unindexed_after).map_err(Fault::into_error)?;
        let Some(after) = after else { return Ok(0) };
        self.write(Purpose::Round, |connection, realm| {
            history::index_page(connection, realm, &after)
        })
        .map_err(Fault::into_error)
    }

    fn add_to_audit(&mut self, rows: &[AuditRow]) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| {
            upkeep::add_to_audit(connection, realm, rows)
        })
        .map_err(Fault::into_error)
    }

    fn rewrite_audit(&mut self, rows: &[AuditRow]) -> Result<()> {
        self.write(Purpose::Round, |connection, realm| {
            upkeep::rewrite_audit(connection, realm, rows)
        })
        .map_err(Fault::into_error)
    }

    fn prune(&mut self) -> Result<Pass> {
        self.write(Purpose::Round, upkeep::prune).map_err(Fault::into_error)
    }
}
