//! A studio's own tables, under `game`, read through serde and reported like the rest.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::definitions::Content;
use super::reader::{Node, Table};

/// The `[game.TABLE.NAME]` entries of all content files. See
/// [`Rules::read_content`](crate::Rules::read_content).
///
/// A table that the rules do not read is a mistake, like any unknown key.
pub struct GameKeys<'a> {
    files: Vec<Table<'a>>,
    /// Where a mistake goes that belongs to no entry.
    last_file: Node<'a>,
    content: &'a Content,
    entries: BTreeMap<&'static str, BTreeMap<&'a str, Node<'a>>>,
    kept: Vec<Arc<dyn Any + Send + Sync>>,
}

impl<'a> GameKeys<'a> {
    /// Lets `read` see the `game` tables of `files`, and returns what it kept.
    pub(super) fn read(
        files: &[Table<'a>],
        content: &'a Content,
        read: impl FnOnce(&mut GameKeys),
    ) -> Vec<Arc<dyn Any + Send + Sync>> {
        let mut keys = Self {
            files: files.iter().filter_map(|file| file.get("game")).map(Node::table).collect(),
            last_file: files.last().expect("content has a file").node.clone(),
            content,
            entries: BTreeMap::new(),
            kept: Vec::new(),
        };
        read(&mut keys);
        keys.kept
    }

    /// Returns every entry of `game.TABLE`, by name. An entry that does not parse as `T` is
    /// reported and left out. Mark `T` with `#[serde(deny_unknown_fields)]`, so that a misspelt key
    /// is reported too.
    pub fn table<T: DeserializeOwned>(&mut self, table: &'static str) -> BTreeMap<String, T> {
        let mut nodes = BTreeMap::new();
        let tables = self.files.iter().filter_map(|file| file.get(table));
        for (name, node) in tables.flat_map(Node::entries) {
            if nodes.contains_key(name) {
                node.report("an earlier file defines this too; rename or remove one");
            } else {
                nodes.insert(name, node);
            }
        }
        let typed = |(name, node): (&&str, &Node)| Some((name.to_string(), node.deserialize()?));
        let values = nodes.iter().filter_map(typed).collect();
        self.entries.insert(table, nodes);
        values
    }

    pub(super) fn ignore_all(&mut self) {
        for file in self.files.drain(..) {
            file.ignore_rest();
        }
    }

    /// Reports a mistake in an entry that [`table`](Self::table) has read, at its file and line.
    pub fn report(&mut self, table: &str, name: &str, cause: impl Display) {
        match self.entries.get(table).and_then(|entries| entries.get(name)) {
            Some(node) => node.report(cause),
            None => self.last_file.report(format_args!("game.{table}.{name}: {cause}")),
        }
    }

    /// Whether the content defines this creature.
    pub fn has_creature(&self, name: &str) -> bool {
        self.content.archetype_named(name).is_some()
    }

    /// Whether the content defines this skill.
    pub fn has_skill(&self, name: &str) -> bool {
        self.content.skill_named(name).is_some()
    }

    /// Whether the content defines this status.
    pub fn has_status(&self, name: &str) -> bool {
        self.content.status_named(name).is_some()
    }

    /// Whether the map has this door.
    pub fn has_door(&self, name: &str) -> bool {
        self.content.map.door_named(name).is_some()
    }

    /// Keeps a value with the content, where [`Actor::game`](crate::Actor::game) finds it by its
    /// type.
    pub fn keep(&mut self, value: impl Any + Send + Sync) {
        self.kept.push(Arc::new(value));
    }
}

impl Content {
    pub(crate) fn game<T: 'static>(&self) -> Option<&T> {
        self.game.iter().rev().find_map(|kept| kept.downcast_ref())
    }
}
