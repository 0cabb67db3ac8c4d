//! Checks that the holdings agree with the instances, the queue and the pending commits.

use super::Persistence;
use super::commits::PendingCommit;
use super::holding::{Owner, Ownership};
use crate::characters::ListedCharacter;
use crate::instance::table::InstanceTable;

impl Persistence {
    /// Call this right after [`Self::advance`].
    pub fn check_invariants(&self, instances: &InstanceTable) {
        for entry in instances.awake() {
            for ListedCharacter { user, id, .. } in entry.instance.registry.list_characters() {
                let key = self.characters.get(&(entry.id(), id));
                assert!(key.is_some_and(|key| *key.user == *user), "{user:?} has no record");
            }
        }
        for (key, holding) in &self.holdings {
            let is_claiming = holding.ownership == Ownership::Claiming;
            assert_eq!(is_claiming, self.queue.is_claiming(key), "{key} and its claim disagree");
            if let Some(due) = holding.next_save {
                assert!(self.saves.contains(&(due, key.clone())), "{key} is never saved");
            }
            match &holding.owner {
                Owner::Login(it) => assert_eq!(self.logins[&(it.instance, it.handle)], *key),
                Owner::Departed(..) => {
                    assert!(holding.ownership.is_staked(), "{key} waits for nothing");
                }
                _ => {}
            }
        }
        let staked = self.holdings.values().filter(|holding| holding.ownership.is_staked());
        let parties = self.commits.values().map(PendingCommit::party_count);
        assert_eq!(staked.count(), parties.sum::<usize>(), "stakes and commits disagree");
    }
}
