//! The keys `visible_to` and `hidden_from`, of a creature or a status.

use super::definitions::{Content, NEUTRAL};
use super::names::Lookup;
use super::read_map::MAX_FACTIONS;
use super::reader::{Node, Table};
use super::references::Names;

/// Hides a creature by faction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Concealment {
    /// True if only the listed factions see the creature, and false if all others do.
    pub listed_may_see: bool,
    /// A bit for each faction that is listed by name.
    pub factions: u64,
    /// Lists the creature's own faction, unless that attacks itself.
    pub allies: bool,
    /// Lists the factions that the creature's own attacks, and those that attack it.
    pub enemies: bool,
}

impl Concealment {
    /// A bit for each faction that is listed while the creature is of faction `own`.
    pub fn listed_factions(&self, own: u8, content: &Content) -> u64 {
        let mut listed = self.factions;
        if self.allies && content.are_friends(own, own) {
            listed |= 1 << own;
        }
        if self.enemies {
            listed |= content.factions[usize::from(own)].enemies;
            for (index, other) in content.factions.iter().enumerate() {
                listed |= (other.enemies >> own & 1) << index;
            }
        }
        listed
    }
}

pub(super) fn read_concealment(table: &Table, names: &Names) -> Option<Concealment> {
    match (table.get("visible_to"), table.get("hidden_from")) {
        (None, None) => None,
        (Some(node), None) => Some(Concealment { listed_may_see: true, ..read_list(node, names) }),
        (None, Some(node)) => Some(read_list(node, names)),
        (Some(_), Some(node)) => {
            node.report("give either `visible_to` or `hidden_from`, not both");
            None
        }
    }
}

fn read_list(node: &Node, names: &Names) -> Concealment {
    let nobody = Concealment::default();
    if node.is_list() {
        let factions = node.list(0..=MAX_FACTIONS + 1);
        let factions = factions.iter().fold(0, |mask, it| mask | 1 << listed_faction(it, names));
        return Concealment { factions, ..nobody };
    }
    match node.as_text() {
        Some("allies") => Concealment { allies: true, ..nobody },
        Some("enemies") => Concealment { enemies: true, ..nobody },
        _ => {
            node.report(r#"expected "allies", "enemies", or a list of factions such as ["red"]"#);
            nobody
        }
    }
}

fn listed_faction(node: &Node, names: &Names) -> u8 {
    if let Some(word @ ("allies" | "enemies")) = node.as_text()
        && matches!(names.factions.find(word), Lookup::Unknown)
    {
        node.report(format_args!(
            "a list takes only the names of factions; write {word:?} alone, without the brackets"
        ));
        return NEUTRAL;
    }
    names.faction(node)
}
