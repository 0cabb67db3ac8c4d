//! Tasks as data, and all that a running task may use besides its own creature.

pub(crate) mod context;
mod kinds;
pub(crate) mod timers;

pub(crate) use self::kinds::*;
