//! The triangles of one primitive of a glTF mesh, with its morph targets and its skin applied.

use std::rc::Rc;

use glam::{DMat4, DVec3, Vec3};

use super::compression::DracoMesh;
use super::data::{Data, Shape, is_index};
use super::json::{Draco, Primitive, entry};
use crate::geometry::check_counts;
use crate::{Error, Mesh, require};

const DRACO: &str = "KHR_draco_mesh_compression";
const TRIANGLES: usize = 4;
const STRIP: usize = 5;
const FAN: usize = 6;

/// How a node bends its mesh while no animation plays.
pub(super) struct Pose<'a> {
    /// One for each morph target.
    pub weights: &'a [f64],
    /// For each joint of a skin, the transform from the mesh to the scene. Empty without a skin.
    pub joints: &'a [DMat4],
}

/// Reads one primitive. Points and lines have no surface, so they result in an empty mesh.
pub(super) fn read_primitive(
    data: &Data,
    primitive: &Primitive,
    pose: &Pose,
) -> Result<Mesh, Error> {
    let mode = primitive.mode.map_or(TRIANGLES, |mode| mode.0);
    require!(mode <= FAN, "{mode} is not a mode of glTF 2.0");
    if mode < TRIANGLES {
        return Ok(Mesh::default());
    }
    let source = Source::new(data, primitive)?;
    let Some(positions) = source.attribute("POSITION", Shape::Vec3)? else {
        return Ok(Mesh::default());
    };
    let count = positions.len() / 3;
    let triangles = source.triangles(mode, count)?;
    let targets = source.morph_targets(pose.weights, count)?;
    let influences = if pose.joints.is_empty() { Vec::new() } else { source.influences(count)? };
    Mesh::from_used(triangles, |vertex| {
        let of = |numbers: &[f64]| DVec3::from_slice(&numbers[3 * vertex..]);
        let moves = targets.iter().map(|target| target.weight * of(&target.moves));
        let position = of(&positions) + moves.sum::<DVec3>();
        let position = skinned(position, vertex, &influences, pose.joints)?;
        require!(position.as_vec3().is_finite(), "vertex {vertex} is not finite: {position}");
        Ok::<Vec3, Error>(position.as_vec3())
    })
}

struct MorphTarget {
    weight: f64,
    moves: Rc<Vec<f64>>,
}

/// Four joints for each vertex, and how much each moves it.
struct Influences {
    joints: Rc<Vec<f64>>,
    weights: Rc<Vec<f64>>,
}

fn skinned(
    position: DVec3,
    vertex: usize,
    influences: &[Influences],
    joints: &[DMat4],
) -> Result<DVec3, Error> {
    let mut sum = DVec3::ZERO;
    let mut total_weight = 0.0;
    for set in influences {
        for slot in (4 * vertex..4 * vertex + 4).filter(|slot| set.weights[*slot] != 0.0) {
            let joint = set.joints[slot];
            require!(
                is_index(joint, joints.len()),
                "vertex {vertex} uses joint {joint} of {}",
                joints.len()
            );
            sum += joints[joint as usize].transform_point3(position) * set.weights[slot];
            total_weight += set.weights[slot];
        }
    }
    Ok(if total_weight > 0.0 { sum / total_weight } else { position })
}

/// Where a primitive's numbers come from: its accessors, or its compressed mesh.
struct Source<'a> {
    data: &'a Data<'a>,
    primitive: &'a Primitive<'a>,
    compressed: Option<(Draco, DracoMesh)>,
}

impl<'a> Source<'a> {
    fn new(data: &'a Data<'a>, primitive: &'a Primitive<'a>) -> Result<Self, Error> {
        data.document.check_extensions(&primitive.extensions, &[DRACO])?;
        let mut compressed = None;
        if let Some(draco) = entry::<Draco>(&primitive.extensions, DRACO)? {
            let mesh = DracoMesh::decode(&data.view(draco.buffer_view)?.bytes)?;
            compressed = Some((draco, mesh));
        }
        Ok(Self { data, primitive, compressed })
    }

    fn attribute(&self, name: &str, shape: Shape) -> Result<Option<Rc<Vec<f64>>>, Error> {
        let Some(accessor) = entry(&self.primitive.attributes, name)? else { return Ok(None) };
        if let Some((draco, mesh)) = &self.compressed
            && let Some(id) = draco.attributes.get(name)
        {
            let numbers = self
                .data
                .with_accessor(accessor, shape, |_| mesh.attribute(id.0, shape.width()))?;
            return Ok(Some(Rc::new(numbers)));
        }
        self.data.accessor(accessor, shape).map(Some)
    }

    fn triangles(&self, mode: usize, vertices: usize) -> Result<Vec<[u32; 3]>, Error> {
        // Draco always gives separate triangles.
        let mode = if self.compressed.is_some() { TRIANGLES } else { mode };
        let indices = match (&self.compressed, self.primitive.indices) {
            (Some((_, mesh)), _) => Rc::new(mesh.indices()),
            (None, Some(accessor)) => self.data.accessor(accessor, Shape::Scalar)?,
            (None, None) => Rc::new((0..vertices).map(|index| index as f64).collect()),
        };
        for index in indices.iter() {
            require!(is_index(*index, vertices), "a triangle uses vertex {index} of {vertices}");
        }
        let stride = if mode == TRIANGLES { 3 } else { 1 };
        check_counts(vertices, indices.len() / stride)?;
        let triangle = |(number, corners): (usize, &[f64])| match mode {
            FAN => [indices[0], corners[1], corners[2]],
            STRIP if number % 2 == 1 => [corners[0], corners[2], corners[1]],
            _ => [corners[0], corners[1], corners[2]],
        };
        let triangles = indices.windows(3).step_by(stride).enumerate().map(triangle);
        Ok(triangles.map(|corners| corners.map(|index| index as u32)).collect())
    }

    /// Returns the morph targets that move vertices in this pose.
    fn morph_targets(&self, weights: &[f64], vertices: usize) -> Result<Vec<MorphTarget>, Error> {
        let mut targets = Vec::new();
        for (attributes, weight) in self.primitive.targets.iter().zip(weights.iter().copied()) {
            if weight != 0.0
                && let Some(accessor) = entry(attributes, "POSITION")?
            {
                let moves = self.data.accessor(accessor, Shape::Vec3)?;
                require!(
                    moves.len() == 3 * vertices,
                    "a morph target does not have {vertices} vertices"
                );
                targets.push(MorphTarget { weight, moves });
            }
        }
        Ok(targets)
    }

    fn influences(&self, vertices: usize) -> Result<Vec<Influences>, Error> {
        let mut sets = Vec::new();
        while let Some(joints) = self.attribute(&format!("JOINTS_{}", sets.len()), Shape::Vec4)? {
            let weights = self
                .attribute(&format!("WEIGHTS_{}", sets.len()), Shape::Vec4)?
                .unwrap_or_default();
            require!(
                joints.len() == 4 * vertices && weights.len() == 4 * vertices,
                "it does not have joints and weights for each of its {vertices} vertices"
            );
            sets.push(Influences { joints, weights });
        }
        Ok(sets)
    }
}
