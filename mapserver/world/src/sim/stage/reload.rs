//! The call with which a test reloads content.

use super::{Kind, Stage};
use crate::content::Content;
use crate::world::reload::ReloadError;

impl Stage {
    /// Does what `fangate ctl reload` does to each process that runs one of these maps, and returns
    /// a line for each change. A later [`deploy`](Self::deploy) or [`restart`](Self::restart) has
    /// the new content too.
    ///
    /// # Errors
    /// If any change takes a deploy. Nothing has changed then.
    pub fn reload(&mut self, contents: Vec<Content>) -> Result<Vec<String>, ReloadError> {
        let content_of = |map: &str| contents.iter().find(|it| it.name() == map).cloned();
        let mut reloads = Vec::new();
        for world in self.worlds() {
            let maps = world.names().enumerate();
            let new = maps.filter_map(|(index, map)| Some((index, content_of(map)?)));
            reloads.push((world.reloader().prepare(new)?, world));
        }
        let changes = reloads.into_iter().flat_map(|(new, world)| world.reload(new)).collect();
        if let Kind::Realm(realm) = &mut self.kind {
            for program in realm.programs.values_mut() {
                for content in [&mut program.first.content].into_iter().chain(&mut program.further)
                {
                    if let Some(new) = content_of(content.name()) {
                        *content = new;
                    }
                }
            }
        }
        Ok(changes)
    }
}
