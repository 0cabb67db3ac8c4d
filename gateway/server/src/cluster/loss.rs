//! Notices that the bucket of users has lost its records. Such a bucket goes on taking writes, so
//! no error shows the loss.
//!
//! | The bucket | Shows as |
//! |---|---|
//! | was deleted and made anew | another `created` |
//! | came back empty with its only server | a sequence that has fallen |
//! | the same, but others have since written past that sequence; or it was purged | a record of this gateway's that is gone before its time |

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use async_nats::jetstream::kv::Store;
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use fangate_cluster::internal::ANNOUNCE_PERIOD;
use tokio::time::sleep;

use super::Failure;

/// A write that NATS has confirmed.
#[derive(Clone)]
struct Written {
    key: String,
    sequence: u64,
    at: Instant,
}

pub(super) struct LossDetector<'a> {
    users: &'a Store,
    /// No record expires sooner than this after its write.
    least_lifetime: Duration,
    /// The write that the next probe looks for.
    sentinel: RefCell<Option<Written>>,
    /// The latest write, which becomes the sentinel after the next probe.
    latest: RefCell<Option<Written>>,
}

impl<'a> LossDetector<'a> {
    /// `refresh` is at most a third of a record's life.
    pub(super) fn new(users: &'a Store, refresh: Duration) -> Self {
        Self { users, least_lifetime: refresh * 2, sentinel: None.into(), latest: None.into() }
    }

    pub(super) fn note_write(&self, key: String, sequence: u64) {
        let written = Written { key, sequence, at: Instant::now() };
        self.sentinel.borrow_mut().get_or_insert_with(|| written.clone());
        self.latest.replace(Some(written));
    }

    /// Returns once records are lost, or NATS does not answer.
    pub(super) async fn watch(&self) -> Result<Infallible, Failure> {
        let opened = self.users.stream.cached_info();
        let mut last_sequence = opened.state.last_sequence;
        loop {
            // Only a write from before the probe may take over as sentinel: a later one could have
            // gone to a bucket that was emptied after the probe.
            let next_sentinel = self.latest.take();
            let info = self.users.stream.get_info().await?;
            if info.created != opened.created
                || info.state.last_sequence < last_sequence
                || self.is_sentinel_gone().await?
            {
                return Err("the bucket of users was lost".into());
            }
            last_sequence = info.state.last_sequence;
            if next_sentinel.is_some() {
                self.sentinel.replace(next_sentinel);
            }
            sleep(ANNOUNCE_PERIOD).await;
        }
    }

    async fn is_sentinel_gone(&self) -> Result<bool, Failure> {
        self.sentinel.borrow_mut().take_if(|sentinel| sentinel.at.elapsed() >= self.least_lifetime);
        let Some(sentinel) = self.sentinel.borrow().clone() else { return Ok(false) };
        // The bucket's leader answers this, whereas a key may be read from a replica that lags.
        let subject = format!("{}{}", self.users.prefix, sentinel.key);
        match self.users.stream.get_last_raw_message_by_subject(&subject).await {
            Ok(record) => Ok(record.sequence < sentinel.sequence),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(true),
            Err(error) => Err(error.into()),
        }
    }
}
