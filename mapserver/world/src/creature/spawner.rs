//! A spawner keeps a number of creatures on the map. Each is replaced a while after it is gone.

use super::body::Body;
use crate::task::birth::{Birth, Parent};
use crate::task::context::Context;
use crate::task::kinds::Task;

pub(crate) struct ActiveSpawner {
    /// Its index among the content's spawners.
    index: usize,
}

impl ActiveSpawner {
    pub fn new(index: usize) -> Self {
        Self { index }
    }

    pub fn spawn_all(&self, body: &Body, cx: &mut Context) {
        for _ in 0..cx.content.spawners[self.index].count {
            self.spawn_one(body, cx);
        }
    }

    pub fn spawn_one(&self, body: &Body, cx: &mut Context) {
        let spawner = &cx.content.spawners[self.index];
        let placed = spawner.placement;
        let position = cx.content.map.scatter(placed.at, spawner.radius, &mut cx.local.random);
        cx.spawn(Birth::new(placed.archetype, position, placed.facing, Parent::Spawner(body.id)));
    }

    pub fn schedule_respawn(&self, body: &Body, cx: &mut Context) {
        cx.after(cx.content.spawners[self.index].respawn, body.id, Task::Think);
    }
}
