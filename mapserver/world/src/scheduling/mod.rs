//! Which thread runs which task, and when. What a task does is left to `handlers`.

mod run_queue;
pub(crate) mod dispatcher;
pub(crate) mod executor;
mod sampling;
pub(crate) mod shared;
pub(crate) mod table;
pub(crate) mod worker;
