//! Wavefront OBJ. Only vertices and faces matter, so normals, textures and materials are not read.

use glam::{Vec2, Vec3};

use super::{quote, text_of};
use crate::geometry::check_counts;
use crate::{Error, Mesh, require};

/// Cutting a concave face into triangles takes time with the cube of this at worst.
const MAX_FACE_CORNERS: usize = 1024;

/// Reads every object of a file into one mesh.
pub fn read_obj(bytes: &[u8]) -> Result<Mesh, Error> {
    let text = text_of(bytes)?;
    let mut file = Contents::default();
    let mut lines = (1..).zip(lines_of(&text)).peekable();
    while let Some((number, line)) = lines.next() {
        let mut statement = std::borrow::Cow::from(line);
        // A name that ends in a backslash, such as a folder on Windows, must not hide a vertex.
        while statement.ends_with('\\') {
            let next = lines.next_if(|(_, next)| {
                keyword_of(next).0 == Keyword::Other || !starts_with_letter(next)
            });
            let joined = statement.to_mut();
            joined.pop();
            joined.push(' ');
            joined.push_str(next.map_or("", |(_, next)| next));
        }
        file.read_statement(&statement, number).map_err(|cause| at_line(number, cause))?;
    }
    file.into_mesh()
}

fn at_line(number: usize, cause: Error) -> Error {
    Error(format!("line {number}: {cause}"))
}

/// The lines without their comments, whichever system ended them.
fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    // Files that were joined have a byte order mark in the middle, and some old ones end in Ctrl-Z.
    let is_blank = |it: char| it.is_whitespace() || ['\u{feff}', '\u{1a}', '\0'].contains(&it);
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.map(move |line| line.split('#').next().unwrap_or_default().trim_matches(is_blank))
}

fn starts_with_letter(line: &str) -> bool {
    line.starts_with(|it: char| it.is_ascii_alphabetic())
}

#[derive(PartialEq)]
enum Keyword {
    Vertex,
    Face,
    /// A free-form surface, such as NURBS.
    Surface,
    /// The statement includes another file.
    Call,
    /// The statement has no bearing on surfaces.
    Other,
}

/// A statement's keyword, and what follows it.
fn keyword_of(statement: &str) -> (Keyword, &str) {
    let rest = statement.trim_start_matches(|it: char| it.is_ascii_alphabetic() || it == '_');
    let word = &statement[..statement.len() - rest.len()];
    let known = [
        ("v", Keyword::Vertex),
        ("f", Keyword::Face),
        ("fo", Keyword::Face),
        ("surf", Keyword::Surface),
        ("call", Keyword::Call),
    ];
    let found = known.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
    (found.map_or(Keyword::Other, |(_, keyword)| keyword), rest)
}

struct Face {
    line: usize,
    corners: usize,
}

#[derive(Default)]
struct Contents {
    vertices: Vec<Vec3>,
    faces: Vec<Face>,
    /// The corners of all faces, counted from 0. A face may come before its vertices.
    corners: Vec<u32>,
}

impl Contents {
    fn read_statement(&mut self, statement: &str, line: usize) -> Result<(), Error> {
        match keyword_of(statement) {
            (Keyword::Vertex, rest) => self.vertices.push(read_vertex(rest)?),
            (Keyword::Face, rest) => self.read_face(rest, line)?,
            (Keyword::Surface, _) => {
                return Err(Error(
                    "a free-form surface cannot be read; export it as polygons".into(),
                ));
            }
            (Keyword::Call, _) => {
                return Err(Error(
                    "`call` cannot be followed; export everything as one file".into(),
                ));
            }
            // What starts with no keyword may be a damaged vertex, or the rest of a face.
            (Keyword::Other, _) => {
                require!(
                    statement.trim().is_empty()
                        || starts_with_letter(statement)
                        || statement.starts_with("//"),
                    "{} is not a statement of OBJ; a comment starts with #, and a line that goes on ends in \\",
                    quote(statement)
                );
            }
        }
        check_counts(self.vertices.len(), self.corners.len() - 2 * self.faces.len())
    }

    fn read_face(&mut self, text: &str, line: usize) -> Result<(), Error> {
        let first = self.corners.len();
        let vertices = self.vertices.len();
        for word in text.split_whitespace() {
            let number = word.split('/').next().and_then(|number| number.parse::<i32>().ok());
            let index = match number {
                Some(number @ 1..) => Some(number as usize - 1),
                Some(number @ ..0) => vertices.checked_add_signed(number as isize),
                Some(0) | None => None,
            };
            let Some(index) = index else {
                return Err(Error(format!(
                    "{} names no vertex; count from 1, or back from -1 over the {vertices} before it",
                    quote(word)
                )));
            };
            self.corners.push(index as u32);
        }
        let corners = self.corners.len() - first;
        require!(
            corners <= MAX_FACE_CORNERS,
            "a face has {corners} corners, and the limit is {MAX_FACE_CORNERS}; export triangles"
        );
        // Some exporters write a loose point or edge as a face. It has no surface.
        if corners < 3 {
            self.corners.truncate(first);
        } else {
            self.faces.push(Face { line, corners });
        }
        Ok(())
    }

    fn into_mesh(self) -> Result<Mesh, Error> {
        let mut triangles = Vec::new();
        let mut rest = &self.corners[..];
        for face in &self.faces {
            let corners = rest.split_off(..face.corners).expect("each face has listed its corners");
            self.check_corners(corners).map_err(|cause| at_line(face.line, cause))?;
            add_face(corners, &self.vertices, &mut triangles);
        }
        Mesh::from_used(triangles, |index| Ok(self.vertices[index]))
    }

    fn check_corners(&self, corners: &[u32]) -> Result<(), Error> {
        for index in corners {
            let number = index + 1;
            let Some(vertex) = self.vertices.get(*index as usize) else {
                let count = self.vertices.len();
                return Err(Error(format!(
                    "a face uses vertex {number}, and the file has {count}"
                )));
            };
            require!(
                vertex.is_finite(),
                "a face uses vertex {number}, which is not finite: {vertex}"
            );
        }
        Ok(())
    }
}

/// A weight or a colour may follow the coordinates.
fn read_vertex(text: &str) -> Result<Vec3, Error> {
    let mut words = text.split_whitespace();
    let mut vertex = Vec3::ZERO;
    for axis in 0..3 {
        let Some(word) = words.next() else {
            return Err(Error("a vertex needs three numbers, with spaces between them".into()));
        };
        vertex[axis] = word.parse().map_err(|_| {
            let advice = if word.contains(',') { "; write decimals with a point" } else { "" };
            Error(format!("{} is not a number{advice}", quote(word)))
        })?;
    }
    Ok(vertex)
}

/// Cuts off one ear after another. A fan of triangles would close a doorway in a concave face.
fn add_face(corners: &[u32], vertices: &[Vec3], triangles: &mut Vec<[u32; 3]>) {
    if let [a, b, c] = *corners {
        triangles.push([a, b, c]);
        return;
    }
    let mut face = corners.to_vec();
    let origin = vertices[face[0] as usize];
    let place = |index: u32| vertices[index as usize] - origin;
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
        triangles.push(ear(at));
        face.remove(at);
    }
}
