//! Resolves the names by which one definition refers to another.

use super::definitions::{Kind, NEUTRAL, SPAWNER};
use super::names::NameList;
use super::reader::Node;

/// What definitions may refer to, each in the order of its indices.
pub(super) struct Names<'a> {
    pub factions: NameList<'a>,
    pub statuses: NameList<'a>,
    pub skills: NameList<'a>,
    pub skeletons: NameList<'a>,
    pub creatures: NameList<'a>,
    /// `None` for a creature whose kind is itself a mistake.
    pub kinds: Vec<Option<Kind>>,
}

impl Names<'_> {
    pub fn faction(&self, node: &Node) -> u8 {
        node.find("faction", &self.factions).map_or(NEUTRAL, |index| index as u8)
    }

    /// The creature that `node` names, which must be of an `allowed` kind.
    pub fn creature(&self, node: &Node, allowed: &[Kind]) -> u16 {
        let Some(index) = node.find("creature", &self.creatures) else { return SPAWNER };
        if let Some(kind) = self.kinds[index].filter(|kind| !allowed.contains(kind)) {
            let allowed: Vec<_> = allowed.iter().map(|kind| kind.name()).collect();
            let allowed = allowed.join(" or ");
            let name = self.creatures.name(index);
            let kind = kind.name();
            node.report(format_args!("{name:?} is of kind {kind}, but {allowed} is needed here"));
        }
        index as u16 + 1
    }
}
