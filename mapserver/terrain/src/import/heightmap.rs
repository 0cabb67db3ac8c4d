//! A PNG whose brightness is height.

use glam::Vec2;

use crate::geometry::check_counts;
use crate::{Error, Mesh, require};

/// Makes a vertex of each pixel, `spacing` metres apart and with the top row to the north. Black is
/// at 0 and white at `white` metres. Of a colour image, red counts.
pub fn read_heightmap(bytes: &[u8], spacing: f32, white: f32) -> Result<Mesh, Error> {
    let invalid = |error| Error(format!("this is not a valid PNG file: {error}"));
    let mut decoder = png::Decoder::new(std::io::Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(invalid)?;
    let (columns, rows) = reader.info().size();
    require!(
        columns >= 2 && rows >= 2,
        "the image has {columns} by {rows} pixels; use at least 2 by 2"
    );
    check_counts(
        columns as usize * rows as usize,
        2 * (columns as usize - 1) * (rows as usize - 1),
    )?;
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or_default()];
    let frame = reader.next_frame(&mut pixels).map_err(invalid)?;
    require!((frame.width, frame.height) == (columns, rows), "the image is animated");
    let is_deep = frame.bit_depth == png::BitDepth::Sixteen;
    let pixel_bytes = frame.line_size / columns as usize;
    let size = Vec2::new(columns as f32 - 1.0, rows as f32 - 1.0) * spacing;
    Ok(Mesh::heightfield(columns, rows, size, |column, row| {
        let at = (rows - 1 - row) as usize * frame.line_size + column as usize * pixel_bytes;
        let level = u16::from_be_bytes([pixels[at], pixels[at + usize::from(is_deep)]]);
        f32::from(level) / f32::from(u16::MAX) * white
    }))
}
