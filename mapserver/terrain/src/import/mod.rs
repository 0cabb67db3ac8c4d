//! Reads meshes and heightmaps as modelling tools and engines export them. Only what bears on
//! geometry is read, so nothing else in a file can be at fault.

mod gltf;
mod heightmap;
mod obj;

use std::borrow::Cow;

use glam::Vec3;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

pub use self::gltf::read_gltf;
pub use self::heightmap::{FirstRow, Heightmap, RawLayout, Sample};
pub use self::obj::read_obj;
use crate::{Error, Mesh, require};

/// A message quotes at most this many characters of a file.
const MAX_QUOTE: usize = 40;

/// A function that returns the bytes of a file that another file names, or the reason why it
/// cannot.
pub type Load<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>, String>;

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

    /// Makes each triangle face the other way.
    pub fn flip_faces(&mut self) {
        for triangle in &mut self.triangles {
            triangle.swap(1, 2);
        }
    }

    /// A mesh of only those vertices that the triangles use. `vertex` gives one by its old index.
    fn from_used(
        mut triangles: Vec<[u32; 3]>,
        vertex: impl Fn(usize) -> Result<Vec3, Error>,
    ) -> Result<Self, Error> {
        let mut vertices = Vec::new();
        let mut numbers = HashMap::new();
        for corner in triangles.as_flattened_mut() {
            *corner = match numbers.entry(*corner) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    vertices.push(vertex(*corner as usize)?);
                    *unknown.insert(vertices.len() as u32 - 1)
                }
            };
        }
        Ok(Self { vertices, triangles })
    }
}

/// The start of a file's text for a message, with its control characters escaped.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_QUOTE).collect::<String>())
}

/// Names and comments may be in any encoding that extends ASCII, since they are not used.
fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let is_wide = bytes.iter().take(4).any(|byte| *byte == 0);
    require!(!is_wide, "the file is UTF-16, or is not text; save it as UTF-8");
    Ok(String::from_utf8_lossy(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)))
}
