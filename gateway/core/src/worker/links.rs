//! The links, as one worker sees them.

pub(super) mod link;
