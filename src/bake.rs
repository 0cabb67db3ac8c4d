//! `fangate bake`: turns a mesh, a heightmap or a map's walls into a terrain file.

mod input;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fangate_map::messages::Vec3;
use fangate_map::{MAX_ASSET_BYTES, read_asset, read_content_files};
use fangate_map_terrain::{Geometry, Mesh, Offsets, Terrain, Walker};
use indicatif::{ProgressBar, ProgressStyle};

use self::input::{InputOptions, extension, is_heightmap};

/// Sizes that differ by less are the same, apart from rounding.
const SIZE_TOLERANCE_METRES: f32 = 0.01;

/// The arguments of `fangate bake`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  fangate bake town.glb --picture town.png
  fangate bake keep.obj --up z --scale 0.01
  fangate bake hills.png --scale 2 --white 40 --out hills.terrain
  fangate bake builtin:bestiary town.toml --check")]
pub struct Bake {
    /// One mesh (.obj, .gltf, .glb) or heightmap (.png, .raw, .r8, .r16, .r32), or the content files of a map that has a [terrain] table
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// The file to write [default: the input's name, ending in .terrain]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write no terrain. For content, name each start, spawner, object and portal that is off the ground or cannot be reached
    #[arg(long, conflicts_with = "out")]
    check: bool,
    /// Also draw what is walkable, from above, as a PNG
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    #[command(flatten)]
    mesh: MeshOptions,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "For a mesh or a heightmap")]
struct MeshOptions {
    #[command(flatten)]
    input: InputOptions,
    /// The offset that the level's first bake printed, so that its content and stored characters stay in place [default: that of the file to be replaced]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_offset, allow_hyphen_values = true)]
    offset: Option<Vec3>,
    /// How far a body keeps from walls [default: 0.4]
    #[arg(long, value_name = "METRES")]
    radius: Option<f32>,
    /// The headroom that it needs [default: 1.8]
    #[arg(long, value_name = "METRES")]
    height: Option<f32>,
    /// The highest step that it walks up [default: 0.5]
    #[arg(long, value_name = "METRES")]
    step: Option<f32>,
    /// The steepest ground that it walks on [default: 45]
    #[arg(long, value_name = "DEGREES")]
    slope: Option<f32>,
    /// How high a player jumps [default: 1.2]
    #[arg(long, value_name = "METRES")]
    jump: Option<f32>,
    /// The least acceleration with which a player falls [default: 9.81]
    #[arg(long, value_name = "M/S2")]
    gravity: Option<f32>,
    /// The side of the squares in which walkable ground is found. Half of it takes four times as long [default: 0.2]
    #[arg(long, value_name = "METRES")]
    cell: Option<f32>,
}

fn parse_offset(text: &str) -> Result<Vec3> {
    let numbers = text.trim_matches(['[', ']']).split(',').map(|number| number.trim().parse());
    match numbers.collect::<Result<Vec<f32>, _>>().as_deref() {
        Ok(&[x, y, z]) if Vec3::new(x, y, z).is_finite() => Ok(Vec3::new(x, y, z)),
        _ => bail!("write three numbers, such as 20,10,0"),
    }
}

impl Bake {
    /// Bakes, writes, and prints what the map's content needs to know.
    pub fn run(&self) -> Result<()> {
        self.check_output()?;
        let is_content = |path: &PathBuf| {
            extension(path) == "toml" || path.to_string_lossy().starts_with("builtin:")
        };
        if self.inputs.iter().all(is_content) {
            ensure!(
                self.mesh == MeshOptions::default(),
                "content takes no options for a mesh; put them in its [terrain] table"
            );
            let content = read_content_files(&self.inputs)?;
            let (terrain, start) =
                content.terrain().context("the content has no [terrain] table")?;
            return self.write(terrain, Some(start));
        }
        let [input] = &self.inputs[..] else { bail!("name one mesh, or only content files") };
        let mesh = self.mesh.input.read(input);
        let mesh = mesh.with_context(|| format!("cannot bake {}", input.display()))?;
        let earlier = match self.mesh.offset {
            Some(offset) => Some(Offsets { map: offset, content: offset }),
            None => self.offsets_of_output(input, &mesh)?,
        };
        let kept_from = (earlier.is_some() && self.mesh.offset.is_none()).then(|| self.output());
        let terrain = self.mesh.bake(mesh, earlier).with_context(|| match &kept_from {
            Some(path) => {
                format!("cannot bake {} with the offset of {}", input.display(), path.display())
            }
            None => format!("cannot bake {}", input.display()),
        })?;
        self.write(&terrain, None)?;
        let mut report = describe_coordinates(&terrain);
        if terrain.area_inside() > terrain.walkable_area() / 2.0 {
            report += &format!(
                "Left out {:.0} m² of floor inside closed shapes. If players belong in there, use --flip-faces.\n",
                terrain.area_inside()
            );
        }
        if let Some(path) = kept_from {
            report += &format!(
                "That offset is kept from the earlier {}. For another level, delete that file first.\n",
                path.display()
            );
        }
        Ok(io::stdout().write_all(report.as_bytes())?)
    }

    fn output(&self) -> PathBuf {
        let last = &self.inputs[self.inputs.len() - 1];
        self.out.clone().unwrap_or_else(|| last.with_extension("terrain"))
    }

    /// The bytes of the file to be replaced. `None` if it is absent or empty.
    fn read_output(&self) -> Result<Option<Vec<u8>>> {
        let path = self.output();
        if !path.is_file() {
            return Ok(None);
        }
        Ok(Some(read_asset(&path)?).filter(|bytes| !bytes.is_empty()))
    }

    /// A slip in `--out` must not cost a mesh or a settings file.
    fn check_output(&self) -> Result<()> {
        let path = self.output();
        if self.check || extension(&path) == "terrain" {
            return Ok(());
        }
        ensure!(
            self.read_output()?.is_none_or(|bytes| Offsets::of_file(&bytes).is_ok()),
            "{} exists and is not a baked terrain; choose another name for the output",
            path.display()
        );
        Ok(())
    }

    /// The offsets of the terrain to be replaced, if there is one. It is an error if they cannot be
    /// kept, since other offsets would move the level under its content and stored characters.
    fn offsets_of_output(&self, input: &Path, mesh: &Mesh) -> Result<Option<Offsets>> {
        let Some(bytes) = self.read_output()? else { return Ok(None) };
        let path = self.output();
        let unreadable = || {
            format!(
                "cannot keep the level's offset from {}; restore that file, or pass --offset, or \
                 delete it if this is another level",
                path.display()
            )
        };
        let offsets = Offsets::of_file(&bytes).with_context(unreadable)?;
        if is_heightmap(input) {
            // A heightmap's origin is its south-west corner, wherever pixels were added or cut.
            let earlier = Terrain::from_bytes(&bytes).with_context(unreadable)?;
            let earlier_size = ground_size(&earlier.geometry().mesh);
            let size = ground_size(mesh);
            ensure!(
                size.abs_diff_eq(earlier_size, SIZE_TOLERANCE_METRES),
                "{} covers {} by {} m and the earlier {} covers {} by {} m, but a heightmap does \
                 not say which edges have moved; pass --offset {},{},{} less the metres that were \
                 added to the west and to the south, or delete that file if this is another level",
                input.display(),
                size.x,
                size.y,
                path.display(),
                earlier_size.x,
                earlier_size.y,
                offsets.content.x,
                offsets.content.y,
                offsets.content.z
            );
        }
        Ok(Some(offsets))
    }

    fn write(&self, terrain: &Terrain, start: Option<Vec3>) -> Result<()> {
        let mut report = format!("Terrain of {}.\n", terrain.summary());
        if let Some(path) = &self.picture {
            self.replace(path, |out| out.write_all(&terrain.picture(start)))?;
            report += &format!(
                "Drew {}: green ground is connected, orange is cut off from it.\n",
                path.display()
            );
        }
        if !self.check {
            let path = self.output();
            // The usual name may be that of the very file which this content adds its walls to.
            ensure!(
                self.out.is_some() || start.is_none() || !path.exists(),
                "{} exists; name the file to write with --out, or write none with --check",
                path.display()
            );
            self.replace(&path, |out| terrain.write_to(out))?;
            report += &format!("Wrote {}.\n", path.display());
        }
        Ok(io::stdout().write_all(report.as_bytes())?)
    }

    /// A map server that starts meanwhile reads the old file or the new one, never half of one.
    fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let name = path.display();
        let real = path.canonicalize().ok();
        let is_input =
            real.is_some() && self.inputs.iter().any(|it| it.canonicalize().ok() == real);
        ensure!(!is_input, "{name} is an input; choose another name for the output");
        ensure!(real.is_none() || path.is_file(), "{name} is not a file");
        let draft = path.with_added_extension(format!("{}.part", std::process::id()));
        let written = write_file(&draft, write).and_then(|()| Ok(std::fs::rename(&draft, path)?));
        if written.is_err() {
            // There may be none to remove.
            let _ = std::fs::remove_file(&draft);
        }
        written.with_context(|| format!("cannot write {name}"))
    }
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    write(&mut out)?;
    let file = out.into_inner()?;
    let bytes = file.metadata()?.len();
    ensure!(
        bytes <= MAX_ASSET_BYTES,
        "it has {bytes} bytes, and a map reads at most {MAX_ASSET_BYTES}; use a larger `cell` or a simpler mesh"
    );
    // The file that this one replaces holds the level's offset, which a power cut must not lose.
    Ok(file.sync_all()?)
}

/// How far a mesh reaches in x and y. The z is 0.
fn ground_size(mesh: &Mesh) -> Vec3 {
    let least = mesh.vertices.iter().copied().fold(Vec3::MAX, Vec3::min);
    let most = mesh.vertices.iter().copied().fold(Vec3::MIN, Vec3::max);
    (most - least).with_z(0.0)
}

/// What the author of the map's content needs to know.
fn describe_coordinates(terrain: &Terrain) -> String {
    let offsets = terrain.geometry().offsets;
    let shift = offsets.shift();
    let size = (terrain.size() - shift).max(Vec3::ONE).truncate().ceil();
    let mut text = format!(
        "The mesh was shifted by {:.3}, with z up. The map needs `size = {size}`.\n",
        offsets.content
    );
    // An offset that was copied from this text is rounded to millimetres.
    if shift.max_element() >= 0.001 {
        text += &format!(
            "The level has grown below zero, so content can use coordinates from {:.3} on. \
             Clients and rules see every point {shift:.3} further on than content has it.\n",
            Vec3::ZERO - shift
        );
    }
    text
}

impl MeshOptions {
    fn bake(&self, mesh: Mesh, earlier: Option<Offsets>) -> Result<Terrain> {
        let usual = Walker::default();
        let walker = Walker {
            radius: self.radius.unwrap_or(usual.radius),
            height: self.height.unwrap_or(usual.height),
            step: self.step.unwrap_or(usual.step),
            slope: self.slope.unwrap_or(usual.slope),
            jump: self.jump.unwrap_or(usual.jump),
            gravity: self.gravity.unwrap_or(usual.gravity),
            cell: self.cell.unwrap_or(usual.cell),
        };
        let geometry = Geometry::shifted_like(mesh, earlier)?;
        let style =
            ProgressStyle::with_template("baking {wide_bar} {pos}/{len} tiles, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        let progress = |done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.inc(1);
            // Without a terminal there is a line for each tenth of a long bake.
            if bar.is_hidden() && total >= 1000 && done.is_multiple_of(total / 10) {
                let _ = writeln!(io::stderr(), "baked {done} of {total} tiles");
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let terrain = Terrain::bake(geometry, walker, threads, &progress);
        bar.finish_and_clear();
        Ok(terrain?)
    }
}
