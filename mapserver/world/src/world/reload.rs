//! New content for a running world. All that takes time is done by a [`Reloader`], on any thread, so that
//! the world has only to put the result in place between two ticks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::World;
use crate::content::Content;
use crate::instance::table::Entry;
use crate::rules::erased::AnyRules;
use crate::rules::hooks::Rules;
use crate::scheduling::shared::Shared;
use crate::task::context::{Blueprint, Environment};

/// Further changes of one map are only counted.
const MAX_LINES: usize = 100;

/// Why content was not reloaded. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a change of these takes a deploy (`fangate ctl upgrade`):\n  {}", refused.join("\n  "))]
#[non_exhaustive]
pub struct ReloadError {
    /// Each change that a running world cannot take, such as `town: creatures.bear: added`.
    pub refused: Vec<String>,
}

/// Checks new content against that which a world runs.
pub struct Reloader {
    rules: AnyRules,
    /// The name and the blueprint of each map, by its index.
    maps: Vec<(String, Blueprint)>,
}

/// Content that has been found fit for the world that made its [`Reloader`].
#[derive(Default)]
pub struct PreparedReload {
    /// The maps that have changed, each with its index.
    blueprints: Vec<(usize, Blueprint)>,
    changes: Vec<String>,
}

impl Reloader {
    /// The world's rules, which read their own tables of the new content.
    pub fn rules(&self) -> &(impl Rules + ?Sized) {
        &*self.rules
    }

    /// Takes the new content of some maps, each with the map's index.
    pub fn prepare(
        &self,
        contents: impl IntoIterator<Item = (usize, Content)>,
    ) -> Result<PreparedReload, ReloadError> {
        let mut prepared = PreparedReload::default();
        let mut refused = Vec::new();
        for (index, content) in contents {
            let (name, running) = &self.maps[index];
            let mut changes = running.content.changes_to(&content);
            let (population, most) = (content.population(), running.settings.max_creatures);
            if population > most as usize {
                let line =
                    format!("spawners: {population} creatures, over `max_creatures` of {most}");
                changes.refused.push(line);
            }
            if changes.refused.is_empty() && !changes.reloadable.is_empty() {
                prepared.blueprints.push((index, running.revised(content)));
            }
            prepared.changes.extend(lines_of_map(name, &changes.reloadable));
            refused.extend(lines_of_map(name, &changes.refused));
        }
        if refused.is_empty() { Ok(prepared) } else { Err(ReloadError { refused }) }
    }
}

fn lines_of_map(map: &str, lines: &[String]) -> Vec<String> {
    let mut shown = Vec::from_iter(lines.iter().take(MAX_LINES).map(|it| format!("{map}: {it}")));
    if lines.len() > MAX_LINES {
        shown.push(format!("{map}: and {} more", lines.len() - MAX_LINES));
    }
    shown
}

#[doc(hidden)]
impl World {
    /// The first step of a reload. No content is copied.
    pub fn reloader(&self) -> Reloader {
        let maps = self.maps.iter().map(|map| (map.name.clone(), map.blueprint.clone()));
        Reloader { rules: self.plan.rules.clone(), maps: maps.collect() }
    }

    /// Each portal that leads to none of this world's maps, as `town -> crypt`.
    pub fn portals_out(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for map in &self.maps {
            for portal in &map.blueprint.content.portals {
                let target = portal.to.split_once('/').map_or(&*portal.to, |(name, _)| name);
                if self.maps.iter().all(|map| map.name != target) {
                    lines.insert(format!("{} -> {target}", map.name));
                }
            }
        }
        lines
    }

    /// Puts the content in force from the next tick on, in every instance, and says what has changed.
    pub fn reload(&mut self, prepared: PreparedReload) -> Vec<String> {
        for (index, blueprint) in prepared.blueprints {
            let empty = Environment::new(&blueprint, Default::default(), "");
            let stand_in = Shared::new(empty, self.plan.rules.clone(), 1, self.plan.stopwatch);
            let stand_in = Arc::new(stand_in);
            let of_map = self.instances.all().filter(|entry| entry.map == index);
            for id in Vec::from_iter(of_map.map(Entry::id)) {
                let instance = self.instances.instance(id).expect("it was just listed");
                instance.reload(&blueprint, &stand_in);
            }
            self.maps[index].blueprint = blueprint;
        }
        prepared.changes
    }
}
