//! What each task does to its creature.

mod combat;
mod undelivered;

pub(crate) use self::undelivered::return_to_sender;
