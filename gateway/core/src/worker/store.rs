//! The frames that clients' queues point at. Each is here once, however many queues name it.

use std::collections::VecDeque;

use bytes::Bytes;
use slab::Slab;

use crate::mail::LinkId;
use crate::work::Run;

/// Counts pieces from the start. Queues keep only its low half, which is enough among live pieces.
pub(super) type PieceNumber = u64;

/// The worker's one reference to a batch.
struct Block {
    frames: Bytes,
    /// `None` for the gateway's own frames.
    link: Option<LinkId>,
    /// Its live pieces, plus one while more can be added.
    holds: u32,
}

struct Piece {
    block: u32,
    run: Run,
}

#[derive(Default)]
pub(super) struct Store {
    blocks: Slab<Block>,
    pieces: VecDeque<Piece>,
    first: PieceNumber,
    pub(super) bytes: usize,
    /// Bytes of each link's batches that were let go since the worker last looked.
    pub(super) freed: Vec<(LinkId, usize)>,
}

impl Store {
    /// Holds a batch until [`Self::release`] and until its pieces are gone.
    pub(super) fn hold(&mut self, frames: Bytes, link: Option<LinkId>) -> u32 {
        self.bytes += frames.len();
        self.blocks.insert(Block { frames, link, holds: 1 }) as u32
    }

    pub(super) fn release(&mut self, block: u32) {
        self.blocks[block as usize].holds -= 1;
        if self.blocks[block as usize].holds == 0 {
            let Block { frames, link, .. } = self.blocks.remove(block as usize);
            self.bytes -= frames.len();
            self.freed.extend(link.map(|link| (link, frames.len())));
        }
    }

    pub(super) fn add(&mut self, block: u32, run: Run) -> PieceNumber {
        self.blocks[block as usize].holds += 1;
        self.pieces.push_back(Piece { block, run });
        self.next() - 1
    }

    pub(super) fn next(&self) -> PieceNumber {
        self.first + self.pieces.len() as u64
    }

    /// Whether any link's frames are still referred to.
    pub(super) fn holds_batches(&self) -> bool {
        self.blocks.iter().any(|(_, block)| block.link.is_some())
    }

    /// What the batches and the pieces take.
    pub(super) fn memory(&self) -> usize {
        self.bytes + self.pieces.len() * size_of::<Piece>()
    }

    #[inline]
    pub(super) fn get(&self, index: u32) -> (&[u8], &Run, Option<LinkId>) {
        let piece = &self.pieces[index.wrapping_sub(self.first as u32) as usize];
        let block = &self.blocks[piece.block as usize];
        (&block.frames[piece.run.bytes.range()], &piece.run, block.link)
    }

    pub(super) fn forget_before(&mut self, oldest_needed: PieceNumber) {
        while self.first < oldest_needed
            && let Some(piece) = self.pieces.pop_front()
        {
            self.first += 1;
            self.release(piece.block);
        }
    }

    /// Gives back what a burst left behind.
    pub(super) fn shrink(&mut self) {
        if self.pieces.is_empty() {
            self.pieces.shrink_to(4096);
        }
    }
}
