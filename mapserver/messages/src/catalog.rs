//! What a client needs to draw a map: the content that numbers in other messages stand for.
//!
//! Lengths are metres, angles are radians and times are ticks. Offsets are forward, left and up.
#![allow(missing_docs, reason = "docs/reference/game-messages.md describes each field")]

use serde::{Deserialize, Serialize};

/// The content of a map, sent as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Catalog {
    pub map: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub display_name: String,
    pub size: [f32; 2],
    pub ceiling: f32,
    pub view: Sight,
    pub portals: Vec<Portal>,
    pub factions: Vec<Faction>,
    pub creatures: Vec<Archetype>,
    pub skills: Vec<Skill>,
    pub statuses: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terrain: Option<Terrain>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_rewind: Option<u32>,
    #[serde(default)]
    pub reloads: bool,
}

impl Catalog {
    /// Parses the joined parts of [`ToClient::Catalog`](crate::ToClient::Catalog).
    pub fn from_json(json: &[u8]) -> Result<Self, crate::DecodeError> {
        serde_json::from_slice(json).map_err(|_| crate::DecodeError::BadField("catalog"))
    }

    /// The JSON text.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("every key is a string")
    }

    /// The number of the skill with this name.
    pub fn skill(&self, name: &str) -> Option<u16> {
        self.skills.iter().position(|skill| skill.name == name).map(|index| index as u16)
    }
}

/// How far a player sees, and the zones of idle-object culling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sight {
    pub range: f32,
    pub hysteresis: f32,
    pub culling: String,
    pub near: f32,
    pub front_angle: f32,
    pub behind_angle: f32,
    /// Whether the map takes [`AcceptBackground`](crate::ToServer::AcceptBackground).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
}

/// A circle that leads to another map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Portal {
    pub at: [f32; 2],
    pub radius: f32,
    pub to: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub z: Option<f32>,
}

/// The body whose moves the server accepts, and the geometry, unless that is too large to send.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Terrain {
    pub radius: f32,
    pub height: f32,
    pub step: f32,
    pub slope: f32,
    pub jump: f32,
    pub gravity: f32,
    pub offset: [f32; 3],
    pub checksum: Option<u32>,
    pub boxes: Option<Vec<Block>>,
    pub mesh: Option<Mesh>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doors: Vec<Door>,
}

/// A wall or a box that the rules open and close. `open` is how it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Door {
    pub door: String,
    #[serde(flatten)]
    pub block: Block,
    pub open: bool,
}

/// A wall or a box. `at` is the centre of its bottom face.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    pub name: String,
    pub at: [f32; 3],
    pub size: [f32; 3],
    pub facing: f32,
}

/// Triangles, in the map's coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mesh {
    pub vertices: Vec<[f32; 3]>,
    pub triangles: Vec<[u32; 3]>,
}

/// A side in the fight.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Faction {
    pub name: String,
    pub enemies: Vec<u8>,
}

/// A sort of creature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Archetype {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub display_name: String,
    pub kind: String,
    pub health: u32,
    pub speed: f32,
    pub reach: f32,
    pub skills: Vec<u16>,
    /// Forward, left, up, radius and height of each cylinder.
    pub cylinders: Vec<[f32; 5]>,
    pub animations: Vec<Animation>,
}

/// The places of an animated creature's cylinders, sampled at even steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Animation {
    pub name: String,
    pub ticks: u32,
    pub frames: Vec<Vec<[f32; 3]>>,
}

/// A series of targeting times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub display_name: String,
    pub cooldown: u32,
    pub ammo: u32,
    pub times: Vec<TargetingTime>,
    #[serde(default)]
    pub reach: f32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dash: Option<Dash>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invulnerable: Option<Invulnerability>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupts: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewind: Option<bool>,
}

/// A move along the aim at an even speed, from the start of a cast. A negative distance goes backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dash {
    pub distance: f32,
    pub ticks: u32,
}

impl Dash {
    /// In metres a second.
    pub fn speed(self) -> f32 {
        self.distance.abs() * crate::TICKS_PER_SECOND as f32 / self.ticks as f32
    }
}

/// The part of a cast in which nothing harms the caster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Invulnerability {
    pub from: u32,
    pub to: u32,
}

/// One moment of a skill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TargetingTime {
    pub at: u32,
    pub volume: Option<Volume>,
    pub offset: [f32; 3],
    pub around: String,
    pub damage: u32,
    pub heal: u32,
}

/// The space in which a targeting time finds creatures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "shape", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Volume {
    /// Upright, with the centre of its base at the origin.
    Cylinder { radius: f32, height: f32 },
    /// The part of a cylinder that starts at the angle `from` and goes `sweep` anticlockwise.
    Sector { radius: f32, height: f32, from: f32, sweep: f32 },
    /// Along the aim from an apex at the origin, between the distances `start` and `length`, where
    /// it has `radius`.
    Cone { start: f32, length: f32, radius: f32 },
    /// A shape from a newer server.
    #[serde(other)]
    Unknown,
}
