//! Reads creatures and their skeletons. A creature may have only the keys that its kind uses.

use fangate_map_messages::{MAX_SPEED, TICKS_PER_SECOND};
use glam::{EulerRot, Quat};

use super::concealment::read_concealment;
use super::definitions::{Animation, Archetype, Bone, Keyframe, Kind, NEUTRAL, Part, Skeleton};
use super::names::{Lookup, NameList};
use super::read_skills::{LENGTH, MAX_AMMO, MAX_POINTS, rising};
use super::reader::{Node, Table, ticks};
use super::references::Names;
use crate::geometry::Cylinder;

/// The lowest priority of an archetype. It bounds how long a spawn can be overtaken.
const MIN_PRIORITY: f32 = 0.25;
const MAX_CYLINDERS: usize = 64;
const MAX_BONES: usize = 256;
const MAX_ANIMATIONS: usize = 255;
const MAX_ANIMATION_TICKS: u32 = 60 * TICKS_PER_SECOND;

pub(super) fn spawner_archetype() -> Archetype {
    Archetype { name: "spawner".into(), priority: MIN_PRIORITY, ..Archetype::default() }
}

pub(super) fn read_archetype(
    name: &str,
    kind: Kind,
    node: &Node,
    names: &Names,
    skeletons: &[Skeleton],
) -> Archetype {
    let table = &node.table();
    table.get("kind");
    let usual_priority = match kind {
        Kind::Player | Kind::Grenade | Kind::Missile => 1.0,
        Kind::Npc | Kind::Vehicle | Kind::Part => 0.5,
        Kind::Camera | Kind::Spawner | Kind::Deployable => MIN_PRIORITY,
    };
    let priority = table.number_or("priority", usual_priority, MIN_PRIORITY..=1.0);
    let mut archetype = Archetype { name: name.to_owned(), kind, priority, ..Archetype::default() };
    archetype.display_name = table.display_name();
    // A part is hidden exactly when its vehicle is.
    if kind != Kind::Part {
        archetype.concealment = read_concealment(table, names);
    }
    read_body(&mut archetype, table, names, skeletons);
    match kind {
        Kind::Player | Kind::Npc | Kind::Vehicle => read_fighter(&mut archetype, table, names),
        Kind::Deployable | Kind::Grenade | Kind::Missile => {
            read_device(&mut archetype, table, names)
        }
        Kind::Camera => archetype.reach = table.number_or("reach", 30.0, LENGTH),
        Kind::Part | Kind::Spawner => {}
    }
    archetype
}

fn read_fighter(fighter: &mut Archetype, table: &Table, names: &Names) {
    fighter.faction = table.get("faction").map_or(NEUTRAL, |node| names.faction(node));
    fighter.health = table.need("health").integer(0..=MAX_POINTS);
    fighter.speed = table.need("speed").number(0.0..=MAX_SPEED);
    fighter.reward = table.integer_or("reward", 0, 0..=MAX_POINTS);
    fighter.corpse = table.get("corpse").map_or(3 * TICKS_PER_SECOND, Node::ticks);
    fighter.skills = table.list("skills", 64).iter().filter_map(|it| skill(it, names)).collect();
    match fighter.kind {
        Kind::Player => fighter.ammo = table.integer_or("ammo", 0, 0..=MAX_AMMO),
        Kind::Npc => {
            fighter.notice = table.number_or("notice", 0.0, 0.0..=500.0);
            fighter.wander = table.number_or("wander", 0.0, 0.0..=500.0);
            fighter.reach = table.number_or("reach", 2.0, LENGTH);
            fighter.survives_deploys = table.get("survives_deploys").is_some_and(Node::flag);
            fighter.leash =
                table.number_or("leash", fighter.wander + 30.0, fighter.wander..=1000.0);
        }
        // A vehicle.
        _ => {
            fighter.reach = table.number_or("reach", 5.0, LENGTH);
            fighter.parts = table.list("parts", 16).iter().map(|it| read_part(it, names)).collect();
        }
    }
}

fn read_device(device: &mut Archetype, table: &Table, names: &Names) {
    device.skills = skill(&table.need("skill"), names).into_iter().collect();
    if device.kind == Kind::Deployable {
        device.faction = table.get("faction").map_or(NEUTRAL, |node| names.faction(node));
        device.speed = table.number_or("speed", 4.0, 0.0..=MAX_SPEED);
        device.notice = table.need("notice").number(LENGTH);
        device.lifetime = table.get("lifetime").map(Node::ticks);
        device.charges = table.get("charges").map(|node| node.integer(1..=MAX_POINTS));
        return;
    }
    device.speed = table.need("speed").number(0.0..=MAX_SPEED);
    device.lifetime = Some(table.need("lifetime").ticks());
    if device.kind == Kind::Missile {
        device.notice = table.need("notice").number(LENGTH);
        device.reach = table.number_or("reach", 0.5, LENGTH);
        device.turn_rate = table.number_or("turn_rate", 180.0, 0.0..=3600.0).to_radians();
    }
}

fn skill(node: &Node, names: &Names) -> Option<u16> {
    node.find("skill", &names.skills).map(|index| index as u16)
}

fn read_part(node: &Node, names: &Names) -> Part {
    let table = node.table();
    Part {
        archetype: names.creature(&table.need("creature"), &[Kind::Part]),
        offset: table.offset(),
        aims: table.get("aims").is_some_and(Node::flag),
    }
}

fn read_body(archetype: &mut Archetype, table: &Table, names: &Names, skeletons: &[Skeleton]) {
    let named = (archetype.kind == Kind::Npc).then(|| table.get("skeleton")).flatten();
    let skeleton = named.and_then(|node| node.find("skeleton", &names.skeletons));
    let bones = skeleton.map_or(&[][..], |index| &skeletons[index].bones);
    archetype.skeleton = skeleton.map(|index| index as u16);
    let bone_names = bone_names(bones);
    for node in table.need("cylinders").list(1..=MAX_CYLINDERS) {
        let table = node.table();
        let bone = table.get("bone").filter(|_| named.is_some() == skeleton.is_some());
        let bone = bone.and_then(|node| node.find("bone", &bone_names));
        let [radius, height] = ["radius", "height"].map(|key| table.need(key).number(LENGTH));
        let cylinder = Cylinder { base: table.offset(), radius, height };
        let chain = std::iter::successors(bone, |bone| bones[*bone].parent);
        let stretch: f32 = chain.map(|bone| bones[bone].offset.length()).sum();
        archetype.bound = archetype.bound.max(stretch + cylinder.base.length() + radius);
        archetype.cylinders.push(cylinder);
        archetype.bones.push(bone);
    }
}

fn bone_names(bones: &[Bone]) -> NameList<'_> {
    NameList::new(bones.iter().map(|bone| bone.name.as_str()))
}

pub(super) fn read_skeleton(node: &Node) -> Skeleton {
    let table = node.table();
    let mut bones = Vec::new();
    for node in table.need("bones").list(1..=MAX_BONES) {
        let table = node.table();
        let earlier = bone_names(&bones);
        let name = table.need("name").name();
        if matches!(earlier.find(&name), Lookup::Found(_)) {
            node.report(format_args!("an earlier bone is named {name:?} too"));
        }
        let parent = table.get("parent").and_then(|node| node.find("earlier bone", &earlier));
        drop(earlier);
        bones.push(Bone { name, parent, offset: table.offset() });
    }
    let node = table.need("animations");
    let animations: Vec<_> =
        node.entries().iter().map(|(name, keys)| read_animation(name, keys, &bones)).collect();
    let idle = animations.iter().position(|animation| animation.name == "idle");
    if idle.is_none() || animations.len() > MAX_ANIMATIONS {
        node.report(format_args!("expected 1 to {MAX_ANIMATIONS} animations, one named `idle`"));
    }
    Skeleton { bones, animations, idle: idle.unwrap_or(0) as u8 }
}

fn read_animation(name: &str, node: &Node, bones: &[Bone]) -> Animation {
    node.check_name(name);
    let mut keys = Vec::<Keyframe>::new();
    let mut previous = None;
    let bone_names = bone_names(bones);
    for node in node.list(2..=MAX_ANIMATION_TICKS as usize) {
        let table = node.table();
        let at = ticks(rising(&table.need("at"), &mut previous));
        if keys.last().map_or(at != 0, |last| at == last.at || at > MAX_ANIMATION_TICKS) {
            node.report(r#"keyframes start at "0s", are a tick or more apart, and end by "60s""#);
        }
        let mut turns = vec![Quat::IDENTITY; bones.len()];
        for (bone, node) in table.get("turn").map_or(Vec::new(), Node::entries) {
            let angles = node.numbers([(); 3].map(|()| -180.0..=180.0));
            let [yaw, pitch, roll] = angles.map(f32::to_radians);
            if let Some(index) = node.find_name(bone, "bone", &bone_names) {
                turns[index] = Quat::from_euler(EulerRot::ZYX, yaw, -pitch, roll);
            }
        }
        keys.push(Keyframe { at, turns });
    }
    Animation { name: name.to_owned(), keys }
}
