//! The structures through which workers share creatures, region tasks, timers and poses. Every
//! lock of the world is here. They are generic, and know nothing of the game.

pub(crate) mod cache;
pub(crate) mod due_timers;
#[cfg(all(test, feature = "loom"))]
mod loom_tests;
pub(crate) mod queue;
pub(crate) mod region_log;
pub(crate) mod slots;

#[cfg(not(all(test, feature = "loom")))]
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

#[cfg(all(test, feature = "loom"))]
use loom::sync::{Arc, Mutex, MutexGuard, RwLock};

pub(crate) const UNPOISONED: &str = "a worker that panics stops the whole world";
