//! The parts of a glTF file that bear on geometry. Each object is parsed only when it is used, so
//! that nothing else in the file can be at fault.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::import::quote;
use crate::{Error, require};

/// An index or a size. The specification lets a file write 3 as `3.0`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Whole(pub usize);

impl TryFrom<f64> for Whole {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        if f64::from(number as u32) == number {
            Ok(Self(number as usize))
        } else {
            Err(format!("{number} is not a whole number from 0 to {}", u32::MAX))
        }
    }
}

pub(super) type Extensions<'a> = BTreeMap<String, &'a RawValue>;
/// The accessor of each attribute, by the attribute's name.
pub(super) type Attributes<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Root<'a> {
    extensions_required: Vec<String>,
    pub scene: Option<Whole>,
    pub scenes: Vec<&'a RawValue>,
    pub nodes: Vec<&'a RawValue>,
    pub meshes: Vec<&'a RawValue>,
    pub skins: Vec<&'a RawValue>,
    pub accessors: Vec<&'a RawValue>,
    pub buffer_views: Vec<&'a RawValue>,
    pub buffers: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Scene {
    pub nodes: Vec<Whole>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Node<'a> {
    pub children: Vec<Whole>,
    pub matrix: Option<[f64; 16]>,
    pub translation: Option<[f64; 3]>,
    pub rotation: Option<[f64; 4]>,
    pub scale: Option<[f64; 3]>,
    pub mesh: Option<Whole>,
    pub skin: Option<Whole>,
    pub weights: Option<Vec<f64>>,
    pub extensions: Extensions<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Instancing<'a> {
    pub attributes: Attributes<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Mesh<'a> {
    pub primitives: Vec<Primitive<'a>>,
    pub weights: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Primitive<'a> {
    pub attributes: Attributes<'a>,
    pub indices: Option<Whole>,
    pub mode: Option<Whole>,
    #[serde(default)]
    pub targets: Vec<Attributes<'a>>,
    #[serde(default)]
    pub extensions: Extensions<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Draco {
    pub buffer_view: Whole,
    /// The id of each attribute within the compressed mesh.
    pub attributes: BTreeMap<String, Whole>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Skin {
    pub joints: Vec<Whole>,
    pub inverse_bind_matrices: Option<Whole>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Accessor<'a> {
    pub buffer_view: Option<Whole>,
    #[serde(default)]
    pub byte_offset: Whole,
    pub component_type: Whole,
    #[serde(default)]
    pub normalized: bool,
    pub count: Whole,
    #[serde(rename = "type")]
    pub shape: String,
    pub sparse: Option<Sparse>,
    #[serde(default)]
    pub extensions: Extensions<'a>,
}

#[derive(Deserialize)]
pub(super) struct Sparse {
    pub count: Whole,
    pub indices: SparsePart,
    pub values: SparsePart,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SparsePart {
    pub buffer_view: Whole,
    #[serde(default)]
    pub byte_offset: Whole,
    /// Only the indices have one of their own.
    #[serde(default)]
    pub component_type: Whole,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct BufferView<'a> {
    pub buffer: Whole,
    #[serde(default)]
    pub byte_offset: Whole,
    pub byte_length: Whole,
    /// 0 where the elements lie end to end.
    #[serde(default)]
    pub byte_stride: Whole,
    #[serde(default)]
    pub extensions: Extensions<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Meshopt {
    pub buffer: Whole,
    #[serde(default)]
    pub byte_offset: Whole,
    pub byte_length: Whole,
    pub byte_stride: Whole,
    pub count: Whole,
    pub mode: String,
    pub filter: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Buffer<'a> {
    pub uri: Option<String>,
    pub extensions: Extensions<'a>,
}

#[derive(Deserialize)]
struct Header {
    asset: Asset,
}

#[derive(Deserialize)]
struct Asset {
    /// Text by the specification, and a number in some files.
    version: serde_json::Value,
}

pub(super) struct Document<'a> {
    text: &'a str,
    pub root: Root<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        require!(!text.trim().is_empty(), "the file is empty; export it again");
        let invalid = |error: serde_json::Error| {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let found = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
            Error(format!("this is not a valid glTF file: {error}, before {}", quote(found)))
        };
        let header: Header = serde_json::from_str(text).map_err(invalid)?;
        let version = header.asset.version.to_string();
        require!(
            version.trim_start_matches('"').starts_with('2'),
            "the file is glTF {version}; export it as glTF 2.0"
        );
        Ok(Self { text, root: serde_json::from_str(text).map_err(invalid)? })
    }

    /// Parses one object of a list of the root, and does `work` with it. An error names the object.
    pub fn with<T: Deserialize<'a>, R>(
        &self,
        what: &str,
        list: &[&'a RawValue],
        index: usize,
        work: impl FnOnce(T) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let Some(raw) = list.get(index) else {
            return Err(Error(format!("there is no {what} {index}; the file has {}", list.len())));
        };
        parse(raw).and_then(work).map_err(|cause| {
            let start = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
            let line = 1 + self.text[..start].matches('\n').count();
            Error(format!("{what} {index} (line {line}): {cause}"))
        })
    }

    /// Refuses an object that holds geometry, if it has a required extension that is not `known`.
    pub fn check_extensions(&self, extensions: &Extensions, known: &[&str]) -> Result<(), Error> {
        for name in extensions.keys() {
            let is_known = known.contains(&name.as_str()) || name.starts_with("KHR_materials_");
            require!(
                is_known || !self.root.extensions_required.contains(name),
                "it needs the extension {name:?}, which cannot be read; export the file without it"
            );
        }
        Ok(())
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, Error> {
    serde_json::from_str(raw.get()).map_err(|error| {
        // The place that it names is within the object, and would mislead.
        let place = format!(" at line {} column {}", error.line(), error.column());
        Error(error.to_string().replace(&place, ""))
    })
}

/// Parses the entry of an object's extensions or attributes that has this name, if there is one.
pub(super) fn entry<'a, T: Deserialize<'a>>(
    entries: &BTreeMap<String, &'a RawValue>,
    name: &str,
) -> Result<Option<T>, Error> {
    let parsed = entries.get(name).map(|raw| parse(raw)).transpose();
    parsed.map_err(|cause| Error(format!("{name}: {cause}")))
}
