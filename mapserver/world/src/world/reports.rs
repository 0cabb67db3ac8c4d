//! What an operator sees of a world's instances and characters.

use std::cmp::Reverse;

use fangate_map_messages::TICKS_PER_SECOND;
use serde::Serialize;

use super::World;
use crate::instance::table::Entry;
use crate::profile::{Profile, Tally};

/// One instance, as an operator sees it.
#[derive(Serialize)]
pub struct InstanceReport {
    /// `name` or `name/instance`.
    pub address: String,
    /// Its characters.
    pub players: u32,
    /// Its other creatures.
    pub creatures: u32,
    /// How long an instance has had nobody in it.
    pub empty_s: Option<u64>,
}

/// One character, as an operator sees it.
#[derive(Serialize)]
pub struct PlayerReport {
    /// Its user.
    pub user: String,
    /// Its instance's address.
    pub address: String,
    /// `playing` or `lingering`.
    pub state: &'static str,
    /// In whole metres.
    pub position: [i32; 3],
}

#[doc(hidden)]
impl World {
    /// How long the game's code takes.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The address, the players and the recent ticks of up to `limit` instances, the costliest first.
    pub fn instance_times(&self, limit: usize) -> Vec<(&str, u32, Tally)> {
        let mut times = Vec::from_iter(self.instances.all().map(|entry| {
            (&entry.address[..], entry.instance.players(), entry.recent_time.get(self.time()))
        }));
        times.sort_by_key(|(address, _, recent)| (Reverse(recent.total), *address));
        times.truncate(limit);
        times
    }

    /// Up to `limit` instances, the fullest first.
    pub fn report_instances(&self, limit: usize) -> Vec<InstanceReport> {
        let mut entries: Vec<_> = self.instances.all().collect();
        entries.sort_by_key(|entry| (Reverse(entry.instance.players()), &entry.address));
        let seconds_since = |tick| (self.own_stats.ticks - tick) / u64::from(TICKS_PER_SECOND);
        let report = |entry: &Entry| InstanceReport {
            address: entry.address.clone(),
            players: entry.instance.players(),
            creatures: entry.instance.creatures(),
            empty_s: entry.empty_since.map(seconds_since),
        };
        entries.into_iter().take(limit).map(report).collect()
    }

    /// Up to `limit` characters by user, in all instances or in that at `address`.
    pub fn report_players(&self, address: Option<&str>, limit: usize) -> Vec<PlayerReport> {
        let mut found = Vec::new();
        for entry in self.instances.awake() {
            if address.is_none_or(|address| address == entry.address) {
                found.extend(
                    entry.instance.registry.list_characters().map(|character| (character, entry)),
                );
            }
        }
        found.sort_unstable_by_key(|(character, _)| character.user);
        let mut reports = Vec::new();
        for (character, entry) in found.into_iter().take(limit) {
            let position = entry.instance.position(character.id).unwrap_or_default();
            reports.push(PlayerReport {
                user: character.user.into(),
                address: entry.address.clone(),
                state: if character.has_client { "playing" } else { "lingering" },
                position: position.round().as_ivec3().to_array(),
            });
        }
        reports
    }
}
