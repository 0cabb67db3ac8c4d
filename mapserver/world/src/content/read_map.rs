//! Joins the content files, and reads the map and what is placed on it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use fangate_map_messages::{MAX_COORDINATE, MAX_HEIGHT, TICKS_PER_SECOND};
use glam::Vec2;
use toml::de::{DeTable, DeValue};

use super::read_creatures::{read_archetype, read_skeleton, spawner_archetype};
use super::read_skills::{read_skill, read_status};
use super::reader::{Node, Table};
use super::*;

const MAX_FACTIONS: usize = u64::BITS as usize - 1;
const MAX_DEFINITIONS: usize = 16_000;
const MAX_PLACED: usize = 1_000_000;
const MAX_PORTALS: usize = 256;
const MAX_ADDRESS_BYTES: usize = 64;

/// What definitions may refer to, each in the order of its indices.
pub(super) struct Names<'a> {
    pub factions: Vec<&'a str>,
    pub statuses: Vec<&'a str>,
    pub skills: Vec<&'a str>,
    pub skeletons: Vec<&'a str>,
    creatures: Vec<&'a str>,
    /// `None` for a creature whose kind is itself a mistake.
    kinds: Vec<Option<Kind>>,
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
            let (name, kind, allowed) = (self.creatures[index], kind.name(), allowed.join(" or "));
            node.report(format_args!("{name:?} is of kind {kind}, but {allowed} is needed here"));
        }
        index as u16 + 1
    }
}

pub(super) fn read_content(sources: &[Source]) -> Result<Content, ContentError> {
    let (mut documents, mut syntax) = (Vec::new(), Vec::new());
    for source in sources {
        match DeTable::parse(&source.text) {
            Ok(table) => documents.push((source, DeValue::Table(table.into_inner()))),
            Err(error) => {
                syntax.push(source.problem(error.span().unwrap_or(0..0), error.message().into()));
            }
        }
    }
    if !syntax.is_empty() {
        return Err(ContentError(syntax));
    }
    let problems = RefCell::default();
    let roots =
        documents.iter().map(|(source, value)| Node::root(source, value, &problems).table());
    let content = read_files(&roots.collect::<Vec<_>>());
    let mut problems = problems.take();
    if content.is_none() {
        let source = sources.last().cloned().unwrap_or(Source::new("content", ""));
        problems.push(source.problem(0..0, "no content file has a [map] table".into()));
    }
    problems.sort();
    problems.dedup();
    content.filter(|_| problems.is_empty()).ok_or(ContentError(problems))
}

fn read_files<'a>(files: &[Table<'a>]) -> Option<Content> {
    let factions = definitions(files, "factions", MAX_FACTIONS, "neutral");
    let creatures = definitions(files, "creatures", MAX_DEFINITIONS, "spawner");
    let [statuses, skills, skeletons] =
        ["statuses", "skills", "skeletons"].map(|key| definitions(files, key, MAX_DEFINITIONS, ""));
    let names = &Names {
        factions: ["neutral"].into_iter().chain(factions.keys().copied()).collect(),
        statuses: statuses.keys().copied().collect(),
        skills: skills.keys().copied().collect(),
        skeletons: skeletons.keys().copied().collect(),
        creatures: creatures.keys().copied().collect(),
        kinds: creatures.values().map(read_kind).collect(),
    };
    let skeletons: Vec<_> = skeletons.values().map(read_skeleton).collect();
    let mut archetypes = vec![spawner_archetype()];
    archetypes.extend(creatures.iter().zip(&names.kinds).map(|((name, node), kind)| {
        kind.map_or_else(Archetype::default, |kind| {
            read_archetype(name, kind, node, names, &skeletons)
        })
    }));
    let map = read_map(files, names);
    let size = map.as_ref().map_or(Vec2::splat(MAX_COORDINATE), |map| map.size);
    let placed = |key, most| files.iter().flat_map(move |file| file.list(key, most));
    Some(Content {
        factions: read_factions(&factions, names),
        statuses: statuses.iter().map(|(name, node)| read_status(name, node)).collect(),
        skills: skills.iter().map(|(name, node)| read_skill(name, node, names)).collect(),
        spawners: placed("spawners", MAX_PLACED).map(|it| read_spawner(&it, size, names)).collect(),
        objects: placed("objects", MAX_PLACED).map(|it| place(&it.table(), size, names)).collect(),
        portals: placed("portals", MAX_PORTALS).map(|it| read_portal(&it, size)).collect(),
        largest_bound: archetypes.iter().map(|it| it.bound).fold(0.0, f32::max),
        largest_reach: archetypes.iter().map(|it| it.reach).fold(0.0, f32::max),
        skeletons,
        archetypes,
        map: map?,
    })
}

/// The named definitions under `key` in all files.
fn definitions<'a>(
    files: &[Table<'a>],
    key: &'static str,
    most: usize,
    reserved: &str,
) -> BTreeMap<&'a str, Node<'a>> {
    let mut found = BTreeMap::new();
    for (name, node) in files.iter().filter_map(|file| file.get(key)).flat_map(Node::entries) {
        node.check_name(name);
        if name == reserved {
            node.report("this name is built in; choose another");
        } else if found.contains_key(name) {
            node.report("an earlier file defines this too; rename or remove one");
        } else if found.len() == most {
            node.report(format_args!("there can be at most {most} {key}"));
        } else {
            found.insert(name, node);
        }
    }
    found
}

fn read_kind(creature: &Node) -> Option<Kind> {
    let table = creature.table();
    let kind = table.need("kind").choice("kind", &Kind::NAMED);
    table.ignore_rest();
    kind
}

fn read_factions(defined: &BTreeMap<&str, Node>, names: &Names) -> Vec<Faction> {
    let defined = defined.iter().map(|(name, node)| {
        let enemies = node.table().list("enemies", MAX_FACTIONS + 1);
        let enemies = enemies.iter().fold(0, |mask, enemy| mask | 1 << names.faction(enemy));
        Faction { name: name.to_string(), enemies }
    });
    // A mine that the map places belongs to nobody, and must still go off.
    let neutral = Faction { name: "neutral".into(), enemies: !(1 << NEUTRAL) };
    [neutral].into_iter().chain(defined).collect()
}

fn read_map(files: &[Table], names: &Names) -> Option<Map> {
    let maps: Vec<_> = files.iter().filter_map(|file| file.get("map")).collect();
    maps.iter().skip(1).for_each(|extra| extra.report("an earlier file has a [map] table too"));
    let table = maps.first()?.table();
    let size = Vec2::from(table.need("size").numbers([(); 2].map(|()| 1.0..=MAX_COORDINATE)));
    Some(Map {
        name: table.need("name").name(),
        size,
        ceiling: table.number_or("ceiling", 4.0, 0.0..=MAX_HEIGHT),
        start: table.get("start").map_or(size / 2.0, |start| start.point(size)),
        start_radius: table.number_or("start_radius", 0.0, 0.0..=MAX_COORDINATE),
        player: names.creature(&table.need("player"), &[Kind::Player]),
        teams: table.list("teams", MAX_FACTIONS).iter().map(|team| names.faction(team)).collect(),
    })
}

fn place(table: &Table, size: Vec2, names: &Names) -> Placement {
    let placeable = [Kind::Npc, Kind::Vehicle, Kind::Camera, Kind::Deployable];
    Placement {
        archetype: names.creature(&table.need("creature"), &placeable),
        at: table.need("at").point(size),
        facing: table.get("facing").map_or(0.0, Node::angle),
    }
}

fn read_spawner(node: &Node, size: Vec2, names: &Names) -> Spawner {
    let table = node.table();
    Spawner {
        brood: place(&table, size, names),
        count: table.integer_or("count", 1, 1..=100_000),
        radius: table.number_or("radius", 0.0, 0.0..=MAX_COORDINATE),
        respawn: table.get("respawn").map_or(10 * TICKS_PER_SECOND, Node::ticks),
    }
}

fn read_portal(node: &Node, size: Vec2) -> Portal {
    let table = node.table();
    let to = table.need("to");
    let address = to.text().inspect(|address| {
        to.check_name(address.split_once('/').map_or(address, |(backend, _)| backend));
        if address.len() > MAX_ADDRESS_BYTES || address.contains(char::is_control) {
            to.report(format_args!(
                "an address is at most {MAX_ADDRESS_BYTES} bytes of plain text"
            ));
        }
    });
    Portal {
        at: table.need("at").point(size),
        radius: table.number_or("radius", 3.0, 0.1..=1000.0),
        to: address.unwrap_or_default().to_owned(),
        arrive: table.get("arrive").map(|point| point.point(Vec2::splat(MAX_COORDINATE))),
    }
}
