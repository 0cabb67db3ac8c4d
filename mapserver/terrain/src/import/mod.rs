//! Reads meshes as modelling tools and engines export them.

mod gltf;
mod heightmap;
mod obj;

use glam::Vec3;

pub use self::gltf::read_gltf;
pub use self::heightmap::read_heightmap;
pub use self::obj::read_obj;
use crate::Mesh;

/// The axis that points up in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Up {
    /// As in glTF and most OBJ files. The file's x, y and z become x, z and -y.
    Y,
    /// As in the map.
    Z,
}

impl Mesh {
    /// Turns it so that z is up, without mirroring it, and scales it to metres.
    #[must_use]
    pub fn converted(mut self, up: Up, metres_per_unit: f32) -> Self {
        for vertex in &mut self.vertices {
            let turned =
                if up == Up::Y { Vec3::new(vertex.x, -vertex.z, vertex.y) } else { *vertex };
            *vertex = turned * metres_per_unit;
        }
        self
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}
