//! glTF 2.0, as text or binary: the triangles of the default scene, where its nodes put them.

mod compression;
mod data;
mod json;
mod primitive;

use glam::{DMat4, DQuat, DVec3, DVec4};
use hashbrown::{HashMap, HashSet};

use self::data::{Data, Shape};
use self::json::{Document, Instancing, Node, Scene, Skin, Whole, entry};
use self::primitive::{Pose, read_primitive};
use super::{Load, text_of};
use crate::geometry::check_counts;
use crate::{Error, Mesh, require};

const INSTANCING: &str = "EXT_mesh_gpu_instancing";

/// Reads a `.gltf` or `.glb` file. `load` gives the bytes of a file that it names.
pub fn read_gltf(bytes: &[u8], load: Load) -> Result<Mesh, Error> {
    let (json, chunk) = if bytes.starts_with(b"glTF") { split_glb(bytes)? } else { (bytes, None) };
    let text = text_of(json)?;
    // Some exporters pad the JSON chunk with zeros.
    let document = Document::parse(text.trim_end_matches('\0'))?;
    let nodes = place_nodes(&document)?;
    let mut reader = SceneReader {
        data: Data::new(document, chunk, load),
        transforms: nodes.iter().copied().collect(),
        rigid_meshes: HashMap::new(),
    };
    let mut mesh = Mesh::default();
    for (node, transform) in nodes {
        reader.add_node(node, transform, &mut mesh)?;
    }
    Ok(mesh)
}

/// The JSON chunk of a `.glb` file, and its binary chunk if it has one.
fn split_glb(bytes: &[u8]) -> Result<(&[u8], Option<&[u8]>), Error> {
    let cut_short = || Error("the file is cut short or damaged; export or copy it again".into());
    let number = |at: usize| {
        let word = bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(cut_short)?;
        Ok::<usize, Error>(u32::from_le_bytes(*word) as usize)
    };
    let version = number(4)?;
    require!(version == 2, "the file is glTF {version}; export it as glTF 2.0");
    let chunk = |at: usize| bytes.get(at + 8..at + 8 + number(at)?).ok_or_else(cut_short);
    let json = chunk(12)?;
    let next = 20 + json.len();
    let has_binary = bytes.get(next + 4..next + 8) == Some(b"BIN\0");
    Ok((json, has_binary.then(|| chunk(next)).transpose()?))
}

/// The nodes of the scene, each with its transform to the scene's coordinates.
fn place_nodes(document: &Document) -> Result<Vec<(usize, DMat4)>, Error> {
    let mut open: Vec<_> =
        top_nodes(document)?.into_iter().map(|node| (node, DMat4::IDENTITY)).collect();
    let mut seen = HashSet::new();
    let mut placed = Vec::new();
    while let Some((index, parent)) = open.pop() {
        document.with("node", &document.root.nodes, index, |node: Node| {
            require!(seen.insert(index), "it has two parents, or is its own");
            let own = match node.matrix {
                Some(matrix) => DMat4::from_cols_array(&matrix),
                None => compose(node.translation, node.rotation, node.scale),
            };
            placed.push((index, parent * own));
            open.extend(node.children.iter().map(|child| (child.0, parent * own)));
            Ok(())
        })?;
    }
    Ok(placed)
}

/// Returns the top nodes of the default scene, or else of the first. In a file without scenes,
/// these are all nodes that have no parent.
fn top_nodes(document: &Document) -> Result<Vec<usize>, Error> {
    let root = &document.root;
    if !root.scenes.is_empty() {
        let index = root.scene.unwrap_or_default().0;
        let nodes = |scene: Scene| Ok(scene.nodes.iter().map(|node| node.0).collect());
        return document.with("scene", &root.scenes, index, nodes);
    }
    let mut children = HashSet::new();
    for index in 0..root.nodes.len() {
        let own = document.with("node", &root.nodes, index, |node: Node| Ok(node.children))?;
        children.extend(own.iter().map(|child| child.0));
    }
    Ok((0..root.nodes.len()).filter(|index| !children.contains(index)).collect())
}

fn compose(
    translation: Option<[f64; 3]>,
    rotation: Option<[f64; 4]>,
    scale: Option<[f64; 3]>,
) -> DMat4 {
    // A quaternion that was rounded for the file is not quite of length 1.
    let rotation = rotation.and_then(|numbers| DVec4::from(numbers).try_normalize());
    DMat4::from_scale_rotation_translation(
        scale.map_or(DVec3::ONE, DVec3::from),
        rotation.map_or(DQuat::IDENTITY, DQuat::from_vec4),
        translation.map_or(DVec3::ZERO, DVec3::from),
    )
}

struct SceneReader<'a> {
    data: Data<'a>,
    /// From each node of the scene to the scene's coordinates.
    transforms: HashMap<usize, DMat4>,
    /// The meshes that have been read for nodes without a skin or weights, which all see one shape.
    rigid_meshes: HashMap<usize, Mesh>,
}

impl SceneReader<'_> {
    fn add_node(&mut self, index: usize, transform: DMat4, all: &mut Mesh) -> Result<(), Error> {
        let Self { data, transforms, rigid_meshes } = self;
        data.document.with("node", &data.document.root.nodes, index, |node: Node| {
            let Some(mesh) = node.mesh else { return Ok(()) };
            let joints = match node.skin {
                Some(skin) => read_joints(data, skin, transforms)?,
                None => Vec::new(),
            };
            let posed;
            let shape = if node.skin.is_some() || node.weights.is_some() {
                posed = read_mesh(data, mesh, node.weights.as_deref(), &joints)?;
                &posed
            } else {
                if !rigid_meshes.contains_key(&mesh.0) {
                    rigid_meshes.insert(mesh.0, read_mesh(data, mesh, None, &[])?);
                }
                &rigid_meshes[&mesh.0]
            };
            // A skin's joints put the mesh in the scene, and its node's transform does not count.
            let transform = if joints.is_empty() { transform } else { DMat4::IDENTITY };
            for_each_instance(data, &node, |instance| append(all, shape, transform * instance))
        })
    }
}

fn read_mesh(
    data: &Data,
    index: Whole,
    weights: Option<&[f64]>,
    joints: &[DMat4],
) -> Result<Mesh, Error> {
    data.document.with("mesh", &data.document.root.meshes, index.0, |mesh: json::Mesh| {
        let pose = Pose { weights: weights.unwrap_or(&mesh.weights), joints };
        let mut all = Mesh::default();
        for primitive in &mesh.primitives {
            append(&mut all, &read_primitive(data, primitive, &pose)?, DMat4::IDENTITY)?;
        }
        Ok(all)
    })
}

/// See [`Pose::joints`].
fn read_joints(
    data: &Data,
    index: Whole,
    transforms: &HashMap<usize, DMat4>,
) -> Result<Vec<DMat4>, Error> {
    data.document.with("skin", &data.document.root.skins, index.0, |skin: Skin| {
        let mut joints = Vec::new();
        for node in &skin.joints {
            let Some(transform) = transforms.get(&node.0) else {
                return Err(Error(format!("its joint, node {}, is not in the scene", node.0)));
            };
            joints.push(*transform);
        }
        if let Some(accessor) = skin.inverse_bind_matrices {
            let numbers = data.accessor(accessor, Shape::Mat4)?;
            let (matrices, _) = numbers.as_chunks();
            require!(
                matrices.len() >= joints.len(),
                "it has fewer inverse bind matrices than joints"
            );
            for (joint, matrix) in joints.iter_mut().zip(matrices) {
                *joint *= DMat4::from_cols_array(matrix);
            }
        }
        Ok(joints)
    })
}

/// Visits the transform of each copy of a node's mesh. An ordinary node has one.
fn for_each_instance(
    data: &Data,
    node: &Node,
    mut visit: impl FnMut(DMat4) -> Result<(), Error>,
) -> Result<(), Error> {
    let Some(Instancing { attributes }) = entry(&node.extensions, INSTANCING)? else {
        return visit(DMat4::IDENTITY);
    };
    let read = |name: &str, shape: Shape| match entry(&attributes, name)? {
        Some(accessor) => data.accessor(accessor, shape),
        None => Ok(Default::default()),
    };
    let translations = read("TRANSLATION", Shape::Vec3)?;
    let rotations = read("ROTATION", Shape::Vec4)?;
    let scales = read("SCALE", Shape::Vec3)?;
    let counts = [translations.len() / 3, rotations.len() / 4, scales.len() / 3];
    // Copies that only have attributes of the game's own all lie in one place.
    let count = counts.into_iter().fold(1, usize::max);
    require!(
        counts.iter().all(|own| [0, count].contains(own)),
        "its instances have {counts:?} translations, rotations and scales, and need as many of each"
    );
    for index in 0..count {
        visit(compose(
            translations.as_chunks().0.get(index).copied(),
            rotations.as_chunks().0.get(index).copied(),
            scales.as_chunks().0.get(index).copied(),
        ))?;
    }
    Ok(())
}

fn append(all: &mut Mesh, part: &Mesh, transform: DMat4) -> Result<(), Error> {
    let first = all.vertices.len();
    check_counts(first + part.vertices.len(), all.triangles.len() + part.triangles.len())?;
    for vertex in &part.vertices {
        let placed = transform.transform_point3(vertex.as_dvec3()).as_vec3();
        require!(placed.is_finite(), "its transform puts a vertex at {placed}");
        all.vertices.push(placed);
    }
    // A mirror image has its faces inside out, unless their corners are turned round.
    let is_mirrored = transform.determinant() < 0.0;
    for triangle in &part.triangles {
        let [a, b, c] = triangle.map(|index| first as u32 + index);
        all.triangles.push(if is_mirrored { [a, c, b] } else { [a, b, c] });
    }
    Ok(())
}
