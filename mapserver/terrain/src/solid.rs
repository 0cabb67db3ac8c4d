//! Exact questions about the triangles. They are answered in `f64` and with edges included, so that
//! nothing slips through the seam between two triangles.

use std::sync::Arc;

use glam::{DVec2, DVec3, Vec2, Vec3};

use crate::clip::Polygon;
use crate::doors::leaf::Leaf;
use crate::geometry::check_size;
use crate::grid::{Grid, Layout};
use crate::index::{Index, MARGIN};
use crate::{Block, Error, Geometry, Walker};

/// How far outside a triangle still counts as on it, as a share of its sides.
const SEAM: f64 = 1e-9;
/// A body stops this far short of a surface, so that rounding cannot leave it on the other side.
const SKIN: f64 = 0.001;
/// What flies stops this far short.
const STANDOFF: f32 = 0.05;
/// A square of the grid has this many triangles on average.
const TRIANGLES_PER_SQUARE: f32 = 8.0;
/// There is no grid if the average triangle would be in more squares than this.
const MAX_SQUARES_PER_TRIANGLE: u64 = 8;
/// The index is quicker than the grid for a box that meets more squares, or a square with more triangles.
const MAX_SQUARES_PER_QUERY: u64 = 4;
const MAX_CROWDING: usize = 96;

#[derive(Clone)]
pub(crate) struct Triangle {
    pub corners: [Vec3; 3],
    /// Whether the triangle is level enough to stand on, whichever way it faces.
    pub is_walkable: bool,
}

impl Triangle {
    pub fn new(corners: [Vec3; 3], walker: &Walker) -> Self {
        let mut triangle = Self { corners, is_walkable: false };
        triangle.is_walkable = triangle.normal().z.abs() >= walker.slope.to_radians().cos() - 1e-4;
        triangle
    }

    fn relative_to(&self, origin: Vec3) -> [DVec3; 3] {
        self.corners.map(|corner| corner.as_dvec3() - origin.as_dvec3())
    }

    pub fn bounds(&self) -> (Vec3, Vec3) {
        bounds(self.corners)
    }

    fn normal(&self) -> Vec3 {
        let [_, b, c] = self.relative_to(self.corners[0]);
        b.cross(c).normalize_or_zero().as_vec3()
    }

    fn hit_at(&self, point: Vec3) -> Hit {
        Hit { point, normal: self.normal(), is_level: self.is_walkable }
    }

    /// The share of the `way` from `from` at which it is crossed.
    #[inline]
    fn crossing(&self, from: Vec3, way: DVec3) -> Option<f64> {
        let [a, b, c] = self.relative_to(from);
        let weights = DVec3::new(way.dot(b.cross(c)), way.dot(c.cross(a)), way.dot(a.cross(b)));
        let total = weights.element_sum();
        if total == 0.0 || (weights / total).min_element() < -SEAM {
            return None;
        }
        Some(a.dot((b - a).cross(c - a)) / total).filter(|share| (0.0..=1.0).contains(share))
    }
}

fn bounds([a, b, c]: [Vec3; 3]) -> (Vec3, Vec3) {
    (a.min(b).min(c), a.max(b).max(c))
}

/// Where a ray meets a surface.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The point on the surface.
    pub point: Vec3,
    /// The direction that the surface faces, which may be away from the ray's start.
    pub normal: Vec3,
    /// Whether the surface is level enough to stand on.
    pub is_level: bool,
}

impl Hit {
    /// A point on the near side of the surface, for the ray that began at `from`.
    pub fn just_before(&self, from: Vec3) -> Vec3 {
        let squareness = (from - self.point).normalize_or_zero().dot(self.normal).abs();
        self.point.move_towards(from, STANDOFF / squareness.max(0.01))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Surface {
    pub z: f32,
    pub is_walkable: bool,
}

/// A triangle that a line passes through.
#[cfg(feature = "engine")]
pub(crate) struct Crossing {
    pub triangle: usize,
    /// The line comes to its back, and so leaves the shape that it belongs to.
    pub is_from_behind: bool,
}

/// A copy shares the triangles and their index.
#[derive(Clone)]
pub(crate) struct Solid {
    pub triangles: Arc<Vec<Triangle>>,
    pub index: Arc<Index>,
    /// Finds the same triangles as the index in a few loads, where they are spread evenly enough.
    grid: Option<Arc<Grid>>,
    /// Closed doors are few, so they need no index.
    pub closed_doors: Vec<Arc<Leaf>>,
    pub size: Vec3,
}

impl Solid {
    pub fn new(geometry: &Geometry, walker: &Walker) -> Result<Self, Error> {
        // Building the index takes twice the memory that it keeps, so it comes before the copy of the
        // triangles. The count lets it reserve exactly what it needs.
        let counted = (0..geometry.triangles().count()).zip(geometry.triangles());
        let index = Index::new(counted.map(|(_, corners)| bounds(corners)))?;
        let triangles: Vec<_> = geometry.triangles().map(|it| Triangle::new(it, walker)).collect();
        let size = measure(&triangles, walker)?;
        Ok(Self {
            grid: grid_of(&triangles, &index, size),
            triangles: Arc::new(triangles),
            index: Arc::new(index),
            closed_doors: Vec::new(),
            size,
        })
    }

    /// Appends the triangles of further blocks.
    pub fn add(&mut self, blocks: &[Block], walker: &Walker) -> Result<(), Error> {
        let first = self.triangles.len();
        let added = blocks.iter().flat_map(Block::triangles);
        Arc::make_mut(&mut self.triangles)
            .extend(added.map(|corners| Triangle::new(corners, walker)));
        self.size = self.size.max(measure(&self.triangles[first..], walker)?);
        // An index that is built at once answers faster, and is worth its cost after a large change.
        if self.triangles.len() - first > first / 4 {
            self.index = Arc::new(Index::new(self.triangles.iter().map(Triangle::bounds))?);
        } else {
            for (index, triangle) in self.triangles.iter().enumerate().skip(first) {
                Arc::make_mut(&mut self.index).insert(index as u32, triangle.bounds());
            }
        }
        self.grid = grid_of(&self.triangles, &self.index, self.size);
        Ok(())
    }

    /// Visits the triangles near a box, but for those of the closed doors that are `ignored`. One can
    /// come several times.
    #[inline]
    fn near(
        &self,
        min: Vec3,
        max: Vec3,
        ignored: impl Fn(&Leaf) -> bool,
        mut visit: impl FnMut(&Triangle),
    ) {
        let (from, to) = (min.truncate(), max.truncate());
        let grid = self.grid.as_deref().filter(|grid| {
            grid.layout.count(from, to) <= MAX_SQUARES_PER_QUERY
                && grid.crowding(from) <= MAX_CROWDING
        });
        match grid {
            Some(grid) => grid.near(from, to).for_each(|index| {
                let triangle = &self.triangles[index as usize];
                let (low, high) = triangle.bounds();
                if ((low - MARGIN).cmple(max) & (high + MARGIN).cmpge(min)).all() {
                    visit(triangle);
                }
            }),
            None => self.index.near(min, max, |index| visit(&self.triangles[index as usize])),
        }
        for door in &self.closed_doors {
            if door.is_near(min, max) && !ignored(door) {
                door.triangles.iter().for_each(&mut visit);
            }
        }
    }

    pub fn ray(&self, from: Vec3, to: Vec3) -> Option<Hit> {
        let fixed = self.ray_to_fixed(from, to);
        self.ray_to_door(from, fixed.map_or(to, |hit| hit.point), |_| true).or(fixed)
    }

    pub fn is_clear(&self, from: Vec3, to: Vec3) -> bool {
        self.ray_to_fixed(from, to).is_none()
            && self.ray_to_door(from, to, |door| !door.holds_point(to)).is_none()
    }

    fn ray_to_fixed(&self, from: Vec3, to: Vec3) -> Option<Hit> {
        if !(to - from).is_finite() || from == to {
            return None;
        }
        let way = to.as_dvec3() - from.as_dvec3();
        let share =
            |index: u32| self.triangles[index as usize].crossing(from, way).map(|it| it as f32);
        let (index, share) = self.index.first(from, to - from, share)?;
        Some(self.triangles[index as usize].hit_at(from.lerp(to, share)))
    }

    /// The first closed door on a line that `counts`, and that the line does not start in.
    #[inline]
    pub fn ray_to_door(&self, from: Vec3, to: Vec3, counts: impl Fn(&Leaf) -> bool) -> Option<Hit> {
        let way = to.as_dvec3() - from.as_dvec3();
        let doors = self.closed_doors.iter().filter(|door| {
            door.is_near(from.min(to), from.max(to)) && !door.holds_point(from) && counts(door)
        });
        let crossings = doors
            .flat_map(|door| &door.triangles)
            .filter_map(|triangle| Some((triangle.crossing(from, way)?, triangle)));
        let (share, triangle) = crossings.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(triangle.hit_at(from.lerp(to, share as f32)))
    }

    /// All triangles on the `way` from `from`, which should run along an axis to be quick.
    #[cfg(feature = "engine")]
    pub fn crossings(&self, from: Vec3, way: Vec3) -> Vec<Crossing> {
        let mut crossings = Vec::new();
        self.index.near(from.min(from + way), from.max(from + way), |index| {
            let triangle = &self.triangles[index as usize];
            if triangle.crossing(from, way.as_dvec3()).is_some() {
                let is_from_behind = triangle.normal().dot(way) > 0.0;
                crossings.push(Crossing { triangle: index as usize, is_from_behind });
            }
        });
        crossings
    }

    /// The highest surface at a point between two heights.
    pub fn surface(&self, at: Vec2, top: f32, bottom: f32) -> Option<Surface> {
        let top = top.min(self.size.z + 1.0);
        let depth = f64::from(top) - f64::from(bottom);
        let mut highest = None::<Surface>;
        let is_inside = |door: &Leaf| door.holds_point(at.extend(top));
        self.near(at.extend(bottom), at.extend(top), is_inside, |triangle| {
            if let Some(share) = triangle.crossing(at.extend(top), DVec3::NEG_Z * depth) {
                let z = ((f64::from(top) - share * depth) as f32).max(0.0);
                if highest.is_none_or(|highest| z > highest.z) {
                    highest = Some(Surface { z, is_walkable: triangle.is_walkable });
                }
            }
        });
        highest
    }

    /// The highest walkable surface under any part of a body, down to `depth` below its feet.
    pub fn foothold(&self, feet: Vec3, depth: f32, walker: &Walker) -> Option<f32> {
        let min = Vec3::new(-walker.radius, -walker.radius, -depth);
        let max = Vec3::new(walker.radius, walker.radius, walker.knee());
        let mut highest = None;
        self.near(feet + min, feet + max, holds_body(feet, walker), |triangle| {
            if !triangle.is_walkable {
                return;
            }
            let mut part = Polygon::new(triangle.relative_to(feet));
            for axis in 0..3 {
                part.keep(axis, min[axis].into(), max[axis].into());
            }
            let corners = part.corners();
            let Some(top) = corners.iter().map(|it| it.z).reduce(f64::max) else { return };
            let z = feet.z + top as f32;
            let middle = feet + (corners.iter().sum::<DVec3>() / corners.len() as f64).as_vec3();
            // The faces between stacked boxes, and floors behind a wall, are no footholds.
            let is_open =
                || self.ray(feet + Vec3::Z * walker.head(), middle + Vec3::Z * 0.05).is_none();
            if highest.is_none_or(|highest| z > highest) && is_open() {
                highest = Some(z);
            }
        });
        highest
    }

    /// Whether a body can go straight from one point to another.
    ///
    /// The line from its knee to its head sweeps a sheet that no triangle may touch, and what lies
    /// to the left and right of that sheet must be a radius apart. That is half of a body's width:
    /// the straight line between two honest reports may graze a corner.
    pub fn admits(&self, from: Vec3, to: Vec3, walker: &Walker) -> bool {
        let way = to.as_dvec3() - from.as_dvec3();
        let length = way.truncate().length();
        let forward = way.truncate().try_normalize().unwrap_or(DVec2::X);
        let (knee, head) = (f64::from(walker.knee()), f64::from(walker.head()));
        // A way that is nearly upright is tested as the box around it.
        let (rise, bottom, top) = if length > 10.0 * SKIN {
            (way.z / length, knee, head)
        } else {
            (0.0, knee + way.z.min(0.0), head + way.z.max(0.0))
        };
        let width = f64::from(walker.radius);
        let swept = [DVec3::new(0.0, -width, bottom), DVec3::new(length, width, top)];
        let mut left = width;
        let mut right = -width;
        let min = from.min(to) + Vec3::new(-walker.radius, -walker.radius, walker.knee());
        let max = from.max(to) + Vec3::new(walker.radius, walker.radius, walker.head());
        self.near(min, max, holds_body(from, walker), |triangle| {
            let corners = triangle.relative_to(from).map(|corner| {
                let along = forward.dot(corner.truncate());
                DVec3::new(along, forward.perp_dot(corner.truncate()), corner.z - along * rise)
            });
            if corners.iter().all(|corner| corner.z < bottom) || plane_misses(corners, swept) {
                return;
            }
            let mut part = Polygon::new(corners);
            part.keep(0, -1e-7, length + SKIN);
            part.keep(2, bottom, top);
            let sides = part.corners().iter().map(|corner| corner.y);
            let leftmost = sides.clone().fold(f64::NEG_INFINITY, f64::max);
            let rightmost = sides.fold(f64::INFINITY, f64::min);
            if leftmost >= -1e-7 {
                left = left.min(rightmost);
            }
            if rightmost <= 1e-7 {
                right = right.max(leftmost);
            }
        });
        left > 1e-7 && right < -1e-7 && left - right >= width
    }
}

/// Whether the plane of a triangle passes a box with room to spare. That is true of most sloping ground
/// under a body, and is much cheaper than cutting the triangle.
#[inline]
fn plane_misses([a, b, c]: [DVec3; 3], [min, max]: [DVec3; 2]) -> bool {
    let normal = (b - a).cross(c - a);
    let reach = normal.abs().dot((max - min) / 2.0 + 10.0 * SKIN);
    // Rounding decides the normal of a sliver.
    normal.length_squared() > 1e-6 && normal.dot(min.midpoint(max) - a).abs() > reach
}

fn grid_of(triangles: &[Triangle], index: &Index, size: Vec3) -> Option<Arc<Grid>> {
    let area = size.truncate().element_product();
    let side = (area * TRIANGLES_PER_SQUARE / triangles.len() as f32).sqrt().max(1.0);
    let layout = Layout::new(size.truncate(), side);
    // Of two surfaces at one height the first counts, so the grid keeps the order of the index.
    let mut order = Vec::with_capacity(triangles.len());
    index.near(Vec3::MIN, Vec3::MAX, |triangle| order.push(triangle));
    let outlines = order.iter().map(|triangle| {
        let (min, max) = triangles[*triangle as usize].bounds();
        (*triangle, (min.truncate() - MARGIN, max.truncate() + MARGIN))
    });
    let items: u64 = outlines.clone().map(|(_, (min, max))| layout.count(min, max)).sum();
    let fits = items <= MAX_SQUARES_PER_TRIANGLE * triangles.len() as u64;
    fits.then(|| Arc::new(Grid::new(layout, outlines)))
}

/// Whether a door has closed on the body at `feet`, and so must let it out.
fn holds_body(feet: Vec3, walker: &Walker) -> impl Fn(&Leaf) -> bool {
    move |door| door.holds(feet.truncate(), feet.z + walker.knee(), feet.z + walker.head())
}

/// The greatest x, y and z of some triangles, if they are within the limits.
fn measure(triangles: &[Triangle], walker: &Walker) -> Result<Vec3, Error> {
    let size = triangles.iter().flat_map(|it| it.corners).fold(Vec3::ZERO, Vec3::max);
    check_size(size)?;
    crate::bake::check_work(triangles, walker)?;
    Ok(size)
}

#[cfg(all(test, feature = "engine"))]
mod tests {
    use super::*;
    use crate::Mesh;

    #[test]
    fn the_grid_changes_no_answer() {
        let random = &mut fastrand::Rng::with_seed(1);
        // Whole metres put many points on edges, where two triangles have the same height.
        let mut point = || {
            let point = Vec2::new(random.f32(), random.f32()) * 64.0 - 2.0;
            if random.bool() { point.round() } else { point }
        };
        let height = |x: u32, y: u32| 3.0 + 2.5 * (x as f32 * 1.3).sin() * (y as f32).cos();
        let mesh = Mesh::heightfield(31, 31, Vec2::splat(60.0), height);
        let wall = |from: Vec2| Block::wall(from, from + Vec2::new(5.0, 2.0), 0.3, 0.0, 5.0);
        let walls: Vec<_> = (0..20).map(|_| wall(point().abs() + 1.0)).collect();
        let walker = Walker::default();
        let mut solid = Solid::new(&Geometry { mesh, ..Geometry::default() }, &walker).unwrap();
        solid.add(&walls, &walker).unwrap();
        assert!(solid.grid.is_some());
        let indexed = Solid { grid: None, ..solid.clone() };
        let mut admitted = 0;
        for _ in 0..5000 {
            let (at, way) = (point(), (point() - 30.0) / 30.0);
            let ask = |solid: &Solid| {
                let ground = |at| solid.surface(at, 9.0, -1.0).map(|it| (it.z, it.is_walkable));
                let feet = |at: Vec2| at.extend(ground(at).map_or(0.0, |(z, _)| z));
                let admits = solid.admits(feet(at), feet(at + way), &walker);
                (admits, ground(at), solid.foothold(feet(at), 1.3, &walker))
            };
            assert_eq!(ask(&solid), ask(&indexed), "at {at}");
            admitted += u32::from(ask(&solid).0);
        }
        assert!((1000..4900).contains(&admitted), "{admitted}");
    }

    #[test]
    fn a_triangle_whose_plane_misses_a_box_has_no_part_in_it() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut point = || DVec3::new(random.f64(), random.f64(), random.f64()) * 6.0 - 3.0;
        let triangles = (0..5000).map(|_| [point(), point(), point()]);
        let (min, max) = (DVec3::new(0.0, -0.4, 0.5), DVec3::new(0.7, 0.4, 1.7));
        let missing: Vec<_> = triangles.filter(|it| plane_misses(*it, [min, max])).collect();
        assert!(missing.len() > 1000);
        for triangle in missing {
            let mut part = Polygon::new(triangle);
            for axis in 0..3 {
                part.keep(axis, min[axis] - SKIN, max[axis] + SKIN);
            }
            assert!(part.corners().is_empty(), "{triangle:?}");
        }
    }
}
