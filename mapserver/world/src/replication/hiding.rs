//! The observers of a hidden creature that may not see it.
//!
//! A scope learns from the replica whom it may see, so it is up to a pass behind. The creature does not
//! wait for that. It despawns itself for such a client, and from then on answers that scope's tasks in
//! silence. So a scope never has to be told, and can go on trusting its own list of ghosts.

use std::collections::BTreeMap;

use fangate_backend::Handle;

use super::observers::{ObserverTask, Observers};
use crate::space::traffic::Rate;

/// The clients whose scopes count the creature as a ghost, but which do not have it. Each has the rate
/// that its scope has asked for.
#[derive(Default)]
pub(crate) struct Withheld(BTreeMap<Handle, Rate>);

impl ObserverTask {
    /// The client for which this task spawns the creature, with its rate.
    #[inline]
    pub fn spawns_for(&self) -> Option<(Handle, Rate)> {
        match *self {
            Self::Observe(observer) => Some((observer, Rate::Full)),
            Self::SetRate { observer, from: None, to } => Some((observer, to)),
            _ => None,
        }
    }
}

impl Withheld {
    /// Records a task for a client that may not see the creature. Returns true for such a task,
    /// which must not be run.
    pub fn absorbs(&mut self, task: &ObserverTask, may_see: impl Fn(Handle) -> bool) -> bool {
        if let Some((observer, rate)) = task.spawns_for().filter(|(it, _)| !may_see(*it)) {
            self.0.insert(observer, rate);
            return true;
        }
        match task {
            ObserverTask::SetRate { observer, to, .. } => {
                self.0.get_mut(observer).map(|rate| *rate = *to).is_some()
            }
            ObserverTask::Refresh(observer) => self.0.contains_key(observer),
            ObserverTask::Forget(observer)
            | ObserverTask::Despawn { observer, .. }
            | ObserverTask::Demote(observer) => self.0.remove(observer).is_some(),
            ObserverTask::Observe(_) | ObserverTask::Release | ObserverTask::Sync => false,
        }
    }

    /// Decides anew for every client, and returns the spawns and despawns that must now be run.
    pub fn review(
        &mut self,
        observers: &Observers,
        may_see: impl Fn(Handle) -> bool,
    ) -> Vec<ObserverTask> {
        let admitted = self.0.extract_if(.., |observer, _| may_see(*observer));
        let mut tasks: Vec<_> = admitted
            .map(|(observer, to)| ObserverTask::SetRate { observer, from: None, to })
            .collect();
        for (rate, channel) in observers.channels() {
            for observer in channel.members().filter(|observer| !may_see(*observer)) {
                self.0.insert(observer, rate);
                tasks.push(ObserverTask::Despawn { observer, rate });
            }
        }
        tasks
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, Rate)> {
        self.0.iter().map(|(observer, rate)| (*observer, *rate))
    }
}
