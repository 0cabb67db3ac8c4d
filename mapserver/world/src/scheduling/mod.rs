//! Which thread runs which task, and when. What a task does is left to `handlers`.

pub(crate) mod dispatcher;
pub(crate) mod executor;
mod run_queue;
mod sampling;
pub(crate) mod shared;
pub(crate) mod table;
pub(crate) mod worker;
