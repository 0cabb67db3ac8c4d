//! glTF 2.0, as text or binary: the triangles of the default scene, where its nodes put them.

use base64::Engine;
use glam::{Mat4, Vec3};
use gltf::accessor::{DataType, Dimensions};
use gltf::buffer::Source;
use gltf::mesh::Mode;
use gltf::{Accessor, Document, Gltf, Primitive, Semantic};

use super::without_bom;
use crate::geometry::check_counts;
use crate::{Error, Mesh, require};

/// Required extensions that change how geometry is stored. Others, such as materials', do not matter.
const COMPRESSIONS: [&str; 4] = ["draco", "meshopt", "quantization", "instancing"];

/// Reads a `.gltf` or `.glb` file. `load` gives the bytes of a file that it names.
pub fn read_gltf(
    bytes: &[u8],
    load: &dyn Fn(&str) -> Result<Vec<u8>, String>,
) -> Result<Mesh, Error> {
    let (document, blob) = parse(without_bom(bytes))?;
    let mut blob = blob;
    let mut buffers = Vec::new();
    for buffer in document.buffers() {
        buffers.push(match buffer.source() {
            Source::Bin => blob.take().unwrap_or_default(),
            Source::Uri(uri) => read_buffer(uri, load).map_err(Error)?,
        });
    }
    let mut mesh = Mesh::default();
    let scene = document.default_scene().or_else(|| document.scenes().next());
    let mut open: Vec<_> =
        scene.iter().flat_map(|it| it.nodes()).map(|it| (it, Mat4::IDENTITY)).collect();
    let mut is_seen = vec![false; document.nodes().len()];
    while let Some((node, parent)) = open.pop() {
        let index = node.index();
        require!(
            !std::mem::replace(&mut is_seen[index], true),
            "node {index} has two parents, or is its own"
        );
        let transform = parent * Mat4::from_cols_array_2d(&node.transform().matrix());
        for primitive in node.mesh().iter().flat_map(gltf::Mesh::primitives) {
            add_primitive(&primitive, transform, &buffers, &mut mesh)?;
        }
        open.extend(node.children().map(|child| (child, transform)));
    }
    Ok(mesh)
}

fn parse(bytes: &[u8]) -> Result<(Document, Option<Vec<u8>>), Error> {
    let invalid = |error| Error(format!("this is not a valid glTF file: {error}"));
    if let Some([b'g', b'l', b'T', b'F', _, _, _, _, length @ ..]) = bytes.first_chunk::<12>() {
        let length = u32::from_le_bytes(*length) as usize;
        require!((12..=bytes.len()).contains(&length), "the file is cut short or damaged");
    }
    let Gltf { document, blob } = Gltf::from_slice_without_validation(bytes).map_err(invalid)?;
    let mut root = document.into_json();
    for name in std::mem::take(&mut root.extensions_required) {
        require!(
            !COMPRESSIONS.iter().any(|word| name.contains(word)),
            "the file needs the extension {name:?}; export it without compression or instancing"
        );
    }
    // The crate's own validation uses these indices before it checks them.
    let primitives = root.meshes.iter().flat_map(|mesh| &mesh.primitives);
    for accessor in primitives.flat_map(|it| it.attributes.values()).map(|it| it.value()) {
        require!(
            accessor < root.accessors.len(),
            "a mesh uses accessor {accessor}, which is missing"
        );
    }
    Ok((Document::from_json(root).map_err(invalid)?, blob))
}

fn read_buffer(
    uri: &str,
    load: &dyn Fn(&str) -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    match uri.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
        Some((_, text)) => base64::engine::general_purpose::STANDARD
            .decode(text)
            .map_err(|error| format!("an embedded buffer is not base64: {error}")),
        None => load(&percent_encoding::percent_decode_str(uri).decode_utf8_lossy()),
    }
}

/// The crate's readers trust an accessor's type, count and stride.
fn check_accessor(accessor: &Accessor, types: &[DataType], shape: Dimensions) -> Result<(), Error> {
    let is_plain = accessor.sparse().is_none()
        && accessor.view().is_some_and(|view| {
            let sizes = [view.offset(), view.length(), accessor.offset(), accessor.count()];
            sizes.iter().all(|size| *size <= u32::MAX as usize)
                && view.stride().is_none_or(|stride| stride >= accessor.size())
        });
    require!(
        is_plain
            && accessor.count() > 0
            && types.contains(&accessor.data_type())
            && accessor.dimensions() == shape,
        "accessor {} is empty, sparse or of the wrong type",
        accessor.index()
    );
    Ok(())
}

fn add_primitive(
    primitive: &Primitive,
    transform: Mat4,
    buffers: &[Vec<u8>],
    mesh: &mut Mesh,
) -> Result<(), Error> {
    let mode = primitive.mode();
    let has_faces = matches!(mode, Mode::Triangles | Mode::TriangleStrip | Mode::TriangleFan);
    let Some(positions) = primitive.get(&Semantic::Positions).filter(|_| has_faces) else {
        return Ok(());
    };
    check_accessor(&positions, &[DataType::F32], Dimensions::Vec3)?;
    let first = mesh.vertices.len();
    let count = positions.count();
    let corners = primitive.indices().map_or(count, |indices| indices.count());
    check_counts(first + count, mesh.triangles.len() + corners / 3)?;
    let short = || Error("a buffer is shorter than its accessors say".into());
    let reader = primitive.reader(|buffer| buffers.get(buffer.index()).map(Vec::as_slice));
    let indices: Vec<u32> = match primitive.indices() {
        Some(accessor) => {
            check_accessor(
                &accessor,
                &[DataType::U8, DataType::U16, DataType::U32],
                Dimensions::Scalar,
            )?;
            reader.read_indices().ok_or_else(short)?.into_u32().collect()
        }
        None => (0..count as u32).collect(),
    };
    for index in &indices {
        require!((*index as usize) < count, "a triangle uses vertex {index} of {count}");
    }
    let positions = reader.read_positions().ok_or_else(short)?;
    mesh.vertices.extend(positions.map(|it| transform.transform_point3(Vec3::from(it))));
    let is_mirrored = transform.determinant() < 0.0;
    let stride = if mode == Mode::Triangles { 3 } else { 1 };
    for (number, corners) in indices.windows(3).step_by(stride).enumerate() {
        let lead = if mode == Mode::TriangleFan { indices[0] } else { corners[0] };
        let mut triangle = [lead, corners[1], corners[2]].map(|index| first as u32 + index);
        if is_mirrored != (mode == Mode::TriangleStrip && number % 2 == 1) {
            triangle.swap(1, 2);
        }
        mesh.triangles.push(triangle);
    }
    Ok(())
}
