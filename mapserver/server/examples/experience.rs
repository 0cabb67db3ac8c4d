//! A map server with experience points: kills earn them, levels soften blows, and both go through
//! portals. It takes the flags of `fangate map`:
//!
//! ```text
//! cargo run -p fangate-map --example experience -- --config map.toml
//! ```

use fangate_map::messages::Refusal;
use fangate_map::world::CreatureId;
use fangate_map::{Actor, Arrival, Rules, Victim};

/// From a client, empty: asks for its experience. To a client: its points as a `u32`.
const EXPERIENCE: u32 = 100;
/// To all who see a player: its id and its new level, each a `u32`.
const LEVEL_UP: u32 = 101;

struct Experience;

fn level(points: u32) -> u32 {
    (points / 10).isqrt().min(50)
}

impl Rules for Experience {
    type State = u32;

    fn enter(&self, points: &mut u32, player: &mut Actor, _: Arrival) {
        player.send(EXPERIENCE, &points.to_le_bytes());
    }

    fn message(
        &self,
        points: &mut u32,
        player: &mut Actor,
        kind: u32,
        _: &[u8],
    ) -> Result<(), Refusal> {
        if kind != EXPERIENCE {
            return Err(Refusal::Malformed);
        }
        player.send(EXPERIENCE, &points.to_le_bytes());
        Ok(())
    }

    fn damage(&self, points: &mut u32, _: &mut Actor, _: Option<CreatureId>, amount: u32) -> u32 {
        (u64::from(amount) * u64::from(100 - level(*points)) / 100) as u32
    }

    fn kill(&self, points: &mut u32, killer: &mut Actor, victim: Victim) {
        let before = level(*points);
        *points = points.saturating_add(victim.reward);
        killer.send(EXPERIENCE, &points.to_le_bytes());
        if level(*points) > before {
            let news = [killer.id().ghost_id(), level(*points)].map(u32::to_le_bytes);
            killer.publish(LEVEL_UP, news.as_flattened());
            killer.heal(killer.id(), u32::MAX);
        }
    }

    fn save(&self, points: &u32) -> Vec<u8> {
        points.to_le_bytes().to_vec()
    }

    fn load(&self, saved: &[u8]) -> Option<u32> {
        saved.try_into().ok().map(u32::from_le_bytes)
    }
}

fn main() -> std::process::ExitCode {
    fangate_map::main(Experience)
}

#[test]
fn a_kill_brings_points_and_a_level() -> anyhow::Result<()> {
    use fangate_map::messages::{ToServer, Vec3};
    use fangate_map::world::{Content, Settings, Source, World, sim::Stage};

    let den = r#"
        map = { name = "den", size = [20, 20], player = "adventurer", teams = ["red"] }
        objects = [{ creature = "jackal", at = [12, 10] }]
    "#;
    let content =
        Content::parse(&[Source::builtin("builtin:bestiary").unwrap(), Source::new("den", den)])?;
    let skill = content.catalog(&Settings::default()).skill("spin").unwrap();
    let mut stage = Stage::new(World::builder(content).rules(Experience).build()?);
    let ada = stage.login("ada");
    for _ in 0..2 {
        stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
        stage.run(60);
    }
    let received = &stage.client(ada).received;
    assert!(received.contains(&(EXPERIENCE, vec![10, 0, 0, 0])));
    assert!(received.iter().any(|(kind, payload)| *kind == LEVEL_UP && payload[4] == 1));
    Ok(())
}
