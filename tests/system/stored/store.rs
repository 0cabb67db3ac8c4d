//! The release's SQLite store, PostgreSQL dump and exports.

use std::process::Command;

use clap::Parser;
use fangate_map::MapCommand;
use fangate_map::messages::bundled::Bundled;
use fangate_map::messages::{TICKS_PER_SECOND, Vec3};
use serde_json::{Value, json};

use super::guild_game::{DEPOSIT, GuildGame, REPORT};
use super::{assert_keeps, catalog_of, stored, stored_json};
use crate::support::map::Player;
use crate::support::operator::printed;
use crate::support::{Gateway, PATIENCE, Process, eventually, fangate};

/// The flags of the guild game's server, one on each line. See [`serve_if_asked`].
const GUILD_FLAGS: &str = "FANGATE_TEST_GUILD_FLAGS";
const GUILD_SERVER_TEST: &str = "stored::store::sqlite_opens_services_records_and_progress";

/// Each export, and the arguments of `fangate store export` that printed it.
const EXPORTS: [(&str, &str); 5] = [
    ("ada", "ada"),
    ("bob", "bob"),
    ("cy", "cy"),
    ("dee", "dee"),
    ("eve", "eve --character second --realm guilds"),
];

/// A gateway, and a copy of one of the release's stores.
struct Site {
    gateway: Gateway,
    store: String,
}

impl Site {
    fn sqlite() -> Self {
        let gateway = Gateway::start("auto", "");
        let file = gateway.folder().join("store.db");
        std::fs::copy(stored("store.db"), &file).unwrap();
        Self { gateway, store: file.display().to_string() }
    }

    fn postgres() -> Self {
        let server = std::env::var("FANGATE_TEST_POSTGRES").unwrap();
        let database = format!("released_{}", fastrand::u64(..));
        psql(&server, &format!("--command=CREATE DATABASE {database}"));
        let store = server.replace("/postgres?", &format!("/{database}?"));
        assert_ne!(store, server, "FANGATE_TEST_POSTGRES must name the database `postgres`");
        psql(&store, &format!("--file={}", stored("store.sql").display()));
        Self { gateway: Gateway::start("auto", ""), store }
    }

    /// `fangate store`. `arguments` are split at spaces.
    #[track_caller]
    fn store(&self, arguments: &str) -> String {
        let mut command = fangate();
        command.current_dir(stored("exports")).args(["store", "--store", &self.store]);
        printed(command.args(arguments.split(' ')).output().unwrap())
    }

    #[track_caller]
    fn export(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.store(&format!("export {arguments}"))).unwrap()
    }

    fn map_flags(&self, realm: &str) -> Vec<String> {
        let content = |name: &str| stored(&format!("content/{name}.toml")).display().to_string();
        vec![
            format!("--gateways=unix:{}", self.gateway.backend_socket().display()),
            format!("--content={},{}", content("creatures"), content("field")),
            format!("--further-maps={}", content("vault")),
            format!("--store={}", self.store),
            format!("--realm={realm}"),
            "--workers=1".into(),
            "--metrics-listen=".into(),
            "--save-interval=100ms".into(),
        ]
    }

    fn start(&self, command: &mut Command) -> Process {
        let map = Process::spawn(command.current_dir(self.gateway.folder()));
        self.gateway.await_metric("links", 2..);
        map
    }

    fn bundled_game(&self) -> Process {
        self.start(fangate().arg("map").args(self.map_flags("default")))
    }

    fn guild_game(&self) -> Process {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", GUILD_SERVER_TEST, "--nocapture"]);
        self.start(command.env(GUILD_FLAGS, self.map_flags("guilds").join("\n")))
    }

    /// Its token leads to `field`, and it has had all that the map tells on entering.
    fn player(&self, user: &str) -> Player {
        let mut player = Player::log_in(&self.gateway, user, "field");
        player.ping();
        player
    }
}

fn psql(url: &str, argument: &str) -> String {
    let mut command = Command::new("psql");
    command.args(["--no-psqlrc", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
    printed(command.args([argument, url]).output().unwrap())
}

/// A studio's game needs a program of its own. To spare a further link step, the test program is
/// started again for [`GUILD_SERVER_TEST`], which calls this first and then never returns.
fn serve_if_asked() {
    #[derive(Parser)]
    struct Server {
        #[command(flatten)]
        command: MapCommand,
    }

    let Ok(flags) = std::env::var(GUILD_FLAGS) else { return };
    let server = Server::parse_from(["guild-game"].into_iter().chain(flags.lines()));
    server.command.run(GuildGame).unwrap();
    std::process::exit(0);
}

fn assert_exports_every_field(site: &Site) {
    for (user, arguments) in EXPORTS {
        assert_keeps(&site.export(arguments), &stored_json(&format!("exports/{user}.json")), user);
    }
}

/// Countdowns go on while the character plays.
#[track_caller]
fn assert_counts_down_from(ticks_left: u64, released: u64) {
    let most_played = PATIENCE.as_secs() * u64::from(TICKS_PER_SECOND);
    let expected = released - most_played..=released;
    assert!(expected.contains(&ticks_left), "{ticks_left} ticks are left of {released}");
}

/// What the map shows of a character is what the release exported.
#[track_caller]
fn assert_plays_as_exported(player: &mut Player, user: &str) {
    let export = stored_json(&format!("exports/{user}.json"));
    let released = &export["character"];
    let catalog = catalog_of(player);
    let own = player.own();
    assert_eq!(Some(&*player.map), export["place"].as_str().unwrap().split('/').next());
    assert_eq!(own.name, released["name"].as_str().unwrap_or(user));
    assert_eq!(own.health, released["health"]);
    assert_eq!(catalog["creatures"][usize::from(own.archetype)]["name"], released["class"]);
    assert_eq!(
        catalog["factions"][usize::from(own.condition.faction)]["name"],
        released["faction"]
    );
    assert_eq!(player.view.vitals().ammo, released["ammo"]);

    let position = match released["has_arrival_point"].as_bool().unwrap() {
        true => &released["arrival_point"],
        false => &released["spot"][0],
    };
    assert_eq!(
        player.position,
        Vec3::from(serde_json::from_value::<[f32; 3]>(position.clone()).unwrap())
    );
    if let Some(facing) = released["spot"][1].as_f64() {
        assert!((f64::from(own.motion.unpack().facing) - facing).abs() < 0.03);
    }

    let statuses = own.condition.statuses.iter().map(|it| &catalog["statuses"][usize::from(*it)]);
    let released_statuses = released["statuses"].as_array().unwrap().iter().map(|it| &it["name"]);
    assert_eq!(Vec::from_iter(statuses), Vec::from_iter(released_statuses));

    let cooldowns = &player.view.vitals().cooldowns;
    let released_cooldowns = released["cooldowns"].as_array().unwrap();
    assert_eq!(cooldowns.len(), released_cooldowns.len());
    for ((skill, ticks_left), released) in cooldowns.iter().zip(released_cooldowns) {
        assert_eq!(catalog["skills"][usize::from(*skill)]["name"], released["name"]);
        assert_counts_down_from((*ticks_left).into(), released["ticks_left"].as_u64().unwrap());
    }
}

fn assert_characters_play(site: &Site) {
    let _map = site.bundled_game();
    for (user, points, kills) in [("ada", 7, 1), ("bob", 0, 0), ("cy", 7, 1), ("dee", 0, 0)] {
        let mut player = site.player(user);
        assert_plays_as_exported(&mut player, user);
        assert_eq!(player.bundled().last(), Some(&Bundled::score(points, kills, 0)), "{user}");
    }
}

/// No client is told how long a status lasts, so only the next write shows that.
fn assert_a_character_is_written_back_whole(site: &Site) {
    let _map = site.bundled_game();
    let mut ada = site.player("ada");
    ada.go(96.0, 99.0);
    let new_spot = json!([[96.0, 99.0, 0.0], 0.0]);
    eventually("she is written", || site.export("ada")["character"]["spot"] == new_spot);

    let written = site.export("ada");
    let mut expected = stored_json("exports/ada.json");
    expected["character"]["spot"] = new_spot;
    expected["character"].as_object_mut().unwrap().remove("speech_recovery_ticks");
    for list in ["cooldowns", "statuses"] {
        let countdowns = expected["character"][list].as_array_mut().unwrap();
        for (index, countdown) in countdowns.iter_mut().enumerate() {
            let released = countdown.as_object_mut().unwrap().remove("ticks_left").unwrap();
            let ticks_left = &written["character"][list][index]["ticks_left"];
            assert_counts_down_from(ticks_left.as_u64().unwrap(), released.as_u64().unwrap());
        }
    }
    assert_keeps(&written, &expected, "ada");
}

fn assert_the_guild_goes_on(site: &Site) {
    let _map = site.guild_game();
    let mut eve = site.player("eve");
    assert_plays_as_exported(&mut eve, "eve");
    assert_eq!(ask_for_report(&mut eve), r#"gold 40, progress "visited", bank 60, deposits 2"#);

    eve.client.send(0, DEPOSIT, b"");
    eventually("a further deposit is made", || {
        ask_for_report(&mut eve) == r#"gold 10, progress "visited", bank 90, deposits 3"#
    });
}

/// The service does not answer until it has opened the bank, so this may have to ask again.
fn ask_for_report(player: &mut Player) -> String {
    player.received.clear();
    let mut report = None;
    eventually("the guild reports", || {
        player.client.send(0, REPORT, b"");
        player.settle();
        report = player.received.iter().find(|(kind, _)| *kind == REPORT).cloned();
        report.is_some()
    });
    String::from_utf8(report.unwrap().1).unwrap()
}

#[test]
fn sqlite_exports_every_field() {
    assert_exports_every_field(&Site::sqlite());
}

#[test]
fn sqlite_gives_each_character_to_its_player() {
    assert_characters_play(&Site::sqlite());
}

#[test]
fn sqlite_has_a_character_whole_after_play() {
    assert_a_character_is_written_back_whole(&Site::sqlite());
}

#[test]
fn sqlite_opens_services_records_and_progress() {
    serve_if_asked();
    assert_the_guild_goes_on(&Site::sqlite());
}

#[test]
fn sqlite_keeps_its_commits() {
    let site = Site::sqlite();
    // A command that writes brings the schema up to date.
    site.store("import zed ada.json");
    let database = rusqlite::Connection::open(&site.store).unwrap();
    let query = "SELECT concat_ws('|', realm, id, has_happened, memo, parties, at) \
        FROM fangate_commits WHERE parties NOT LIKE '%zed%' ORDER BY at";
    let mut query = database.prepare(query).unwrap();
    let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let expected = [
        r#"guilds|3831cda3eed1adc3-000000000005|1|a deposit|[["eve","second"],["","record/bank"]]|2027-01-02 12:03:10"#,
        r#"guilds|3831cda3eed1adc3-000000000006|1|a deposit|[["eve","second"],["","record/bank"]]|2027-01-02 12:03:11"#,
        r#"default|2d4a57930b8d72db-import|1|import|[["cy",""]]|2027-01-02 12:03:12"#,
    ];
    assert_eq!(rows.map(Result::unwrap).collect::<Vec<_>>(), expected);
}

#[test]
fn an_export_is_imported_with_every_field() {
    let site = Site::sqlite();
    for user in ["ada", "bob", "cy", "dee"] {
        site.store(&format!("import new-{user} {user}.json"));
        let released = stored_json(&format!("exports/{user}.json"));
        assert_keeps(&site.export(&format!("new-{user}")), &released, user);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_exports_every_field() {
    assert_exports_every_field(&Site::postgres());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_gives_each_character_to_its_player() {
    assert_characters_play(&Site::postgres());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_has_a_character_whole_after_play() {
    assert_a_character_is_written_back_whole(&Site::postgres());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_opens_services_records_and_progress() {
    assert_the_guild_goes_on(&Site::postgres());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_keeps_its_commits() {
    let site = Site::postgres();
    // A command that writes brings the schema up to date.
    site.store("import zed ada.json");
    let query = "--command=SELECT realm, id, has_happened, memo, parties, at AT TIME ZONE 'UTC' \
        FROM fangate_commits WHERE parties::text NOT LIKE '%zed%' ORDER BY at";
    let expected = [
        r#"guilds|20516a469d334c45-000000000005|t|a deposit|[["eve", "second"], ["", "record/bank"]]|2027-01-02 12:03:24.401632"#,
        r#"guilds|20516a469d334c45-000000000006|t|a deposit|[["eve", "second"], ["", "record/bank"]]|2027-01-02 12:03:24.901728"#,
        r#"default|61bf5af9b272382f-import|t|import|[["cy", ""]]|2027-01-02 12:03:25.996086"#,
    ];
    assert_eq!(psql(&site.store, query).lines().collect::<Vec<_>>(), expected);
}
