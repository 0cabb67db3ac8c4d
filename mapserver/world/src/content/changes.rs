//! How two versions of a map's content differ, and which of the differences a running world can take.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::definitions::Content;

/// A longer value is cut in a report.
const MAX_SHOWN_CHARS: usize = 60;

/// One line for each difference, such as `creatures.wolf.health: 200 -> 250`.
#[derive(Default)]
pub(crate) struct Changes {
    pub reloadable: Vec<String>,
    pub refused: Vec<String>,
}

/// One step of the path to a value, such as `creatures` or `[3]`.
#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl Content {
    /// Compares the files' values, so comments, order and the choice of file make no difference.
    pub(crate) fn changes_to(&self, new: &Self) -> Changes {
        let mut changes = Changes::default();
        if self.texts != new.texts {
            match [self, new].map(|it| join(&it.texts)) {
                [Ok(old), Ok(new)] => changes.compare(&mut Vec::new(), Some(&old), Some(&new)),
                // Only a number that is too large for TOML gets past the reader and fails here.
                [Err(error), _] | [_, Err(error)] => {
                    changes
                        .refused
                        .push(format!("the files cannot be compared: {}", error.message()));
                }
            }
        }
        if changes.refused.is_empty() && !self.has_terrain_of(new) {
            changes.refused.push("terrain.file: the baked file has changed".into());
        }
        changes
    }

    fn has_terrain_of(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|it| it.map.terrain.as_ref().map(|it| (it.geometry(), it.walker())));
        own == others
    }
}

/// Joins files as the reader does: their lists follow each other, and their tables are merged.
fn join(texts: &[String]) -> Result<Value, toml::de::Error> {
    let mut joined = Table::new();
    for text in texts {
        merge(&mut joined, text.parse()?);
    }
    Ok(Value::Table(joined))
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(earlier)), Value::Table(later)) => merge(earlier, later),
            (Some(Value::Array(earlier)), Value::Array(later)) => earlier.extend(later),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

fn is_list_of_tables(value: &Value) -> bool {
    value.as_array().is_some_and(|list| list.iter().all(Value::is_table))
}

impl Changes {
    fn compare<'a>(
        &mut self,
        path: &mut Vec<Step<'a>>,
        old: Option<&'a Value>,
        new: Option<&'a Value>,
    ) {
        if old == new {
            return;
        }
        let sides = || old.into_iter().chain(new);
        // A section that one side lacks, such as `statuses`, is reported by the names in it.
        let may_descend = sides().count() == 2 || path.len() == 1;
        let steps: Vec<_> = if may_descend && sides().all(Value::is_table) {
            let keys = sides().filter_map(Value::as_table).flat_map(Table::keys);
            BTreeSet::from_iter(keys).into_iter().map(|key| Step::Key(key)).collect()
        } else if may_descend && sides().all(is_list_of_tables) {
            let length = sides().filter_map(Value::as_array).map(Vec::len).max();
            (0..length.unwrap_or(0)).map(Step::Index).collect()
        } else {
            self.note(path, old, new);
            return;
        };
        for step in steps {
            let child = |value: Option<&'a Value>| match step {
                Step::Key(key) => value?.get(key),
                Step::Index(index) => value?.get(index),
            };
            path.push(step);
            self.compare(path, child(old), child(new));
            path.pop();
        }
    }

    fn note(&mut self, path: &[Step], old: Option<&Value>, new: Option<&Value>) {
        let mut line = String::new();
        for step in path {
            match step {
                Step::Key(key) if line.is_empty() => line += key,
                Step::Key(key) => line += &format!(".{}", key.escape_debug()),
                Step::Index(index) => line += &format!("[{index}]"),
            }
        }
        line += &match (old, new) {
            (Some(old), Some(new)) => format!(": {} -> {}", show(old), show(new)),
            (None, Some(Value::Table(_))) => ": added".into(),
            (None, Some(new)) => format!(": set to {}", show(new)),
            (_, None) => ": removed".into(),
        };
        let list =
            if can_reload(path, old, new) { &mut self.reloadable } else { &mut self.refused };
        list.push(line);
    }
}

fn show(value: &Value) -> String {
    let text = value.to_string().replace(char::is_control, " ");
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// Whether a running world can take this change. A refused change would move an index that
/// creatures and clients hold, or concerns something that is built into the existing creatures and
/// ground.
fn can_reload(path: &[Step], old: Option<&Value>, new: Option<&Value>) -> bool {
    use Step::Key;
    let is_zero = |value: Option<&Value>| value.and_then(Value::as_integer) == Some(0);
    match *path {
        [Key("creatures" | "statuses"), _, Key("visible_to" | "hidden_from"), ..]
        | [
            Key("creatures"),
            _,
            Key("kind" | "faction" | "parts" | "skeleton" | "survives_deploys"),
            ..,
        ] => false,
        // A creature without health cannot be hit, and one that has lost all of it is dead.
        [Key("creatures"), _, Key("health")] => is_zero(old) == is_zero(new),
        [Key("game"), ..]
        | [Key("creatures" | "skills" | "statuses"), _, _, ..]
        | [Key("spawners"), _, Key("count" | "radius" | "respawn")]
        | [Key("portals"), _, Key("to" | "arrive" | "radius")]
        | [Key("map"), Key("display_name")] => true,
        _ => false,
    }
}
