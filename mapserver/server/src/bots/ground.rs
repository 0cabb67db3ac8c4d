//! What the bots know of a map: its catalog, and the walkable ground that the catalog describes.

use std::collections::HashMap;
use std::rc::Rc;

use fangate_map_terrain::{Block, Geometry, Mesh, Terrain, Walker};

use crate::messages::catalog::Catalog;
use crate::messages::{DecodeError, Vec3};

#[derive(Default)]
pub(super) struct Ground {
    pub catalog: Rc<Catalog>,
    /// `None` if the map is flat, or its geometry is too large for the catalog. Bots then walk straight.
    pub terrain: Option<Terrain>,
}

/// All bots that get the same catalog share one [`Ground`], so that it is parsed and baked once.
#[derive(Default)]
pub(super) struct Grounds {
    by_text: HashMap<Vec<u8>, Rc<Ground>>,
}

impl Grounds {
    pub fn get(&mut self, text: Vec<u8>) -> Result<Rc<Ground>, DecodeError> {
        if let Some(ground) = self.by_text.get(&text) {
            return Ok(ground.clone());
        }
        let catalog = Catalog::from_json(&text)?;
        // A reload of content leaves earlier catalogs of the same map behind.
        self.by_text.retain(|_, earlier| earlier.catalog.map != catalog.map);
        let ground = Rc::new(Ground { terrain: bake(&catalog), catalog: Rc::new(catalog) });
        self.by_text.insert(text, ground.clone());
        Ok(ground)
    }
}

fn bake(catalog: &Catalog) -> Option<Terrain> {
    let described = catalog.terrain.as_ref()?;
    let walker = Walker {
        radius: described.radius,
        height: described.height,
        step: described.step,
        slope: described.slope.to_degrees(),
        jump: described.jump,
        gravity: described.gravity,
        ..Walker::default()
    };
    let blocks = Vec::from_iter(described.boxes.as_ref()?.iter().map(|block| Block {
        name: block.name.clone(),
        base: block.at.into(),
        size: block.size.into(),
        facing: block.facing,
    }));
    // Only a baked file has a checksum. Without one the ground is level.
    if described.checksum.is_none() {
        return Terrain::level(catalog.size.into(), walker).ok()?.with_blocks(&blocks).ok();
    }
    let mesh = described.mesh.as_ref()?;
    let vertices = mesh.vertices.iter().copied().map(Vec3::from).collect();
    let mesh = Mesh { vertices, triangles: mesh.triangles.clone() };
    Terrain::bake(Geometry { mesh, blocks, ..Geometry::default() }, walker, 1, &|_, _| {}).ok()
}
