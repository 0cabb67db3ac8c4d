//! The slots that creature ids point at. The table grows in chunks that never move, so workers
//! read it without a lock.

use std::collections::VecDeque;
use std::sync::OnceLock;

use fangate_map_messages::TICKS_PER_SECOND;

use crate::CreatureId;
use crate::creature::Creature;
use crate::id::MAX_SLOTS;
use crate::space::pose::Pose;
use crate::sync::ahead::Cache;
use crate::sync::queue::TaskQueue;
use crate::task::Task;

const CHUNK_SLOTS: usize = 1024;
/// A slot rests this long, so that what clients hear of two occupants is far apart.
const REST_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;

pub(crate) type Occupant = Option<Box<Creature>>;
pub(crate) type Addressed = (CreatureId, Task);

/// Neighbouring slots belong to different workers, so each has a cache line of its own.
#[repr(align(64))]
struct Slot(TaskQueue<Occupant, Addressed>);

impl Default for Slot {
    fn default() -> Self {
        Self(TaskQueue::new(None))
    }
}

type Chunks<T> = Box<[OnceLock<Box<[T; CHUNK_SLOTS]>>]>;

pub(crate) struct CreatureTable {
    slots: Chunks<Slot>,
    poses: Chunks<OnceLock<Box<Cache<Pose>>>>,
}

impl CreatureTable {
    pub fn new() -> Self {
        fn chunks<T>() -> Chunks<T> {
            (0..MAX_SLOTS / CHUNK_SLOTS).map(|_| OnceLock::new()).collect()
        }
        Self { slots: chunks(), poses: chunks() }
    }

    #[inline]
    pub fn queue(&self, id: CreatureId) -> &TaskQueue<Occupant, Addressed> {
        &find(&self.slots, id).0
    }

    pub fn pose(&self, id: CreatureId) -> &Cache<Pose> {
        find(&self.poses, id).get_or_init(Box::default)
    }
}

#[inline]
fn find<T: Default>(chunks: &Chunks<T>, id: CreatureId) -> &T {
    let chunk = chunks[id.index() / CHUNK_SLOTS]
        .get_or_init(|| Box::new(std::array::from_fn(|_| T::default())));
    &chunk[id.index() % CHUNK_SLOTS]
}

/// Hands out ids, between ticks.
#[derive(Default)]
pub(crate) struct IdAllocator {
    highest_index: usize,
    resting: VecDeque<(u64, CreatureId)>,
}

impl IdAllocator {
    pub fn take(&mut self, tick: u64) -> Option<CreatureId> {
        if let Some((_, id)) = self.resting.pop_front_if(|(until, _)| *until <= tick) {
            return Some(id.successor());
        }
        (self.highest_index + 1 < MAX_SLOTS).then(|| {
            self.highest_index += 1;
            CreatureId::first(self.highest_index)
        })
    }

    pub fn give_back(&mut self, tick: u64, id: CreatureId) {
        self.resting.push_back((tick + REST_TICKS, id));
    }
}
