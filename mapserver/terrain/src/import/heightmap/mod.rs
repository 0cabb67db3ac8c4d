//! Images whose brightness is height: PNG, and the files without a header that engines export.

mod raw;
mod simplify;

use glam::Vec2;

pub use self::raw::{RawLayout, Sample};
use crate::{Error, Mesh, require};

/// The longest side of any engine's heightmap.
const MAX_SIDE: u32 = 8193;
/// Up to this many pixels each is a vertex. A larger map would take gigabytes that way.
const MAX_EXACT_PIXELS: usize = 1025 * 1025;
/// How far apart the bands of a grey pixel may be after lossy compression, where white is 1.
const GREY_SLACK: f32 = 0.02;

/// The edge of the map along which a file's first row of pixels lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstRow {
    /// As in an image, and in Unreal.
    North,
    /// As in Unity's `.raw` files.
    South,
}

/// A grid of heights.
#[derive(Debug)]
pub struct Heightmap {
    columns: u32,
    rows: u32,
    /// In the file's order. Black is 0 and white is 1.
    levels: Vec<f32>,
}

impl Heightmap {
    /// Reads a PNG that is grey, or has its heights in red alone.
    pub fn from_png(bytes: &[u8]) -> Result<Self, Error> {
        let invalid = |error| Error(format!("this is not a valid PNG file: {error}"));
        let mut decoder = png::Decoder::new(std::io::Cursor::new(bytes));
        decoder.set_transformations(png::Transformations::EXPAND);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let mut reader = decoder.read_info().map_err(invalid)?;
        let (columns, rows) = reader.info().size();
        check_size(columns, rows)?;
        let mut pixels = vec![0; reader.output_buffer_size().unwrap_or_default()];
        let frame = reader.next_frame(&mut pixels).map_err(invalid)?;
        require!((frame.width, frame.height) == (columns, rows), "the image is animated");
        let band_bytes = if frame.bit_depth == png::BitDepth::Sixteen { 2 } else { 1 };
        let bands = frame.color_type.samples();
        let mut levels = Vec::new();
        for (index, pixel) in (0..).zip(pixels.chunks_exact(bands * band_bytes)) {
            let band = |number: usize| {
                let bytes = &pixel[number * band_bytes..][..band_bytes];
                f32::from(u16::from_be_bytes([bytes[0], bytes[band_bytes - 1]]))
                    / f32::from(u16::MAX)
            };
            let level = band(0);
            let is_plain = |other: f32| other == 0.0 || (other - level).abs() <= GREY_SLACK;
            require!(
                bands < 3 || (is_plain(band(1)) && is_plain(band(2))),
                "the pixel at {}, {} is coloured, so its brightness is no height; export the heightmap as 16-bit grey",
                index % columns,
                index / columns
            );
            levels.push(level);
        }
        Ok(Self { columns, rows, levels })
    }

    /// Ground with `spacing` metres between the pixels, black at height 0 and white at `white` metres.
    pub fn to_mesh(&self, spacing: f32, white: f32, first_row: FirstRow) -> Result<Mesh, Error> {
        let Self { columns, rows, .. } = *self;
        let height = |column: u32, row: u32| {
            let line = if first_row == FirstRow::North { rows - 1 - row } else { row };
            self.levels[(line * columns + column) as usize] * white
        };
        if self.levels.len() > MAX_EXACT_PIXELS {
            return simplify::simplified(columns, rows, spacing, &height);
        }
        let size = Vec2::new(columns as f32 - 1.0, rows as f32 - 1.0) * spacing;
        Ok(Mesh::heightfield(columns, rows, size, height))
    }
}

fn check_size(columns: u32, rows: u32) -> Result<(), Error> {
    require!(
        (2..=MAX_SIDE).contains(&columns) && (2..=MAX_SIDE).contains(&rows),
        "the heightmap has {columns} by {rows} pixels; use 2 to {MAX_SIDE} each way"
    );
    Ok(())
}
