//! What all workers of a world share.

use std::time::Duration;

use super::table::CreatureTable;
use crate::rules::erased::AnyRules;
use crate::space::replica::RegionTask;
use crate::sync::due_timers::DueTimers;
use crate::sync::region_log::RegionLog;
use crate::task::context::Environment;
use crate::task::kinds::Addressed;

/// Every worker catches up in every tick, so the log never holds more than one entry.
const REGION_LOG_ENTRIES: usize = 4;

pub(crate) struct Shared {
    /// The part that tasks can see.
    pub env: Environment,
    pub rules: AnyRules,
    pub table: CreatureTable,
    /// The timers of this tick, by [class](crate::task::kinds::TimerClass).
    pub scoping_timers: DueTimers<Addressed>,
    pub roaming_timers: DueTimers<Addressed>,
    pub due_timers: DueTimers<Addressed>,
    pub region_log: RegionLog<Vec<RegionTask>>,
    /// The clock for [`Stats`](crate::Stats). Nothing in the world depends on it.
    pub stopwatch: fn() -> Duration,
}

impl Shared {
    pub fn new(
        env: Environment,
        rules: AnyRules,
        workers: usize,
        stopwatch: fn() -> Duration,
    ) -> Self {
        Self {
            env,
            rules,
            table: CreatureTable::default(),
            scoping_timers: DueTimers::new(workers),
            roaming_timers: DueTimers::new(workers),
            due_timers: DueTimers::new(workers),
            region_log: RegionLog::new(workers, REGION_LOG_ENTRIES),
            stopwatch,
        }
    }
}
