//! The last values that this backend has kept, which it gives to each gateway that links later.

use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use fangate_wire::Moment;
use fangate_wire::last_values::{Change, LastValues};
use fangate_wire::link::{FromBackend, ValueChange};

use crate::limits::{Limits, Rejections, for_each_command};
use crate::{Batch, Rejection};

/// Each change removes up to this many expired values. It is more than one, so that expired values
/// are removed faster than new ones are added.
const EXPIRIES_PER_CHANGE: usize = 4;

/// What a flush has decided about a batch's changes to last values. A batch cannot stamp them
/// itself, since batches may be flushed in another order than they were written in.
#[derive(Debug, Default)]
pub(crate) struct Stamps {
    writer: u64,
    /// One for each change, in order. `None` if the change was rejected.
    stamps: Vec<Option<u64>>,
}

impl Stamps {
    /// Returns a function to call with each of one link's commands, in order. The function stamps
    /// changes to last values, drops the rejected ones, and passes other commands through.
    pub(crate) fn stamper(&self) -> impl for<'a> FnMut(FromBackend<'a>) -> Option<FromBackend<'a>> {
        let writer = self.writer;
        let mut stamps = self.stamps.iter();
        move |command| {
            let FromBackend::ChangeValue(change) = command else { return Some(command) };
            let stamp = (*stamps.next().expect("each link has every change of its batch"))?;
            Some(FromBackend::ChangeValue(ValueChange { writer, stamp, ..change }))
        }
    }
}

#[derive(Debug)]
pub(crate) struct KeptValues {
    values: LastValues,
    writer: u64,
    last_stamp: u64,
    started: Instant,
}

impl Default for KeptValues {
    fn default() -> Self {
        Self {
            values: LastValues::default(),
            // The id comes from `RandomState`, because the game may have seeded the thread's random
            // generator, and two processes would then draw the same id.
            writer: std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()).max(1),
            last_stamp: 0,
            started: Instant::now(),
        }
    }
}

impl KeptValues {
    /// Stamps and remembers the changes in a batch that is being flushed.
    pub(crate) fn record(&mut self, batch: &Batch, rejections: &mut Rejections) -> Stamps {
        let mut stamps = Vec::new();
        if let Some(frames) = batch.value_changes() {
            for_each_command(frames, |command| {
                if let FromBackend::ChangeValue(change) = command {
                    stamps.push(self.apply(change).map_err(|error| rejections.add(error)).ok());
                }
            });
        }
        Stamps { writer: self.writer, stamps }
    }

    /// Appends every value to `out`, for a gateway that has just been linked.
    pub(crate) fn replay(&self, limits: Limits, out: &mut Vec<u8>) {
        let now = self.now();
        let mut rejections = Rejections::default();
        for change in self.values.entries_after(0).filter_map(|(_, entry)| entry.replay(now)) {
            if let Err(rejection) = limits.append(FromBackend::ChangeValue(change), out) {
                rejections.add(rejection);
            }
        }
        if let Err(error) = rejections.into_result() {
            tracing::warn!("a gateway that has been linked lacks last values: {error}");
        }
    }

    /// Stamps and stores a change, and returns its stamp.
    fn apply(&mut self, change: ValueChange<'_>) -> Result<u64, Rejection> {
        let wall_time = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.last_stamp = wall_time.max(self.last_stamp + 1);
        let change = ValueChange { writer: self.writer, stamp: self.last_stamp, ..change };
        let change = Change::new(change).map_err(Rejection::NotKept)?;
        let now = self.now();
        self.values.remove_expired(now, EXPIRIES_PER_CHANGE);
        self.values.apply(now, Arc::new(change)).map_err(Rejection::NotKept)?;
        Ok(self.last_stamp)
    }

    fn now(&self) -> Moment {
        Moment::START + self.started.elapsed()
    }
}
