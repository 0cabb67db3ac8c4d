//! Bots that go back and forth between two maps, and those maps.

use std::time::Instant;

use fangate_map::messages::{GhostId, Motion, ToClient, ToServer, Vec3, View, Violation};

use crate::bots::{Behaviour, Outbox, TURN_INTERVAL};

pub(super) const MAPS: [&str; 2] = ["east", "west"];
const SIDE: f32 = 800.0;
/// Portals stand in a grid this far apart, so that the bots stay spread out.
const SPACING: f32 = 50.0;
/// How far from a portal a bot arrives: a walk of about three seconds.
const ARRIVAL: f32 = 20.0;

/// The content of the map `name`, whose portals lead to `other`.
pub(super) fn content(name: &str, other: &str) -> String {
    let lines = || (0..(SIDE / SPACING) as u16).map(|index| (f32::from(index) + 0.5) * SPACING);
    let portals = lines().flat_map(|x| lines().map(move |y| (x, y))).map(|(x, y)| {
        let arrive = x + ARRIVAL;
        format!("{{ at = [{x}, {y}], radius = 2, to = '{other}', arrive = [{arrive}, {y}] }},\n")
    });
    let portals = portals.collect::<String>();
    let middle = SIDE / 2.0;
    format!(
        "portals = [{portals}]\n[map]\nname = '{name}'\nsize = [{SIDE}, {SIDE}]\n\
         start = [{middle}, {middle}]\nstart_radius = {}\nplayer = 'adventurer'\n",
        middle - SPACING / 2.0
    )
}

#[derive(Default)]
pub(super) struct Traveller {
    view: View,
    position: Vec3,
    /// The map that last welcomed the bot, and the bot's creature there.
    pub(super) character: Option<(String, GhostId)>,
    pub(super) is_resting: bool,
}

pub(super) struct Travellers(pub(super) Vec<Traveller>);

impl Travellers {
    pub(super) fn set_all_resting(&mut self, is_resting: bool) {
        for traveller in &mut self.0 {
            traveller.is_resting = is_resting;
        }
    }
}

impl Behaviour for Travellers {
    fn hear(&mut self, bot: usize, message: &ToClient, _: Instant) -> Result<(), Violation> {
        let traveller = &mut self.0[bot];
        match message {
            ToClient::Welcome(welcome) => {
                traveller.position = welcome.position;
                traveller.character = Some((welcome.map.into(), welcome.id));
            }
            ToClient::Corrected { position, .. } => traveller.position = *position,
            _ => {}
        }
        traveller.view.apply(message)
    }

    fn act(&mut self, bot: usize, _: Instant, outbox: &mut Outbox) {
        let Traveller { view, position, is_resting: false, .. } = &mut self.0[bot] else { return };
        let portal = (((*position / SPACING).floor() + 0.5) * SPACING).with_z(0.0);
        let way = portal - *position;
        let speed = view.vitals().speed;
        *position = position.move_towards(portal, speed * TURN_INTERVAL.as_secs_f32());
        let heading = way.y.atan2(way.x);
        let motion = Motion { position: *position, heading, speed, facing: heading };
        outbox.send(ToServer::Move { epoch: view.epoch(), motion });
    }
}
