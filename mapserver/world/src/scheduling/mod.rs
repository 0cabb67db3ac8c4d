//! Which thread runs which task, and when. It knows nothing of what a task does.

pub(crate) mod executor;
pub(crate) mod table;
pub(crate) mod worker;
