//! The frames that clients' queues point at. Each is here once, however many queues name it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hashbrown::HashMap;
use slab::Slab;

use crate::Moment;
use crate::ids::LinkId;
use crate::work::Run;

/// Counts pieces from the start. Queues keep only its low half, which is enough among live pieces.
pub(super) type PieceNumber = u64;

/// Names a batch while it is held.
#[derive(Debug, Clone, Copy)]
pub(in crate::worker) struct BlockId(u32);

impl BlockId {
    #[inline(always)]
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// The worker's one reference to a batch.
struct Block {
    frames: Bytes,
    /// `None` for the gateway's own frames.
    link: Option<LinkId>,
    /// When a link's batch reached the worker.
    arrived: Moment,
    /// The number of the block's live pieces, plus one while more can be added.
    holds: u32,
    /// What it adds to its source's entry in `memory_by_source`: 0 exactly until it is released.
    memory: usize,
}

struct Piece {
    block: BlockId,
    run: Run,
}

#[derive(Default)]
pub(super) struct FrameStore {
    blocks: Slab<Block>,
    pieces: VecDeque<Piece>,
    first: PieceNumber,
    /// Copies of live pieces, for sessions to keep until they are acknowledged. A session that kept
    /// the block instead would hold up its link.
    copies: BTreeMap<PieceNumber, Arc<[u8]>>,
    /// The frames of all blocks.
    bytes: usize,
    /// What waits only to be flushed, by link: the blocks whose commands have run, with their
    /// pieces. A source that has none has no entry.
    memory_by_source: HashMap<Option<LinkId>, usize>,
    /// Bytes of each link's batches that were let go since the worker last looked.
    freed: Vec<(LinkId, usize)>,
}

impl FrameStore {
    /// Holds a batch until [`Self::release`] and until its pieces are gone. `source` is its link and
    /// when it came.
    pub(super) fn hold(&mut self, frames: Bytes, source: Option<(LinkId, Moment)>) -> BlockId {
        let (link, arrived) = source.unzip();
        let arrived = arrived.unwrap_or_default();
        self.bytes += frames.len();
        BlockId(self.blocks.insert(Block { frames, link, arrived, holds: 1, memory: 0 }) as u32)
    }

    /// Ends [`Self::hold`]: the block gets no more pieces.
    pub(super) fn release(&mut self, block: BlockId) {
        let held = &mut self.blocks[block.index()];
        held.memory = held.frames.len() + held.holds as usize * size_of::<Piece>();
        *self.memory_by_source.entry(held.link).or_default() += held.memory;
        self.let_go(block);
    }

    fn let_go(&mut self, block: BlockId) {
        self.blocks[block.index()].holds -= 1;
        if self.blocks[block.index()].holds > 0 {
            return;
        }
        let Block { frames, link, memory, .. } = self.blocks.remove(block.index());
        self.bytes -= frames.len();
        if let Some(link) = link {
            self.freed.push((link, frames.len()));
        }
        let total = self.memory_by_source.get_mut(&link).expect("`release` has counted it");
        *total -= memory;
        if *total == 0 {
            self.memory_by_source.remove(&link);
        }
    }

    pub(super) fn add(&mut self, block: BlockId, run: Run) -> PieceNumber {
        self.blocks[block.index()].holds += 1;
        self.pieces.push_back(Piece { block, run });
        self.next() - 1
    }

    pub(super) fn next(&self) -> PieceNumber {
        self.first + self.pieces.len() as u64
    }

    /// The numbers of the pieces that can still be read.
    pub(super) fn pieces(&self) -> Range<PieceNumber> {
        self.first..self.next()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn pop_freed(&mut self) -> Option<(LinkId, usize)> {
        self.freed.pop()
    }

    /// Whether any link's frames are still referred to.
    pub(super) fn holds_batches(&self) -> bool {
        self.blocks.iter().any(|(_, block)| block.link.is_some())
    }

    /// The most memory that any one link has waiting to be flushed. The gateway's own frames
    /// count as one more link.
    pub(super) fn most_memory_of_one_link(&self) -> usize {
        self.memory_by_source.values().copied().max().unwrap_or(0)
    }

    /// A piece's place in `pieces`, from the low 32 bits of its number.
    #[inline(always)]
    fn offset(&self, index: u32) -> usize {
        index.wrapping_sub(self.first as u32) as usize
    }

    #[inline(always)]
    pub(super) fn get(&self, index: u32) -> (&[u8], &Run, Option<LinkId>) {
        let piece = &self.pieces[self.offset(index)];
        let block = &self.blocks[piece.block.index()];
        (&block.frames[piece.run.bytes.range()], &piece.run, block.link)
    }

    /// The one copy of a piece's frames, which may outlive the piece.
    pub(super) fn share(&mut self, index: u32) -> Arc<[u8]> {
        let number = self.first + self.offset(index) as u64;
        if let Some(copy) = self.copies.get(&number) {
            return copy.clone();
        }
        let copy: Arc<[u8]> = self.get(index).0.into();
        self.copies.insert(number, copy.clone());
        copy
    }

    /// When a piece's wait ends. `None` for the gateway's own frames.
    #[inline]
    pub(super) fn deadline(&self, index: u32) -> Option<Moment> {
        let piece = &self.pieces[self.offset(index)];
        let block = &self.blocks[piece.block.index()];
        block.link.map(|_| block.arrived + Duration::from_millis(piece.run.wait_ms.into()))
    }

    pub(super) fn forget_before(&mut self, oldest_needed: PieceNumber) {
        while self.first < oldest_needed
            && let Some(piece) = self.pieces.pop_front()
        {
            self.first += 1;
            self.let_go(piece.block);
        }
        while let Some(copy) = self.copies.first_entry().filter(|copy| *copy.key() < self.first) {
            copy.remove();
        }
    }

    /// Frees the spare memory that a burst left behind.
    pub(super) fn shrink(&mut self) {
        if self.pieces.is_empty() {
            self.pieces.shrink_to(4096);
        }
    }

    pub(super) fn check_invariants(&self) {
        let mut bytes = 0;
        let mut memory = 0;
        let mut pieces = 0;
        for (_, block) in &self.blocks {
            assert!(block.holds > 0, "a block that nothing holds is let go");
            bytes += block.frames.len();
            memory += block.memory;
            pieces += block.holds as usize - usize::from(block.memory == 0);
        }
        assert_eq!(self.bytes, bytes);
        assert_eq!(self.memory_by_source.values().sum::<usize>(), memory);
        assert_eq!(self.pieces.len(), pieces);
        assert!(self.copies.keys().all(|number| self.pieces().contains(number)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_not_added_up() {
        let mut store = FrameStore::default();
        let run = Run::whole(1000);
        for link in [1, 2, 2, 3, 4] {
            let block = store.hold(vec![0; 1000].into(), Some((link, Moment::START)));
            store.add(block, run);
            store.release(block);
        }
        assert_eq!(store.most_memory_of_one_link() / 1000, 2);
        store.forget_before(2);
        assert_eq!(store.most_memory_of_one_link() / 1000, 1);
        store.forget_before(store.next());
        assert_eq!(store.most_memory_of_one_link(), 0);
    }
}
