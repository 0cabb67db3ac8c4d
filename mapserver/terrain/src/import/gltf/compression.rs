//! The two kinds of compressed geometry in glTF. It is the only file that knows their decoders.

use draco_core::{DecodeLimits, DecoderBuffer, MeshDecoder};
use meshoptimizer_rs::{Workspace, codec};

use super::json::Meshopt;
use crate::geometry::{MAX_TRIANGLES, check_counts};
use crate::{Error, require};

/// The bytes of a buffer view under `EXT_meshopt_compression` or `KHR_meshopt_compression`.
pub(super) fn decode_meshopt(packed: &Meshopt, bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let damaged = |error| Error(format!("its meshopt data cannot be decoded: {error}"));
    let count = packed.count.0;
    let stride = packed.byte_stride.0;
    let workspace = &mut Workspace::default();
    let mut plain = match packed.mode.as_str() {
        "ATTRIBUTES" => codec::decode_vertex_buffer(count, stride, bytes, workspace),
        "TRIANGLES" => codec::decode_index_buffer(count, stride, bytes, workspace),
        "INDICES" => codec::decode_index_sequence(count, stride, bytes, workspace),
        other => return Err(Error(format!("{other:?} is not a mode of meshopt"))),
    }
    .map_err(damaged)?;
    match packed.filter.as_deref() {
        None | Some("NONE") => Ok(()),
        Some("QUATERNION") => codec::decode_filter_quat(&mut plain, count, stride, workspace),
        Some("EXPONENTIAL") => codec::decode_filter_exp(&mut plain, count, stride, workspace),
        Some(other) => return Err(Error(format!("the filter {other:?} is not for geometry"))),
    }
    .map_err(damaged)?;
    Ok(plain)
}

/// A primitive under `KHR_draco_mesh_compression`.
pub(super) struct DracoMesh(draco_core::Mesh);

impl DracoMesh {
    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let limits = DecodeLimits::default().with_max_faces(MAX_TRIANGLES as u64);
        let mut mesh = draco_core::Mesh::new();
        MeshDecoder::new()
            .decode(&mut DecoderBuffer::new(bytes).with_limits(limits), &mut mesh)
            .map_err(|error| Error(format!("its Draco data cannot be decoded: {error}")))?;
        check_counts(mesh.num_points(), mesh.num_faces())?;
        Ok(Self(mesh))
    }

    /// Three for each triangle.
    pub fn indices(&self) -> Vec<f64> {
        self.0.faces().iter().flatten().map(|point| point.0.into()).collect()
    }

    /// `width` numbers for each vertex.
    pub fn attribute(&self, id: usize, width: usize) -> Result<Vec<f64>, Error> {
        let Some(attribute) = self.0.attribute_by_unique_id(id as u32) else {
            return Err(Error(format!("the Draco data has no attribute {id}")));
        };
        let found = usize::from(attribute.num_components());
        require!(
            found == width,
            "Draco attribute {id} has {found} components, and must have {width}"
        );
        Ok(attribute.read_f32s(self.0.num_points(), width).into_iter().map(f64::from).collect())
    }
}
