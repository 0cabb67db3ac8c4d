//! Wavefront OBJ. Only vertices and faces matter, so no material file is needed.

use glam::{Vec2, Vec3};

use super::without_bom;
use crate::geometry::check_counts;
use crate::{Error, Mesh, require};

/// Cutting a concave face into triangles takes time with the cube of this at worst.
const MAX_FACE_CORNERS: usize = 1024;

/// Reads every object of a file into one mesh.
pub fn read_obj(bytes: &[u8]) -> Result<Mesh, Error> {
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    require!(!is_utf16, "the file is UTF-16; save it as UTF-8");
    // Names and comments may be in any encoding, and materials may be missing.
    let mut kept = Vec::new();
    let mut vertices = 0;
    let mut faces = 0;
    for line in without_bom(bytes).split(|byte| *byte == b'\n') {
        let line = line.split(|byte| *byte == b'#').next().unwrap_or_default().trim_ascii();
        match line.split(u8::is_ascii_whitespace).next() {
            Some(b"v") => vertices += 1,
            Some(b"f") => faces += 1,
            Some(b"vt" | b"vn") => {}
            _ => continue,
        }
        check_counts(vertices, faces)?;
        kept.extend_from_slice(line);
        kept.push(b'\n');
    }
    let options =
        tobj::LoadOptions { ignore_points: true, ignore_lines: true, ..Default::default() };
    let (models, _) = tobj::load_obj_buf(&mut &kept[..], &options, |_| Ok(Default::default()))
        .map_err(|error| Error(format!("this is not a valid OBJ file: {error}")))?;
    let mut mesh = Mesh::default();
    for tobj::Model { mesh: part, .. } in models {
        let first = mesh.vertices.len() as u32;
        mesh.vertices.extend(part.positions.chunks_exact(3).map(Vec3::from_slice));
        // The sizes are left out when every face is a triangle.
        let mut sizes = part.face_arities.iter().map(|size| *size as usize);
        let mut rest = &part.indices[..];
        while let Some((face, later)) = rest.split_at_checked(sizes.next().unwrap_or(3)) {
            let corners = face.len();
            require!(
                corners <= MAX_FACE_CORNERS,
                "a face has {corners} corners, and the limit is {MAX_FACE_CORNERS}; export triangles"
            );
            add_face(face.iter().map(|index| first + index).collect(), &mut mesh);
            check_counts(mesh.vertices.len(), mesh.triangles.len())?;
            rest = later;
        }
    }
    Ok(mesh)
}

/// Cuts off one ear after another. A fan, as `tobj` makes, would close a doorway in a concave face.
fn add_face(mut face: Vec<u32>, mesh: &mut Mesh) {
    let Some(origin) = face.first().map(|index| mesh.vertices[*index as usize]) else { return };
    let place = |index: u32| mesh.vertices[index as usize] - origin;
    let normal: Vec3 = face.windows(2).map(|pair| place(pair[0]).cross(place(pair[1]))).sum();
    let normal = normal.normalize_or(Vec3::Z);
    let across = normal.any_orthonormal_vector();
    let flat =
        |index: u32| Vec2::new(place(index).dot(across), place(index).dot(normal.cross(across)));
    while face.len() >= 3 {
        let ear = |at: usize| [at + face.len() - 1, at, at + 1].map(|it| face[it % face.len()]);
        let is_ear = |at: &usize| {
            let [a, b, c] = ear(*at).map(flat);
            let holds = |point: Vec2| {
                let is_left = |(from, to): (Vec2, Vec2)| (to - from).perp_dot(point - from) >= 0.0;
                ![a, b, c].contains(&point) && [(a, b), (b, c), (c, a)].into_iter().all(is_left)
            };
            (b - a).perp_dot(c - a) > 0.0 && !face.iter().copied().map(flat).any(holds)
        };
        let at = (1..face.len()).find(is_ear).unwrap_or(0);
        mesh.triangles.push(ear(at));
        face.remove(at);
    }
}
