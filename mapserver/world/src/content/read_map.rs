//! Joins the content files, and reads the map and what is placed on it.

use std::collections::BTreeMap;

use fangate_map_messages::{MAX_COORDINATE, MAX_HEIGHT, TICKS_PER_SECOND};
use glam::Vec2;
use toml::de::{DeTable, DeValue};

use super::definitions::{
    Archetype, Content, Faction, Kind, Map, NEUTRAL, Placement, Portal, Spawner,
};
use super::game_keys::GameKeys;
use super::names::NameList;
use super::problems::{ContentError, Mistakes, line_at, lookalike_in};
use super::read_creatures::{read_archetype, read_skeleton, spawner_archetype};
use super::read_skills::{read_skill, read_status};
use super::read_terrain::{attach_terrain, read_place, read_terrain};
use super::reader::{Node, Table};
use super::references::Names;
use super::source::Source;

pub(super) const MAX_FACTIONS: usize = u64::BITS as usize - 1;
const MAX_DEFINITIONS: usize = 16_000;
const MAX_PLACED: usize = 1_000_000;
const MAX_CLASSES: usize = 256;
const MAX_PORTALS: usize = 256;
pub(crate) const MAX_ADDRESS_BYTES: usize = 64;

impl Content {
    /// Reads content that is spread over several files, and reports every mistake in them.
    pub fn parse(sources: &[Source]) -> Result<Self, ContentError> {
        read_content(sources, |_| {})
    }

    /// Like [`Self::parse`], but skips the `game` tables. This serves tools that lack the rules,
    /// and so cannot judge those tables.
    #[doc(hidden)]
    pub fn parse_ignoring_game(sources: &[Source]) -> Result<Self, ContentError> {
        read_content(sources, |keys| keys.ignore_all())
    }

    pub(crate) fn parse_with(
        sources: &[Source],
        read_game: impl FnOnce(&mut GameKeys),
    ) -> Result<Self, ContentError> {
        read_content(sources, read_game)
    }
}

fn read_content(
    sources: &[Source],
    read_game: impl FnOnce(&mut GameKeys),
) -> Result<Content, ContentError> {
    if sources.is_empty() {
        return read_content(&[Source::new("content", "")], read_game);
    }
    let mistakes = Mistakes::default();
    let mut documents = Vec::new();
    for (file, source) in sources.iter().enumerate() {
        match DeTable::parse(&source.text) {
            Ok(table) => documents.push(DeValue::Table(table.into_inner())),
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let lookalike = lookalike_in(line_at(&source.text, offset));
                mistakes.add_to_file(file, offset, format!("{}{lookalike}", error.message()));
            }
        }
    }
    mistakes.check(sources)?;
    let root = |(file, document)| Node::root(file, &sources[file], document, &mistakes).table();
    let files: Vec<_> = documents.iter().enumerate().map(root).collect();
    let mut content = read_files(&files);
    if let Some(content) = &mut content {
        content.game = GameKeys::read(&files, content, read_game);
    } else {
        for file in &files {
            // Without a map the rules are not asked, so it stays open which tables they know.
            file.get("game");
        }
    }
    // A table reports its unknown keys when it is dropped.
    drop(files);
    if content.is_none() {
        mistakes.add_to_file(sources.len() - 1, 0, "no content file has a [map] table".into());
    }
    mistakes.check(sources)?;
    let mut content = content.expect("a missing map is a mistake");
    content.texts = sources.iter().map(|source| source.text.clone()).collect();
    content.measure_attacks();
    content.has_concealments = content.statuses.iter().any(|it| it.concealment.is_some())
        || content.archetypes.iter().any(|it| it.concealment.is_some());
    content.find_open_ground();
    Ok(content)
}

fn read_files<'a>(files: &[Table<'a>]) -> Option<Content> {
    let mut factions = definitions(files, "factions", MAX_FACTIONS, "neutral");
    let mut creatures = definitions(files, "creatures", MAX_DEFINITIONS, "spawner");
    let [mut statuses, mut skills, mut skeletons] =
        ["statuses", "skills", "skeletons"].map(|key| definitions(files, key, MAX_DEFINITIONS, ""));
    let names = &Names {
        factions: keep_first(MAX_FACTIONS, &mut factions, &["neutral"]),
        statuses: keep_first(MAX_DEFINITIONS, &mut statuses, &[]),
        skills: keep_first(MAX_DEFINITIONS, &mut skills, &[]),
        skeletons: keep_first(MAX_DEFINITIONS, &mut skeletons, &[]),
        creatures: keep_first(MAX_DEFINITIONS, &mut creatures, &[]),
        kinds: creatures.values().map(read_kind).collect(),
    };
    let skeletons: Vec<_> = skeletons.values().map(read_skeleton).collect();
    let mut archetypes = vec![spawner_archetype()];
    archetypes.extend(creatures.iter().zip(&names.kinds).map(|((name, node), kind)| {
        let unread = || Archetype { name: name.to_string(), ..Archetype::default() };
        kind.map_or_else(unread, |kind| read_archetype(name, kind, node, names, &skeletons))
    }));
    let map = read_map(files, names);
    let ground = map.as_ref();
    let size = map.as_ref().map_or(Vec2::splat(MAX_COORDINATE), |map| map.size);
    let placed = |key, most| files.iter().flat_map(move |file| file.list(key, most));
    Some(Content {
        factions: read_factions(&factions, names),
        statuses: statuses.iter().map(|(name, node)| read_status(name, node, names)).collect(),
        skills: skills.iter().map(|(name, node)| read_skill(name, node, names)).collect(),
        spawners: placed("spawners", MAX_PLACED)
            .map(|it| read_spawner(&it, size, ground, names))
            .collect(),
        objects: placed("objects", MAX_PLACED)
            .map(|it| place(&it.table(), size, ground, names))
            .collect(),
        portals: placed("portals", MAX_PORTALS).map(|it| read_portal(&it, size, ground)).collect(),
        has_dodges: false,
        has_concealments: false,
        largest_bound: archetypes.iter().map(|it| it.bound).fold(0.0, f32::max),
        largest_reach: archetypes.iter().map(|it| it.reach).fold(0.0, f32::max),
        game: Vec::new(),
        texts: Default::default(),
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
    let mut first_too_many = None;
    for (name, node) in files.iter().filter_map(|file| file.get(key)).flat_map(Node::entries) {
        node.check_name(name);
        if name == reserved {
            node.report("this name is built in; choose another");
        } else if found.contains_key(name) {
            node.report("an earlier file defines this too; rename or remove one");
        } else {
            if found.len() == most {
                first_too_many = Some(node.clone());
            }
            found.insert(name, node);
        }
    }
    if let Some(node) = first_too_many {
        node.report(format_args!("there can be at most {most} {key}, found {}", found.len()));
    }
    found
}

/// Lists the `built_in` names and the `defined` ones, and drops the definitions beyond the limit.
/// Their names stay known, so that each use of one is not a further mistake.
fn keep_first<'a>(
    most: usize,
    defined: &mut BTreeMap<&'a str, Node<'a>>,
    built_in: &[&'a str],
) -> NameList<'a> {
    let all = built_in.iter().chain(defined.keys()).copied();
    let names = NameList::with_limit(all, built_in.len() + most);
    while defined.len() > most {
        defined.pop_last();
    }
    names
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
    for extra in maps.iter().skip(1) {
        extra.report("an earlier file has a [map] table too");
    }
    let table = maps.first()?.table();
    let size = Vec2::from(table.need("size").numbers([(); 2].map(|()| 1.0..=MAX_COORDINATE)));
    let mut map = Map {
        name: table.need("name").name(),
        size,
        ceiling: table.number_or("ceiling", 4.0, 0.0..=MAX_HEIGHT),
        start: size / 2.0,
        start_radius: table.number_or("start_radius", 0.0, 0.0..=MAX_COORDINATE),
        player: names.creature(&table.need("player"), &[Kind::Player]),
        classes: (table.list("classes", MAX_CLASSES).iter())
            .map(|class| names.creature(class, &[Kind::Player]))
            .collect(),
        name_key: table.get("name_from").and_then(Node::text).map(str::to_owned),
        class_key: table.get("class_from").and_then(Node::text).map(str::to_owned),
        display_name: table.display_name(),
        is_instanced: table.get("instanced").is_some_and(Node::flag),
        teams: table.list("teams", MAX_FACTIONS).iter().map(|team| names.faction(team)).collect(),
        start_z: 0.0,
        terrain: None,
        doors: Default::default(),
        open_ground: Default::default(),
    };
    attach_terrain(&mut map, &table, read_terrain(files, size));
    Some(map)
}

fn place(table: &Table, size: Vec2, map: Option<&Map>, names: &Names) -> Placement {
    Placement {
        archetype: names.creature(&table.need("creature"), &Kind::PLACEABLE),
        at: read_place(table, size, map),
        facing: table.get("facing").map_or(0.0, Node::angle),
    }
}

fn read_spawner(node: &Node, size: Vec2, map: Option<&Map>, names: &Names) -> Spawner {
    let table = node.table();
    Spawner {
        placement: place(&table, size, map, names),
        count: table.integer_or("count", 1, 1..=100_000),
        radius: table.number_or("radius", 0.0, 0.0..=MAX_COORDINATE),
        respawn: table.get("respawn").map_or(10 * TICKS_PER_SECOND, Node::ticks),
    }
}

fn read_portal(node: &Node, size: Vec2, map: Option<&Map>) -> Portal {
    let table = node.table();
    let to = table.need("to");
    let address = to.text();
    if let Some(address) = address {
        to.check_name(address.split_once('/').map_or(address, |(backend, _)| backend));
        if address.len() > MAX_ADDRESS_BYTES || address.contains(char::is_control) {
            to.report(format_args!(
                "an address is at most {MAX_ADDRESS_BYTES} bytes of plain text"
            ));
        }
    }
    let at = read_place(&table, size, map);
    Portal {
        at: at.truncate(),
        z: map.is_some_and(|map| map.terrain.is_some()).then_some(at.z),
        radius: table.number_or("radius", 3.0, 0.1..=1000.0),
        to: address.unwrap_or_default().to_owned(),
        arrive: table
            .get("arrive")
            .map(|point| point.numbers([(); 2].map(|()| -MAX_COORDINATE..=MAX_COORDINATE)).into()),
    }
}
