//! The structures through which workers share creatures, region tasks and work ahead.

pub(crate) mod ahead;
#[cfg(all(test, feature = "loom"))]
mod loom_tests;
pub(crate) mod queue;
pub(crate) mod region_log;

#[cfg(not(all(test, feature = "loom")))]
use std::sync::{Arc, Mutex, RwLock};

#[cfg(all(test, feature = "loom"))]
use loom::sync::{Arc, Mutex, RwLock};

pub(crate) const UNPOISONED: &str = "a worker that panics stops the whole world";
