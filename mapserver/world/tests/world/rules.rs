//! What rules can do through an `Actor`.

use fangate_map_world::backend::Reason;
use fangate_map_world::sim::Stage;

use crate::support::*;

const ACT: u32 = 100;
const NEWS: u32 = 101;

/// Any message of a game's kind makes its sender do this.
struct Script(fn(&mut Actor));

impl Rules for Script {
    type State = ();

    fn enter(&self, (): &mut (), player: &mut Actor, _: Arrival) {
        player.join("guild");
    }

    fn message(&self, (): &mut (), player: &mut Actor, _: u32, _: &[u8]) -> Result<(), Refusal> {
        self.0(player);
        Ok(())
    }
}

/// Two players who see each other, after the first has acted.
fn after(act: fn(&mut Actor)) -> (Stage, Handle, Handle) {
    let mut stage = Stage::new(World::builder(content("")).rules(Script(act)).build().unwrap());
    let ada = stage.login("ada");
    let bob = stage.login("bob");
    stage.run(SETTLE);
    stage.send_raw(ada, ACT, &[]);
    stage.run(2);
    (stage, ada, bob)
}

#[test]
fn observers_see_a_wound_a_status_and_a_new_faction() {
    let (mut stage, ada, bob) = after(|me| {
        me.hurt(me.id(), 30);
        assert!(me.give_status(me.id(), "dazed") && !me.give_status(me.id(), "smug"));
        assert!(me.set_faction("wild") && !me.set_faction("green"));
    });
    let id = stage.client(ada).view.own_id().unwrap();
    let ghost = stage.client(bob).view.ghost(id).unwrap();
    let catalog = content("").catalog(&Settings::default());
    let status = |index: &u16| catalog.statuses[usize::from(*index)].as_str();
    assert_eq!(ghost.health, catalog.creatures[usize::from(ghost.archetype)].health - 30);
    assert_eq!(ghost.condition.statuses.iter().map(status).collect::<Vec<_>>(), ["dazed"]);
    assert_eq!(catalog.factions[usize::from(ghost.condition.faction)].name, "wild");
}

#[test]
fn a_player_who_left_a_channel_misses_its_news() {
    let (mut stage, ada, bob) = after(|me| {
        me.leave("guild");
        me.announce("guild", NEWS, b"gone");
    });
    let heard = [ada, bob].map(|it| stage.client(it).received.contains(&(NEWS, b"gone".into())));
    assert_eq!(heard, [false, true]);
}

#[test]
fn a_kick_reaches_only_the_actors_client() {
    let (mut stage, ada, bob) = after(|me| me.kick(Reason::KICKED, "no cheating"));
    let kicked = [ada, bob].map(|it| stage.client(it).kicked.clone());
    assert_eq!(kicked, [Some("no cheating".into()), None]);
}

/// Any but a player that is about to be hurt flees to (150, 150) instead.
struct Blink;

impl Rules for Blink {
    type State = ();

    fn damage(&self, (): &mut (), victim: &mut Actor, _: Option<CreatureId>, _: u32) -> u32 {
        if victim.user().is_none() {
            victim.teleport(Vec3::new(150.0, 150.0, 3.0));
        }
        0
    }
}

#[test]
fn a_teleport_moves_an_npc_or_a_vehicle_with_its_parts_and_leaves_the_driver() {
    let content =
        content(&(objects("dummy", [(102.0, 100.0)]) + &objects("war_wagon", [(103.0, 100.0)])));
    let catalog = content.catalog(&Settings::default());
    let mut stage = Stage::new(World::builder(content).rules(Blink).build().unwrap());
    let [red, blue] = ["red", "blue"].map(|user| stage.login(user));
    stage.run(SETTLE);
    stage.send(blue, ToServer::Use(Usage::Vehicle));
    stage.send(red, ToServer::Cast { skill: catalog.skill("thrust").unwrap(), aim: Vec3::X });
    stage.run(3 * SECOND);
    let view = &stage.client(red).view;
    let mut moved: Vec<_> = (view.ghosts())
        .filter(|(_, it)| it.motion.unpack().position.truncate().distance([150.0; 2].into()) < 0.5)
        .map(|(_, it)| catalog.creatures[usize::from(it.archetype)].name.as_str())
        .collect();
    moved.sort();
    assert_eq!(moved, ["dummy", "turret", "war_wagon"]);
    assert_eq!(stage.client(blue).view.own().unwrap().condition.partner, None);
}
