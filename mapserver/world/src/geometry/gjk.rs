//! The Gilbert–Johnson–Keerthi test: two convex solids meet if their difference holds the origin.

use glam::DVec3;
use smallvec::SmallVec;

/// Solids nearer to each other than this, in metres, are touching.
const TOUCHING: f64 = 1e-5;
/// Curved solids that all but touch converge slowly, and count as touching after this many rounds.
const MAX_ROUNDS: usize = 64;

type Simplex = SmallVec<[DVec3; 4]>;

/// Whether the convex solid whose farthest point in each direction is given holds the origin.
pub(super) fn holds_origin(farthest_along: impl Fn(DVec3) -> DVec3) -> bool {
    let mut nearest = farthest_along(DVec3::X);
    let mut simplex = Simplex::from_slice(&[nearest]);
    for _ in 0..MAX_ROUNDS {
        let distance = nearest.length();
        if distance <= TOUCHING {
            break;
        }
        let corner = farthest_along(-nearest);
        if corner.dot(nearest) > 0.5 * TOUCHING * distance {
            return false;
        }
        let (point, face) = nearest_face(corner, &simplex);
        nearest = point;
        simplex = face;
    }
    true
}

/// The point nearest the origin on any face that `corner` makes with `others`, and that face.
fn nearest_face(corner: DVec3, others: &[DVec3]) -> (DVec3, Simplex) {
    let mut best = (corner, Simplex::from_slice(&[corner]));
    for subset in 1..1_usize << others.len() {
        let chosen = others.iter().enumerate().filter(|(index, _)| subset >> index & 1 == 1);
        let mut face: Simplex = chosen.map(|(_, point)| *point).collect();
        let edges: Simplex = face.iter().map(|point| *point - corner).collect();
        if let Some(point) = project_origin(corner, &edges)
            && point.length_squared() < best.0.length_squared()
        {
            face.push(corner);
            best = (point, face);
        }
    }
    best
}

/// Where the origin falls on the face spanned by `edges` from `corner`, unless that is outside it.
fn project_origin(corner: DVec3, edges: &[DVec3]) -> Option<DVec3> {
    let solve = |a: DVec3, b: DVec3, c: DVec3| {
        let weights =
            DVec3::new(b.cross(c).dot(corner), c.cross(a).dot(corner), a.cross(b).dot(corner));
        -weights / a.cross(b).dot(c)
    };
    let (weights, point) = match *edges {
        [a] => {
            let weight = -corner.dot(a) / a.length_squared();
            (DVec3::X * weight, corner + a * weight)
        }
        [a, b] => {
            let weights = solve(a, b, a.cross(b)).with_z(0.0);
            (weights, corner + a * weights.x + b * weights.y)
        }
        [a, b, c] => (solve(a, b, c), DVec3::ZERO),
        _ => return None,
    };
    // A flat face gives NaN or infinite weights, which fail here.
    (weights.cmpge(DVec3::ZERO).all() && weights.element_sum() <= 1.0).then_some(point)
}
