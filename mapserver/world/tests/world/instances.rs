//! One map, many worlds.

use std::time::Duration;

use fangate_map_world::sim::Stage;

use crate::support::*;

const CRYPT: &str = r#"
    map = { name = "crypt", instanced = true, size = [50, 50], player = "adventurer", teams = ["red", "blue"] }
    objects = [{ creature = "dummy", at = [27, 25] }]
"#;

fn stage(how: impl Fn(WorldBuilder) -> WorldBuilder) -> Stage {
    let settings = settings(|it| {
        it.max_instances = 3;
        it.linger = Duration::ZERO;
        it.instance_linger = Duration::from_secs(1);
    });
    Stage::with_maps(how(World::builder(content(CRYPT)).settings(settings).workers(3)), Vec::new())
        .unwrap()
}

#[test]
fn nothing_said_or_done_in_one_instance_is_seen_in_another() {
    for mut stage in [stage(WorldBuilder::interleaved), stage(|threads| threads)] {
        let [ada, bob, cy, di] =
            [("ada", "crypt/1"), ("bob", "crypt/1"), ("cy", "crypt/2"), ("di", "crypt/2")]
                .map(|(user, at)| stage.login_at(user, at));
        stage.run(2 * SETTLE);
        for player in [bob, cy, di] {
            assert_eq!(stage.client(player).view.ghosts().len(), 3);
            stage.client(player).received.clear();
        }
        let skill = content(CRYPT).catalog(&Settings::default()).skill("spin").unwrap();
        stage.send(ada, ToServer::Say("hello"));
        stage.send(ada, ToServer::Cast { skill, aim: Vec3::X });
        stage.send_move(ada, Motion::at_rest(Vec3::new(25.5, 25.0, 0.0), 0.0));
        stage.run(SECOND);
        assert!(stage.client(bob).received.len() > 4);
        assert!(stage.client(cy).received.is_empty() && stage.client(di).received.is_empty());
    }
}

#[test]
fn an_instance_ends_after_standing_empty_which_makes_room_for_another() {
    let mut stage = stage(WorldBuilder::interleaved);
    let players = ["1", "2", "3", "4"].map(|name| stage.login_at(name, &format!("crypt/{name}")));
    stage.run(5);
    assert_eq!(stage.client(players[3]).kicked.as_deref(), Some("the map has too many instances"));
    stage.logout(players[0]);
    stage.run(SECOND / 2);
    assert!(stage.world_at("crypt/1").is_some());
    stage.run(SECOND);
    assert!(stage.world_at("crypt/1").is_none() && stage.world_at("crypt/2").is_some());
    let late = stage.login_at("5", "crypt/1");
    stage.run(SETTLE);
    assert_eq!(stage.client(late).view.ghosts().len(), 2);
    let stats = stage.stats();
    assert_eq!(
        [stats.instances_opened, stats.instances_closed, stats.instances_refused],
        [4, 1, 1]
    );
}

#[test]
fn an_empty_instance_runs_no_task_until_somebody_enters() {
    let crypt = CRYPT.replace("dummy", "jackal");
    let settings = settings(|it| it.linger = Duration::ZERO);
    let builder = World::builder(content(&crypt)).settings(settings);
    let mut stage = Stage::with_maps(builder, Vec::new()).unwrap();
    let ada = stage.login_at("ada", "crypt/1");
    stage.run(SECOND);
    stage.logout(ada);
    stage.run(2 * SECOND);
    let asleep = stage.stats();
    stage.run(20 * SECOND);
    assert_eq!((stage.stats().tasks, stage.world().creatures()), (asleep.tasks, 1));
    let ada = stage.login_at("ada", "crypt/1");
    stage.run(SETTLE);
    assert_eq!(stage.client(ada).view.ghosts().len(), 2);
    assert_eq!(stage.stats().instances_opened, 1);
}
