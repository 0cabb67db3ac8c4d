//! Reads the file that `fangate bake` is given, by its ending.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fangate_map::read_asset;
use fangate_map_terrain::Mesh;
use fangate_map_terrain::import::{
    FirstRow, Heightmap, RawLayout, Sample, Up, read_gltf, read_obj,
};

/// What a file does not say about itself.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct InputOptions {
    /// The axis that points up in the mesh [default: y]
    #[arg(long, value_name = "AXIS", value_parser = ["y", "z"], ignore_case = true)]
    up: Option<String>,
    /// Metres for each of the mesh's units, or between a heightmap's pixels [default: 1]
    #[arg(long, value_name = "METRES")]
    scale: Option<f32>,
    /// Turn each face round, for a mesh whose rooms are taken for solid shapes
    #[arg(long)]
    flip_faces: bool,
    /// The height of white in a heightmap, where black is 0
    #[arg(long, value_name = "METRES")]
    white: Option<f32>,
    /// The edge of the map at which a heightmap begins [default: south for Unity's .raw, or else north]
    #[arg(long, value_name = "EDGE", value_parser = ["north", "south"])]
    first_row: Option<String>,
    /// The pixels in a row of a .raw, .r8, .r16 or .r32 heightmap that is not square
    #[arg(long, value_name = "PIXELS")]
    columns: Option<u32>,
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let bytes = read_asset(path)?;
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        "{} is a pointer of Git LFS; fetch the real file with `git lfs pull`",
        path.display()
    );
    Ok(bytes)
}

impl InputOptions {
    /// Reads `input` as a mesh in metres, with z up.
    pub fn read(&self, input: &Path) -> Result<Mesh> {
        let scale = self.scale.unwrap_or(1.0);
        ensure!(scale > 0.0 && scale.is_finite(), "--scale is {scale}; use a number above 0");
        let mut mesh = match extension(input).as_str() {
            "obj" | "gltf" | "glb" => self.read_mesh(input, scale)?,
            _ if is_heightmap(input) => self.read_heightmap(input, scale)?,
            _ => bail!(
                "its name must end in .obj, .gltf or .glb for a mesh, in .png, .raw, .r8, .r16 or \
                 .r32 for a heightmap, or in .toml for content; export it as one of these"
            ),
        };
        if self.flip_faces {
            mesh.flip_faces();
        }
        Ok(mesh)
    }

    fn read_mesh(&self, input: &Path, scale: f32) -> Result<Mesh> {
        ensure!(
            self.white.is_none() && self.first_row.is_none() && self.columns.is_none(),
            "--white, --first-row and --columns are only for a heightmap"
        );
        let beside = |name: &str| {
            let path = input.parent().unwrap_or(Path::new("")).join(name);
            read_file(&path).map_err(|error| format!("{error:#}").replace(char::is_control, " "))
        };
        let bytes = read_file(input)?;
        let mesh =
            if extension(input) == "obj" { read_obj(&bytes) } else { read_gltf(&bytes, &beside) };
        let is_z_up = self.up.as_ref().is_some_and(|axis| axis.eq_ignore_ascii_case("z"));
        Ok(mesh?.converted(if is_z_up { Up::Z } else { Up::Y }, scale))
    }

    fn read_heightmap(&self, input: &Path, scale: f32) -> Result<Mesh> {
        let white =
            self.white.context("a heightmap needs --white, the height of white in metres")?;
        ensure!(white > 0.0 && white.is_finite(), "--white is {white}; use a number above 0");
        let bytes = read_file(input)?;
        let (heightmap, usual_first_row) = if extension(input) == "png" {
            ensure!(self.columns.is_none(), "--columns is not for a PNG, which states its size");
            (Heightmap::from_png(&bytes)?, FirstRow::North)
        } else {
            let (layout, first_row) = raw_layout(input, bytes.len())?;
            let layout = RawLayout { columns: self.columns.or(layout.columns), ..layout };
            (Heightmap::from_raw(&bytes, layout)?, first_row)
        };
        let first_row = match self.first_row.as_deref() {
            Some("north") => FirstRow::North,
            Some(_) => FirstRow::South,
            None => usual_first_row,
        };
        let [columns, rows] = heightmap.size();
        let edge = if first_row == FirstRow::North { "north" } else { "south" };
        writeln!(
            std::io::stdout(),
            "Read {columns} by {rows} pixels, with the first row to the {edge}."
        )?;
        Ok(heightmap.to_mesh(scale, white, first_row)?)
    }
}

/// How the engines lay out a heightmap of this name and length, which has no header.
fn raw_layout(input: &Path, length: usize) -> Result<(RawLayout, FirstRow)> {
    let description = input.with_extension("json");
    let (sample, first_row) = match extension(input).as_str() {
        "r8" => (Sample::U8, FirstRow::North),
        "r16" => (Sample::U16, FirstRow::North),
        "r32" => (Sample::F32, FirstRow::North),
        _ if description.is_file() => {
            let layout = RawLayout::from_unreal_json(&read_file(&description)?);
            let layout = layout.with_context(|| format!("cannot use {}", description.display()))?;
            return Ok((layout, FirstRow::North));
        }
        _ => (Sample::of_raw_file(length), FirstRow::South),
    };
    Ok((RawLayout { sample, columns: None }, first_row))
}

pub(super) fn is_heightmap(path: &Path) -> bool {
    matches!(extension(path).as_str(), "png" | "raw" | "r8" | "r16" | "r32")
}
