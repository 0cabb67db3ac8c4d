//! Reads the `[terrain]` table, and puts what the map places on its ground.

use std::sync::Arc;

use fangate_map_messages::{MAX_COORDINATE, MAX_HEIGHT};
use fangate_map_terrain::{
    Block, Error, MAX_BLOCKS, MAX_DOOR_LENGTH, MAX_DOORS, Spot, Terrain, Walker,
};
use glam::{Vec2, Vec3};

use super::definitions::Map;
use super::doors::Door;
use super::reader::{Node, Table};

/// What the map places may be this far from walkable ground, and is then moved there.
const MAX_SHIFT: f32 = 1.0;
/// The most points along each side of a block at which the ground is measured.
const MAX_SAMPLES: f32 = 64.0;

/// Reads points in the content's coordinates, and converts them to the map's.
#[derive(Clone, Copy)]
struct Frame {
    /// See [`Map::shift`].
    shift: Vec3,
    /// The map's `size`, as the content states it.
    size: Vec2,
}

impl Frame {
    fn new(size: Vec2, terrain: Option<&Terrain>) -> Self {
        Self { shift: terrain.map_or(Vec3::ZERO, |it| it.geometry().offsets.shift()), size }
    }

    fn point(&self, node: &Node) -> Vec2 {
        let least = Vec3::ZERO - self.shift;
        let point = node.numbers([least.x..=self.size.x, least.y..=self.size.y]);
        Vec2::from(point) + self.shift.truncate()
    }

    fn height(&self, node: &Node) -> f32 {
        node.number(0.0 - self.shift.z..=MAX_HEIGHT - self.shift.z) + self.shift.z
    }
}

/// What the `[terrain]` table makes.
pub(super) struct Ground {
    terrain: Terrain,
    doors: Vec<Door>,
}

/// Reads the `[terrain]` table. Returns `None` for a flat map, and after any mistake.
pub(super) fn read_terrain(files: &[Table], size: Vec2) -> Option<Ground> {
    let nodes: Vec<_> = files.iter().filter_map(|file| file.get("terrain")).collect();
    for extra in nodes.iter().skip(1) {
        extra.report("an earlier file has a [terrain] table too");
    }
    let table = nodes.first()?.table();
    let mut walker = Walker::default();
    for (name, value, range) in walker.fields() {
        *value = table.number_or(name, *value, range);
        if let (Some(node), Some(_)) = (table.get(name), table.get("file")) {
            node.report("a baked file has its own value; give this to `fangate bake`");
        }
    }
    let baked = table.get("file").and_then(|node| read_file(node, size));
    let frame = Frame::new(size, baked.as_ref());
    let mut blocks = Vec::new();
    let mut doors = Vec::new();
    let mut add = |entry: &Table, block: Block| match entry.get("door") {
        Some(name) => doors.push(read_door(entry, name, block, &doors)),
        None => {
            if let Some(open) = entry.get("open") {
                open.report("only a door can be open: add `door = \"NAME\"`, or remove `open`");
            }
            blocks.push(block);
        }
    };
    for wall in table.list("walls", MAX_BLOCKS).iter().map(Node::table) {
        add(&wall, read_wall(&wall, frame, baked.as_ref()));
    }
    for cuboid in table.list("boxes", MAX_BLOCKS).iter().map(Node::table) {
        add(&cuboid, read_box(&cuboid, frame, baked.as_ref()));
    }
    // Baking with stand-in values could take long, and would only add false mistakes.
    if table.node.has_mistakes() {
        return None;
    }
    let ground = baked.map_or_else(|| Terrain::level(size, walker), Ok);
    let leaves: Vec<_> = doors.iter().map(|door| door.block.clone()).collect();
    let terrain = ground.and_then(|ground| ground.with_blocks(&blocks)?.with_doors(&leaves));
    let terrain = terrain.inspect_err(|error: &Error| table.node.report(error)).ok()?;
    Some(Ground { terrain, doors })
}

/// Makes a door of the wall or box in `table`, whose key `door` is `node`.
fn read_door(table: &Table, node: &Node, block: Block, earlier: &[Door]) -> Door {
    let name = node.name();
    if earlier.len() == MAX_DOORS {
        node.report(format_args!("there can be at most {MAX_DOORS} doors"));
    }
    if earlier.iter().take(MAX_DOORS).any(|door| door.name == name) {
        node.report(format_args!("an earlier door is named {name:?} too; rename one"));
    }
    let length = block.size.truncate().max_element();
    if length > MAX_DOOR_LENGTH {
        node.report(format_args!("this door is {length:.1} m long; use at most {MAX_DOOR_LENGTH}"));
    }
    Door { name, block, starts_open: table.get("open").is_some_and(Node::flag) }
}

fn read_file(node: &Node, size: Vec2) -> Option<Terrain> {
    let path = node.text()?;
    let read = |bytes: Vec<u8>| Terrain::from_bytes(&bytes).map_err(|it| format!("{path}: {it}"));
    let terrain = node.source().read_file(path).and_then(read);
    let terrain = terrain.inspect_err(|cause| node.report(cause)).ok()?;
    let mesh = &terrain.geometry().mesh;
    let used = mesh.triangles.as_flattened().iter().map(|index| mesh.vertices[*index as usize]);
    let shift = terrain.geometry().offsets.shift();
    let needed = (used.fold(Vec3::ZERO, Vec3::max) - shift).truncate();
    if (needed - size).max_element() > 0.01 {
        node.report(format_args!(
            "this is larger than the map; set its `size` to {}",
            needed.ceil()
        ));
    }
    Some(terrain)
}

fn read_wall(table: &Table, frame: Frame, ground: Option<&Terrain>) -> Block {
    let from = frame.point(&table.need("from"));
    let to = frame.point(&table.need("to"));
    let thickness = table.number_or("thickness", 0.5, 0.001..=1000.0);
    let height = table.number_or("height", 3.0, 0.01..=MAX_HEIGHT);
    finish_block(Block::wall(from, to, thickness, 0.0, height), table, frame, ground)
}

fn read_box(table: &Table, frame: Frame, ground: Option<&Terrain>) -> Block {
    let block = Block {
        name: "box".into(),
        base: frame.point(&table.need("at")).extend(0.0),
        size: table.need("size").numbers([(); 3].map(|()| 0.001..=MAX_COORDINATE)).into(),
        facing: table.get("facing").map_or(0.0, Node::angle),
    };
    finish_block(block, table, frame, ground)
}

/// Reads a block's `name` and `z`. Without a `z` the block stands on the ground: it starts at the
/// lowest point under it, and ends its `height` above the highest.
fn finish_block(mut block: Block, table: &Table, frame: Frame, ground: Option<&Terrain>) -> Block {
    if let Some(name) = table.get("name") {
        block.name = name.name();
    }
    if let Some(z) = table.get("z") {
        block.base.z = frame.height(z);
    } else if let Some(ground) = ground {
        let steps = block.size.truncate().ceil().min(Vec2::splat(MAX_SAMPLES));
        let shares = (0..=steps.x as u32).flat_map(|x| {
            (0..=steps.y as u32).map(move |y| Vec2::new(x as f32, y as f32) / steps - 0.5)
        });
        let heights: Vec<_> =
            shares.filter_map(|it| ground.height(block.point(it).with_z(MAX_HEIGHT))).collect();
        block.base.z = heights.iter().copied().reduce(f32::min).unwrap_or(0.0);
        block.size.z += heights.iter().copied().fold(0.0, f32::max) - block.base.z;
    }
    block
}

/// Gives a map its terrain, and puts its start on the ground. `table` is the `[map]`.
pub(super) fn attach_terrain(map: &mut Map, table: &Table, ground: Option<Ground>) {
    let frame = Frame::new(map.size, ground.as_ref().map(|ground| &ground.terrain));
    let middle = (map.size / 2.0) + frame.shift.truncate();
    map.start = table.get("start").map_or(middle, |node| frame.point(node));
    let z = table.get("start_z").map(|node| frame.height(node));
    let Some(Ground { terrain, doors }) = ground else { return };
    map.doors = doors.into();
    match find_ground(&terrain, map.start, z, |_| true) {
        Some(start) => {
            map.start = start.position.truncate();
            map.start_z = start.position.z;
            map.size = (map.size + frame.shift.truncate()).min(Vec2::splat(MAX_COORDINATE));
            map.ceiling = (map.ceiling + terrain.size().z).min(MAX_HEIGHT);
            map.terrain = Some(Arc::new(terrain));
        }
        None => {
            let node = table.get("start").unwrap_or(&table.node);
            node.report(off_the_ground(&terrain, "the start", map.start, z));
        }
    }
}

/// The `at` of a spawner, object or portal, on the floor that its `z` names.
pub(super) fn read_place(table: &Table, size: Vec2, map: Option<&Map>) -> Vec3 {
    let node = table.need("at");
    let shift = map.map_or(Vec3::ZERO, Map::shift);
    let frame = Frame { shift, size: size - shift.truncate() };
    let at = frame.point(&node);
    let z = table.get("z").map(|node| frame.height(node));
    let is_isolated = table.get("isolated").is_some_and(Node::flag);
    let Some((map, terrain)) = map.and_then(|map| Some((map, map.terrain.as_ref()?))) else {
        return at.extend(0.0);
    };
    let start = terrain.land(map.start.extend(map.start_z));
    let found = find_ground(terrain, at, z, |spot| is_isolated || spot.region == start.region);
    if let Some(spot) = found {
        return spot.position;
    }
    if find_ground(terrain, at, z, |_| true).is_some() {
        node.report(format_args!(
            "{} cannot be reached on foot from the start; open a way, or set `isolated = true`",
            at - shift.truncate()
        ));
    } else {
        node.report(off_the_ground(terrain, "this", at, z));
    }
    at.extend(0.0)
}

/// Finds `wanted` ground near a point, on the floor at `z`, or on the lowest floor if there is no
/// `z`.
fn find_ground(
    terrain: &Terrain,
    at: Vec2,
    z: Option<f32>,
    wanted: impl Fn(&Spot) -> bool,
) -> Option<Spot> {
    let tolerance = terrain.walker().height;
    let is_on_floor = |spot: &Spot| z.is_none_or(|z| (spot.position.z - z).abs() <= tolerance);
    let within = |radius| {
        terrain.nearest(at.extend(z.unwrap_or(0.0)), radius, |it| is_on_floor(it) && wanted(it))
    };
    let lowest = within(MAX_SHIFT)?;
    // On a slope the lowest point is not the nearest.
    terrain
        .nearest(at.extend(lowest.position.z), 0.02, |it| {
            it.region == lowest.region && (it.position.z - lowest.position.z).abs() < tolerance
        })
        .or(Some(lowest))
}

fn off_the_ground(terrain: &Terrain, what: &str, at: Vec2, z: Option<f32>) -> String {
    let shift = terrain.geometry().offsets.shift();
    let Vec3 { x, y, z } = terrain.land(at.extend(z.unwrap_or(0.0))).position - shift;
    let at = at - shift.truncate();
    format!(
        "{what} is off the ground at {at}; the nearest walkable point is [{x:.1}, {y:.1}], at z = {z:.1}"
    )
}
