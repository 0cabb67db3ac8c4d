//! What a terrain is made from, and the limits on it.

use glam::{Vec2, Vec3};

use crate::{Error, require};

/// The most triangles in a mesh.
pub const MAX_TRIANGLES: usize = 16_000_000;
/// The most walls and boxes.
pub const MAX_BLOCKS: usize = 100_000;
pub(crate) const MAX_VERTICES: usize = 3 * MAX_TRIANGLES;
pub(crate) const MAX_NAME_BYTES: usize = 32;
/// What a game message can carry.
const MAX_SIZE: Vec3 = Vec3::new(16_383.0, 16_383.0, 1_000.0);

/// Beyond this many metres from the origin, two neighbouring `f32` are more than 3 cm apart.
const MAX_OWN_COORDINATE: f32 = 500_000.0;

/// Triangles. One whose corners run anticlockwise faces the viewer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mesh {
    /// The corners.
    pub vertices: Vec<Vec3>,
    /// Indices into `vertices`.
    pub triangles: Vec<[u32; 3]>,
}

impl Mesh {
    /// Level ground at height 0.
    pub fn floor(size: Vec2) -> Self {
        Self::heightfield(2, 2, size, |_, _| 0.0)
    }

    /// Ground of this `size` with a vertex at each column and row, counted from the origin.
    pub fn heightfield(
        columns: u32,
        rows: u32,
        size: Vec2,
        height: impl Fn(u32, u32) -> f32,
    ) -> Self {
        assert!(columns >= 2 && rows >= 2, "a heightfield has four corners");
        let last = Vec2::new(columns as f32, rows as f32) - 1.0;
        let mut mesh = Self::default();
        for row in 0..rows {
            for column in 0..columns {
                let place = Vec2::new(column as f32, row as f32) / last * size;
                mesh.vertices.push(place.extend(height(column, row)));
                if row > 0 && column > 0 {
                    let here = row * columns + column;
                    let below = here - columns;
                    mesh.triangles.extend([[below - 1, below, here], [below - 1, here, here - 1]]);
                }
            }
        }
        mesh
    }

    fn check(&self) -> Result<(), Error> {
        let count = self.triangles.len();
        let vertices = self.vertices.len();
        require!(count > 0, "the mesh has no triangles; export faces, not only points or lines");
        check_counts(vertices, count)?;
        for (index, vertex) in self.vertices.iter().enumerate() {
            require!(vertex.is_finite(), "vertex {} is not finite: {vertex}", index + 1);
        }
        for corner in self.triangles.as_flattened() {
            require!(
                (*corner as usize) < vertices,
                "a triangle uses vertex {corner} of {vertices}"
            );
        }
        let has_area = self.corners().any(|corners| has_area(&corners));
        require!(has_area, "the mesh is degenerate: none of its {count} triangles has an area");
        Ok(())
    }

    fn corners(&self) -> impl Iterator<Item = [Vec3; 3]> {
        self.triangles.iter().map(|triangle| triangle.map(|index| self.vertices[index as usize]))
    }
}

pub(crate) fn check_counts(vertices: usize, triangles: usize) -> Result<(), Error> {
    require!(
        triangles <= MAX_TRIANGLES && vertices <= MAX_VERTICES,
        "the mesh has at least {triangles} triangles and {vertices} vertices, and the limits are \
         {MAX_TRIANGLES} and {MAX_VERTICES}; export a simpler mesh for collisions"
    );
    Ok(())
}

pub(crate) fn check_size(size: Vec3) -> Result<(), Error> {
    require!(
        size.cmple(MAX_SIZE).all(),
        "the terrain measures {size:.0} m and the limit is {MAX_SIZE}; check its unit and its up axis"
    );
    Ok(())
}

fn has_area([a, b, c]: &[Vec3; 3]) -> bool {
    (b - a).as_dvec3().cross((c - a).as_dvec3()).length_squared() > 1e-20
}

/// An upright box. A wall is a long, thin one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// Tells a client how to draw it.
    pub name: String,
    /// The centre of its bottom face.
    pub base: Vec3,
    /// Along its facing, across it, and up.
    pub size: Vec3,
    /// Radians, anticlockwise from the x axis.
    pub facing: f32,
}

impl Block {
    /// A wall whose ends reach half its thickness beyond the points, so that corners close.
    pub fn wall(from: Vec2, to: Vec2, thickness: f32, base: f32, height: f32) -> Self {
        Self {
            name: "wall".into(),
            base: from.midpoint(to).extend(base),
            size: Vec3::new(from.distance(to) + thickness, thickness, height),
            facing: (to - from).to_angle(),
        }
    }

    /// A point of its bottom face. `share` is from -0.5 to 0.5, along and across.
    pub fn point(&self, share: Vec2) -> Vec3 {
        self.base + Vec2::from_angle(self.facing).rotate(share * self.size.truncate()).extend(0.0)
    }

    /// Anticlockwise, seen from above.
    pub(crate) fn bottom_corners(&self) -> [Vec3; 4] {
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|it| self.point(it.into()))
    }

    pub(crate) fn is_possible(&self) -> bool {
        let is_placed = self.base.abs().cmple(MAX_SIZE).all() && self.facing.is_finite();
        let has_size = self.size.cmpgt(Vec3::ZERO).all() && self.size.cmple(2.0 * MAX_SIZE).all();
        is_placed && has_size && self.name.len() <= MAX_NAME_BYTES
    }

    /// Returns the block's triangles, except those that have no area.
    pub(crate) fn triangles(&self) -> impl Iterator<Item = [Vec3; 3]> {
        let low = self.bottom_corners();
        let high = low.map(|corner| corner + Vec3::Z * self.size.z);
        let sides =
            [[0, 1], [1, 2], [2, 3], [3, 0]].map(|[a, b]| [low[a], low[b], high[b], high[a]]);
        let faces = sides.into_iter().chain([high, [low[3], low[2], low[1], low[0]]]);
        faces.flat_map(|[a, b, c, d]| [[a, b, c], [a, c, d]]).filter(has_area)
    }
}

/// What is added to the mesh's own coordinates, since a game message carries no negative ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Offsets {
    /// The offset to the map's coordinates, which the terrain, messages and rules use. It grows
    /// when the level grows west, south or down.
    pub map: Vec3,
    /// The offset to the coordinates of content and of stored characters. It stays as it was at the
    /// level's first bake, so that a later bake moves neither.
    pub content: Vec3,
}

impl Offsets {
    /// What is added to the content's coordinates to give the map's.
    pub fn shift(&self) -> Vec3 {
        self.map - self.content
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let shift = self.shift();
        require!(
            shift.cmpge(Vec3::ZERO).all() && shift.cmple(MAX_SIZE).all(),
            "the offset {} does not fit the content's offset {}",
            self.map,
            self.content
        );
        Ok(())
    }
}

/// A mesh and blocks, in the map's coordinates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Geometry {
    /// The ground, and whatever else was modelled.
    pub mesh: Mesh,
    /// Walls and boxes.
    pub blocks: Vec<Block>,
    /// What was added to the mesh's own coordinates.
    pub offsets: Offsets,
}

impl Geometry {
    /// Shifts a level's first mesh so that its least x, y and z are 0.
    pub fn shifted(mesh: Mesh) -> Result<Self, Error> {
        Self::shifted_like(mesh, None)
    }

    /// Shifts a mesh as the `earlier` one of its level was, and further only where it would still
    /// reach below 0.
    pub fn shifted_like(mut mesh: Mesh, earlier: Option<Offsets>) -> Result<Self, Error> {
        mesh.check()?;
        let least = mesh.corners().flatten().fold(Vec3::MAX, Vec3::min);
        require!(
            least.abs().max_element() <= MAX_OWN_COORDINATE,
            "the mesh begins at {least:.0}, too far out for centimetres to be told apart; move it \
             to within {MAX_OWN_COORDINATE} m of its origin, or check its unit"
        );
        let needed = Vec3::ZERO - least;
        let offsets = match earlier {
            Some(earlier) => Offsets { map: earlier.map.max(needed), content: earlier.content },
            None => Offsets { map: needed, content: needed },
        };
        for vertex in &mut mesh.vertices {
            *vertex += offsets.map;
        }
        Ok(Self { mesh, blocks: Vec::new(), offsets })
    }

    /// Every triangle that has an area, the blocks' too.
    pub fn triangles(&self) -> impl Iterator<Item = [Vec3; 3]> {
        self.mesh.corners().filter(has_area).chain(self.blocks.iter().flat_map(Block::triangles))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.mesh.check()?;
        self.offsets.check()?;
        let least = self.mesh.corners().flatten().fold(Vec3::MAX, Vec3::min);
        require!(least.min_element() >= 0.0, "the mesh reaches {least}, which is below zero");
        check_size(self.mesh.corners().filter(has_area).flatten().fold(Vec3::ZERO, Vec3::max))?;
        self.check_blocks()
    }

    pub(crate) fn check_blocks(&self) -> Result<(), Error> {
        let blocks = self.blocks.len();
        require!(
            blocks <= MAX_BLOCKS,
            "there are {blocks} walls and boxes; use at most {MAX_BLOCKS}"
        );
        for (index, block @ Block { base, size, .. }) in self.blocks.iter().enumerate() {
            require!(
                block.is_possible(),
                "block {index} has an impossible name, place {base} or size {size}"
            );
        }
        Ok(())
    }
}
