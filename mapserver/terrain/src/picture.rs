//! Draws the walkable ground from above.

use glam::{Vec2, Vec3};

use crate::Terrain;

const LONGER_SIDE_PIXELS: f32 = 1600.0;
const NOTHING: Vec3 = Vec3::new(16.0, 16.0, 24.0);
const BLOCKED: Vec3 = Vec3::new(110.0, 110.0, 110.0);
const REACHED: Vec3 = Vec3::new(90.0, 220.0, 120.0);
const CUT_OFF: Vec3 = Vec3::new(250.0, 160.0, 60.0);

impl Terrain {
    /// A PNG with north up. Green ground can be reached from `start`, or without one is the largest
    /// region. Other walkable ground is orange, and the rest grey. Higher is lighter. Where floors
    /// lie over each other, green shows before orange, and then the highest.
    pub fn picture(&self, start: Option<Vec3>) -> Vec<u8> {
        let size = self.size();
        let metres = size.truncate().max_element() / LONGER_SIDE_PIXELS;
        let pixels = (size.truncate() / metres).round().max(Vec2::ONE).as_uvec2();
        let areas = &self.patches.region_areas;
        let largest = (0..areas.len()).max_by(|a, b| areas[*a].total_cmp(&areas[*b])).unwrap_or(0);
        let main =
            start.map_or(largest as u32, |it| self.patches.regions[self.land(it).patch as usize]);
        let mut colours = Vec::new();
        for row in (0..pixels.y).rev() {
            for column in 0..pixels.x {
                let colour =
                    self.colour_at((Vec2::new(column as f32, row as f32) + 0.5) * metres, main);
                colours.extend(colour.to_array().map(|band| band as u8));
            }
        }
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, pixels.x, pixels.y);
        encoder.set_color(png::ColorType::Rgb);
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(&colours));
        written.expect("the pixels fit the header, and memory takes any bytes");
        file
    }

    fn colour_at(&self, at: Vec2, main: u32) -> Vec3 {
        let top = self.size().z;
        let covers = |patch: &u32| {
            let (min, max) = self.patches.bounds(*patch);
            at.clamp(min, max) == at
        };
        let is_main = |patch: u32| self.patches.regions[patch as usize] == main;
        let rank = |patch: &u32| (is_main(*patch), self.patches.get(*patch).high.to_bits());
        let shaded = |colour: Vec3, z: f32| colour * (0.6 + 0.4 * z / top.max(1.0));
        match self.patches.near(at, 0.0).filter(covers).max_by_key(rank) {
            Some(patch) => {
                let colour = if is_main(patch) { REACHED } else { CUT_OFF };
                shaded(colour, self.spot_in(patch, at).position.z)
            }
            None => self.height(at.extend(top)).map_or(NOTHING, |z| shaded(BLOCKED, z)),
        }
    }
}
