//! Reads skills and statuses.

use std::f32::consts::TAU;
use std::ops::RangeInclusive;
use std::time::Duration;

use fangate_map_messages::catalog::{Dash, Invulnerability, Volume};
use fangate_map_messages::{MAX_SPEED, TICKS_PER_SECOND};
use glam::Vec3;

use super::concealment::read_concealment;
use super::definitions::{Action, Effects, Kind, Shot, Skill, Status, TargetingTime, Targets};
use super::names::NameList;
use super::reader::{Node, Table, ticks};
use super::references::Names;

/// The most health, damage or healing that content can name.
pub(super) const MAX_POINTS: u32 = 1_000_000_000;
pub(super) const MAX_AMMO: u32 = u16::MAX as u32;
pub(super) const LENGTH: RangeInclusive<f32> = 0.01..=500.0;
const FACTOR: RangeInclusive<f32> = 0.0..=10.0;
const MAX_TIMES: usize = 64;
const MAX_TARGETS: u32 = 1000;
const DASH_METRES: RangeInclusive<f32> = -100.0..=100.0;

pub(super) fn read_status(name: &str, node: &Node, names: &Names) -> Status {
    let table = node.table();
    let damage_taken = table.number_or("damage_taken", 1.0, FACTOR);
    Status {
        name: name.to_owned(),
        duration: table.need("duration").ticks(),
        every: table.get("every").map_or(TICKS_PER_SECOND, Node::ticks),
        damage: table.integer_or("damage", 0, 0..=MAX_POINTS),
        heal: table.integer_or("heal", 0, 0..=MAX_POINTS),
        speed: table.number_or("speed", 1.0, FACTOR),
        damage_dealt: table.number_or("damage_dealt", 1.0, FACTOR),
        damage_taken,
        invulnerable: table.get("invulnerable").map_or(damage_taken == 0.0, Node::flag),
        concealment: read_concealment(&table, names),
    }
}

pub(super) fn read_skill(name: &str, node: &Node, names: &Names) -> Skill {
    let table = node.table();
    let dash = table.get("dash").map(read_dash);
    let invulnerable = table.get("invulnerable").map(read_invulnerability);
    let dodge_end = dash.map(|dash| dash.ticks).max(invulnerable.map(|span| span.to));
    let mut times = match dodge_end {
        Some(_) => read_times(table.list("times", MAX_TIMES), names),
        None => read_times(table.need("times").list(1..=MAX_TIMES), names),
    };
    // A skill ends at its last time, for the map and for its clients.
    if let Some(end) = dodge_end.filter(|end| times.iter().all(|time| time.at < *end)) {
        times.push(time_without_effects(end, Action::OnCaster));
    }
    Skill {
        name: name.to_owned(),
        display_name: table.display_name(),
        cooldown: table.get("cooldown").map_or(0, Node::ticks),
        ammo: table.integer_or("ammo", 0, 0..=MAX_AMMO),
        through_terrain: table.get("through_terrain").is_some_and(Node::flag),
        rewinds: table.get("rewind").is_none_or(Node::flag),
        interrupts: table.get("interrupts").is_some_and(Node::flag),
        dash,
        invulnerable,
        times,
    }
}

fn read_dash(node: &Node) -> Dash {
    let table = node.table();
    let mut dash = Dash::default();
    dash.distance = table.need("distance").number(DASH_METRES);
    if dash.distance == 0.0 {
        node.report("a dash of 0 m moves nobody: give it a `distance`, or remove `dash`");
    }
    let duration = table.need("duration").duration();
    dash.ticks = ticks(duration.unwrap_or_default()).max(1);
    if duration.is_some() && dash.speed() > MAX_SPEED {
        node.report(format_args!(
            "a dash of {:.1} m/s is faster than {MAX_SPEED} m/s: shorten its `distance` or lengthen its `duration`",
            dash.speed()
        ));
    }
    dash
}

fn read_invulnerability(node: &Node) -> Invulnerability {
    let table = node.table();
    let mut previous = None;
    let from = table.get("from").map(|from| rising(from, &mut previous));
    let to = rising(&table.need("to"), &mut previous);
    let mut span = Invulnerability::default();
    span.from = ticks(from.unwrap_or_default());
    span.to = ticks(to).max(span.from + 1);
    span
}

fn read_times(nodes: Vec<Node>, names: &Names) -> Vec<TargetingTime> {
    let mut times = Vec::<TargetingTime>::new();
    let mut previous = None;
    for node in nodes {
        let table = node.table();
        let at = rising(&table.need("at"), &mut previous);
        let time = read_time(&table, ticks(at).max(1), names);
        let finds = |time: &TargetingTime| matches!(time.action, Action::Strike { .. });
        if matches!(time.action, Action::Strike { around_struck: true, .. })
            && !times.iter().any(finds)
        {
            node.report(r#"`around = "struck"` needs an earlier time with a volume"#);
        }
        times.push(time);
    }
    times
}

/// Reads a time that must be later than the `previous` one.
pub(super) fn rising(node: &Node, previous: &mut Option<Duration>) -> Duration {
    let at = node.duration();
    if let (Some(at), Some(before)) = (at, *previous)
        && at <= before
    {
        node.report(format_args!("times are out of order: {at:?} is not later than {before:?}"));
    }
    *previous = at.or(*previous);
    at.unwrap_or_default()
}

fn time_without_effects(at: u32, action: Action) -> TargetingTime {
    TargetingTime {
        at,
        action,
        offset: Vec3::ZERO,
        targets: Targets::Enemies,
        effects: Effects::default(),
    }
}

fn read_time(table: &Table, at: u32, names: &Names) -> TargetingTime {
    let action = read_action(table, names);
    let mut time = time_without_effects(at, action);
    if !matches!(action, Action::OnCaster) {
        time.offset = table.offset();
    }
    if !matches!(action, Action::Launch(_)) {
        time.effects = read_effects(table, names);
    }
    if let (Action::Strike { .. } | Action::Shoot(_), Some(node)) = (action, table.get("targets")) {
        let all =
            [("enemies", Targets::Enemies), ("allies", Targets::Allies), ("all", Targets::All)];
        time.targets = node.choice("targets", &all).unwrap_or(Targets::All);
    } else if let Some(node) = table.get("targets") {
        node.report("only a time with a `volume` or a `shot` has targets");
    }
    time
}

fn read_action(table: &Table, names: &Names) -> Action {
    match (table.get("volume"), table.get("shot"), table.get("launch")) {
        (None, None, None) => Action::OnCaster,
        (Some(volume), None, None) => Action::Strike {
            volume: read_volume(volume),
            around_struck: table.get("around").is_some_and(|around| {
                around.choice("anchor", &[("caster", false), ("struck", true)]) == Some(true)
            }),
            max_targets: table.integer_or("max_targets", 32, 1..=MAX_TARGETS) as usize,
        },
        (None, Some(shot), None) => {
            let table = shot.table();
            Action::Shoot(Shot {
                speed: table.need("speed").number(1.0..=2000.0),
                range: table.need("range").number(LENGTH),
                radius: table.number_or("radius", 0.1, 0.0..=10.0),
            })
        }
        (None, None, Some(launch)) => {
            let kinds = [Kind::Deployable, Kind::Grenade, Kind::Missile];
            Action::Launch(names.creature(launch, &kinds))
        }
        _ => {
            table.node.report("a time can have only one of `volume`, `shot` and `launch`");
            Action::OnCaster
        }
    }
}

fn read_effects(table: &Table, names: &Names) -> Effects {
    let status = table.get("status").and_then(|node| node.find("status", &names.statuses));
    Effects {
        damage: table.integer_or("damage", 0, 0..=MAX_POINTS),
        heal: table.integer_or("heal", 0, 0..=MAX_POINTS),
        ammo: table.integer_or("ammo", 0, 0..=MAX_AMMO) as u16,
        knockback_cm: (table.number_or("knockback", 0.0, 0.0..=100.0) * 100.0).round() as u16,
        status: status.map(|index| index as u16),
    }
}

fn read_volume(node: &Node) -> Volume {
    let table = node.table();
    let length = |key| table.need(key).number(LENGTH);
    match table.need("shape").find("shape", &NameList::new(["cylinder", "sector", "cone"])) {
        Some(0) => Volume::Cylinder { radius: length("radius"), height: length("height") },
        Some(1) => {
            let from = table.need("from").angle();
            let to = table.need("to").angle();
            let sweep = Some((to - from).rem_euclid(TAU)).filter(|it| *it > 1e-4).unwrap_or(TAU);
            Volume::Sector { radius: length("radius"), height: length("height"), from, sweep }
        }
        Some(_) => {
            let radius = length("radius");
            let length = length("length");
            Volume::Cone { start: table.number_or("start", 0.0, 0.0..=length), length, radius }
        }
        None => {
            table.ignore_rest();
            Volume::Unknown
        }
    }
}
