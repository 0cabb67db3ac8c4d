//! Heightmaps without a header, as Unity, Unreal and terrain generators export them.

use serde::Deserialize;

use super::{Heightmap, check_size};
use crate::import::text_of;
use crate::{Error, require};

/// How one pixel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    /// One byte.
    U8,
    /// Two bytes, in either order.
    U16,
    /// A little-endian float from 0 to 1.
    F32,
}

impl Sample {
    /// Its size in the file.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::F32 => 4,
        }
    }

    /// Returns the sample format of a `.raw` file of this length. Unity writes 8 or 16 bits under
    /// that one ending, always in a square with an odd side. So an odd length means 8 bits, and an
    /// even one 16.
    pub fn of_raw_file(length: usize) -> Self {
        if length % 2 == 1 { Self::U8 } else { Self::U16 }
    }
}

/// What the file itself does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawLayout {
    /// How one pixel is stored.
    pub sample: Sample,
    /// The pixels in a row. `None` for a square.
    pub columns: Option<u32>,
}

#[derive(Deserialize)]
struct UnrealDescription {
    width: u32,
    /// Bits for each pixel, as Unreal spells it.
    #[serde(alias = "bpp")]
    bbp: u32,
}

impl RawLayout {
    /// Reads the JSON file that Unreal keeps beside a `.raw` file.
    pub fn from_unreal_json(bytes: &[u8]) -> Result<Self, Error> {
        let description: UnrealDescription = serde_json::from_str(&text_of(bytes)?)
            .map_err(|error| Error(format!("it does not describe a heightmap: {error}")))?;
        let sample = match description.bbp {
            8 => Sample::U8,
            16 => Sample::U16,
            other => return Err(Error(format!("`bbp` is {other}; export 8 or 16 bits"))),
        };
        Ok(Self { sample, columns: Some(description.width) })
    }
}

impl Heightmap {
    /// Reads a file that holds nothing but pixels.
    pub fn from_raw(bytes: &[u8], layout: RawLayout) -> Result<Self, Error> {
        let size = layout.sample.bytes();
        let pixels = bytes.len() / size;
        let columns = layout.columns.unwrap_or(pixels.isqrt() as u32);
        let rows = layout.columns.map_or(columns, |_| (pixels / columns.max(1) as usize) as u32);
        require!(
            columns as usize * rows as usize * size == bytes.len(),
            "its {} bytes are not {} of {}-bit pixels; give the pixels in a row with --columns, or export it again",
            bytes.len(),
            layout.columns.map_or("a square".into(), |columns| format!("rows of {columns}")),
            8 * size
        );
        check_size(columns, rows)?;
        let levels = match layout.sample {
            Sample::U8 => bytes.iter().map(|byte| f32::from(*byte) / f32::from(u8::MAX)).collect(),
            Sample::U16 => read_words(bytes.as_chunks().0),
            Sample::F32 => read_floats(bytes.as_chunks().0)?,
        };
        Ok(Self { columns, rows, levels })
    }

    /// The columns and the rows.
    pub fn size(&self) -> [u32; 2] {
        [self.columns, self.rows]
    }
}

/// Unity and Photoshop write either byte order. In the wrong one, the least change of height moves
/// a pixel 256 times as far, so the order that gives the smoother ground is the right one.
fn read_words(words: &[[u8; 2]]) -> Vec<f32> {
    let roughness = |read: fn([u8; 2]) -> u16| -> u64 {
        // A step counts by its number of bits, so that a few cliffs do not outweigh all other ground.
        let steps = words.windows(2).map(|pair| read(pair[0]).abs_diff(read(pair[1])));
        steps.map(|step| u64::from(u16::BITS - step.leading_zeros())).sum()
    };
    // Heights that were widened from 8 bits have a low byte of 0, and would be smoother the wrong way round.
    let is_widened = words.iter().all(|word| word[0] == 0);
    let is_big_endian =
        !is_widened && roughness(u16::from_be_bytes) * 5 < roughness(u16::from_le_bytes) * 4;
    let read = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    words.iter().map(|word| f32::from(read(*word)) / f32::from(u16::MAX)).collect()
}

fn read_floats(floats: &[[u8; 4]]) -> Result<Vec<f32>, Error> {
    let levels: Vec<f32> = floats.iter().copied().map(f32::from_le_bytes).collect();
    for (index, level) in levels.iter().enumerate() {
        require!(
            (-0.001..=1.001).contains(level),
            "pixel {index} is {level}; export heights from 0 to 1, or as 16-bit"
        );
    }
    Ok(levels)
}
