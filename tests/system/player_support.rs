//! What `docs/operations/support.md` shows, on the example game's real binary.

use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;
use fangate_map::{
    JsonForm, Mail, MapCommand, Rules, Service, ServiceContext, Services, StoreCommand,
    from_message_pack,
};
use fangate_service::control;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::example_game::{Site, ask, await_notice, await_return};
use crate::support::map::Player;
use crate::support::operator::{Successor, assert_fails, ctl, printed};
use crate::support::{Gateway, Process, eventually};

impl Site {
    fn store(&self, arguments: &str) -> Output {
        let mut command = Command::new(&self.game);
        command.current_dir(self.gateway.folder()).args(["store", "--store=store.db"]);
        command.args(arguments.split(' ')).output().unwrap()
    }

    fn call(&self, arguments: &str) -> Output {
        ctl(&self.gateway.folder().join("town.sock"), &format!("call {arguments}"))
    }

    fn export(&self, target: &str) -> Value {
        serde_json::from_str(&printed(self.store(&format!("export {target}")))).unwrap()
    }

    fn import(&self, target: &str, export: &Value) -> Output {
        std::fs::write(self.gateway.folder().join("edited.json"), export.to_string()).unwrap();
        self.store(&format!("import {target} edited.json"))
    }
}

/// The town, and the player Ada, who leads the Wolves.
fn with_ada() -> (Site, Process, Player) {
    let site = Site::new();
    let town = site.start("town");
    let mut ada = Player::log_in(&site.gateway, "ada", "town");
    ask(&mut ada, &json!({ "found_guild": "Wolves" }));
    await_notice(&mut ada, "/hero/guild", &json!("wolves"));
    (site, town, ada)
}

fn stop(mut town: Process) {
    town.signal(Signal::TERM);
    town.wait();
}

#[test]
fn a_sword_that_a_call_has_given_is_in_the_store_and_the_audit_after_a_kill() {
    let (site, mut town, _ada) = with_ada();
    assert_fails(site.call("--user bob look"), &["no character of a user \"bob\""]);
    assert_fails(site.call("--user ada give {item}"), &["not JSON"]);
    assert_fails(site.call("--user ada give {\"item\":\"\u{9b}2J\",\"count\":1}"), &["no item"]);
    printed(site.call(r#"--service guild --key wolves refund {"item":"gold","count":5}"#));
    let gift = r#"--name ADA --by=sam --reason=T-7 --json give {"item":"sword","count":1}"#;
    assert_eq!(printed(site.call(gift)), "{\"has\":1}\n");
    let shown = printed(site.store("show --service guild --key wolves"));
    assert!(shown.contains("held by a map, in the process of [\"town\"]"), "{shown}");
    town.signal(Signal::KILL);
    town.wait();

    assert!(printed(site.store("show --name Ada")).contains("\"sword\": 1"));
    assert_eq!(site.export("--service guild --key wolves")["state"]["bank"]["gold"], 5);
    let history = printed(site.store("history --name Ada"));
    let [refusal, gift] = Vec::from_iter(history.lines())[..] else { panic!("{history}") };
    assert!(
        refusal.contains("\\u009b2J") && refusal.contains("refused: there is no item"),
        "{refusal}"
    );
    let uid = rustix::process::getuid().as_raw();
    let line = format!(
        r#"] "sam (uid {uid})" called "give" with {{"count":1,"item":"sword"}} for "T-7": answered {{"has":1}}"#
    );
    assert!(gift.contains(r#"call     ["ada"]  ["#), "{gift}");
    assert!(gift.ends_with(&line), "{gift}");
    assert!(printed(site.store("history --service guild --key wolves")).contains("\"refund\""));
}

#[test]
fn each_call_during_deploys_is_answered_or_told_that_nothing_has_changed() {
    let (site, _town, mut ada) = with_ada();
    let socket = site.gateway.folder().join("town.sock");
    let is_over = AtomicBool::new(false);
    let give_until_over = || {
        let mut given = 0;
        for _ in (0..2000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let output = ctl(&socket, r#"call --user ada give {"item":"sword","count":1}"#);
            if output.status.success() {
                given += 1;
            } else {
                assert_fails(output, &["nothing has changed"]);
            }
        }
        given
    };
    let mut successors = Vec::new();
    let given: usize = std::thread::scope(|scope| {
        let callers = [(); 3].map(|()| scope.spawn(give_until_over));
        for _ in 0..3 {
            let answer = printed(ctl(&socket, "upgrade --json"));
            successors.push(Successor::of(&serde_json::from_str(&answer).unwrap()));
            await_return(&mut ada);
            printed(site.call("--user ada look"));
        }
        is_over.store(true, Ordering::Relaxed);
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    assert_eq!(site.export("ada")["state"]["inventory"]["sword"], given);
    assert_eq!(printed(site.store("history ada --limit 10000")).matches("\"give\"").count(), given);
}

#[test]
fn a_call_whose_server_ends_without_an_answer_names_its_id() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("map.sock");
    let listener = fangate_service::listen_unix(&socket, control::SOCKET_MODE).unwrap();
    let (_acceptor, requests) = control::serve(listener).unwrap();
    let caller = std::thread::spawn(move || ctl(&socket, "call --user ada give"));
    let (request, unanswered) = requests.recv().unwrap().take();
    drop(unanswered);
    let control::Request::Call(order) = request else { panic!("it is no call") };
    assert_eq!(order.id.len(), 16);
    assert_fails(caller.join().unwrap(), &["may have carried out", "`store history`", &order.id]);
}

#[test]
fn an_offline_character_and_its_guild_are_edited_as_json() {
    let (site, town, _) = with_ada();
    stop(town);
    for (target, goods) in [("--name Ada", "inventory"), ("--service guild --key wolves", "bank")] {
        let stored = site.export(&format!("{target} --raw"));
        let mut export = site.export(target);
        printed(site.import(target, &export));
        assert_eq!(site.export(&format!("{target} --raw")), stored);

        export["state"][goods]["sword"] = json!(-1);
        assert_fails(site.import(target, &export), &[&format!("`{goods}.sword`"), "expected u64"]);
        export["state"][goods]["sword"] = json!(u64::MAX - 1);
        let mut mistyped = export.clone();
        mistyped["state"]["gild"] = json!(null);
        assert_fails(site.import(target, &mistyped), &["`gild`: unknown key"]);
        printed(site.import(target, &export));
        assert_eq!(site.export(target)["state"], export["state"]);
        assert_fails(site.import(target, &export), &["has changed since this export"]);
    }
    assert_fails(site.import("--service guild --key wolves", &site.export("ada")), &["same kind"]);

    let _town = site.start("town");
    let mut ada = Player::log_in(&site.gateway, "ada", "town");
    await_notice(&mut ada, "/hero/inventory/sword", &json!(u64::MAX - 1));
    printed(site.import(
        "--service auction --overwrite",
        &json!({
            "version": 2, "record": "realm/auction", "state_version": 0,
            "state": { "last_number": 9, "listings": {}, "undelivered": [] },
        }),
    ));
    assert_eq!(site.export("--service auction")["state"]["last_number"], 9);
}

#[test]
fn an_export_from_before_a_gift_undoes_it_only_if_told_to_and_the_audit_has_what_was_lost() {
    let (site, _town, mut ada) = with_ada();
    printed(site.call(r#"--user ada give {"item":"sword","count":1}"#));
    let export = site.export("ada");
    printed(site.call(r#"--user ada give {"item":"sword","count":2}"#));
    assert_fails(site.import("ada", &export), &["\"ada\" has changed since", "--overwrite"]);
    ada.ping();

    let said = printed(site.import("--name Ada --overwrite --by=sam --reason=T-8", &export));
    assert!(said.starts_with("Imported the character of user \"ada\" on \"town\""), "{said}");
    let row = printed(site.store("history ada --limit 1"));
    let uid = rustix::process::getuid().as_raw();
    assert!(row.contains(&format!(r#""sam (uid {uid})" imported with --overwrite for "T-8": "#)));
    assert!(row.contains("state.inventory.sword: 3 -> 1"), "{row}");
}

#[test]
fn a_change_that_the_map_had_not_yet_saved_stops_an_import_too() {
    let (site, _town, mut ada) = with_ada();
    printed(site.call("--user ada look"));
    let export = site.export("ada");
    ask(&mut ada, &json!({ "befriend": "ada" }));
    await_notice(&mut ada, "/friend/name", &json!("ada"));
    assert_fails(site.import("ada", &export), &["has changed since"]);
    assert_ne!(site.export("ada")["state"], export["state"]);
}

#[test]
fn a_state_that_the_types_cannot_read_is_exported_whole_and_fails_the_check() {
    let (site, town, _) = with_ada();
    stop(town);
    assert!(printed(site.store("check")).contains("Characters that load: 1, 1 of version 0."));
    let store = rusqlite::Connection::open(site.gateway.folder().join("store.db")).unwrap();
    let misspell = |old: &str, new: &str| {
        let update = "UPDATE fangate_records SET bytes = CAST(replace(bytes, ?1, ?2) AS BLOB) WHERE user_id = 'ada'";
        store.execute(update, [old, new]).unwrap();
    };
    misspell("\"guild\"", "\"build\"");
    assert_fails(
        site.store("check"),
        &["cannot load: 1.", "would drop \"build\", so a map refuses"],
    );
    assert_fails(site.store("check --drop-fields=other"), &["Characters that load: 0."]);
    std::fs::write(site.gateway.folder().join("drops.toml"), "drop_fields = ['build']").unwrap();
    for flag in ["--drop-fields=build", "--drop-fields=*", "--config=drops.toml"] {
        let said = printed(site.store(&format!("check {flag}")));
        assert!(said.contains("Characters that load: 1, "), "{said}");
        assert!(said.contains("would drop \"build\". Records that have it: 1"), "{said}");
    }
    misspell("experience", "exqerience");
    assert_fails(site.store("check"), &["\"ada\"", "missing field `experience`"]);
    let export = site.export("ada");
    assert_eq!(export, site.export("ada --raw"));
    let bytes: Vec<u8> =
        serde_json::from_value(export["character"]["rules_bytes"].clone()).unwrap();
    assert!(String::from_utf8(bytes).unwrap().starts_with("{\"exqerience\":0,"));
}

#[test]
fn a_letter_that_waits_is_shown_with_its_text_escaped() {
    let (site, _town, mut ada) = with_ada();
    let mut bob = Player::log_in(&site.gateway, "bob", "town");
    ask(&mut bob, &json!({ "befriend": "bob" }));
    await_notice(&mut bob, "/friend/name", &json!("bob"));
    drop(bob);
    eventually("Bob has left", || printed(site.store("show bob")).contains("; free"));
    let mail = json!({ "to": "bob", "text": "\u{1b}[2J\u{202e}", "goods": { "gold": 9 } });
    ask(&mut ada, &json!({ "mail": mail }));
    let line = r#""parcel" from the character of user "ada": {"from":"ada","goods":{"gold":9},"text":"\u001b[2J\u202e"}"#;
    eventually("the letter waits", || printed(site.store("show bob")).contains(line));
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Tally(u64);

impl Service for Tally {
    fangate_map::saved_with_serde!(Self);

    fn mail(&mut self, _: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        Err(mail)
    }
}

/// A game with a service of the process, which the example lacks.
struct Tallies;

impl Rules for Tallies {
    type State = ();

    fn services(&self, services: &mut Services) {
        services.add("tally", Tally::default());
    }

    fn record_form(&self, name: &str) -> Option<JsonForm> {
        (name == "vault").then(JsonForm::json::<Vec<u64>>)
    }
}

#[derive(Parser)]
enum TalliesCommand {
    Map(Box<MapCommand>),
    Store(Box<StoreCommand>),
}

/// The arguments of the game's binary, one on each line.
const TALLIES_ARGUMENTS: &str = "FANGATE_TEST_TALLIES_ARGUMENTS";

/// The test program stands in for the game's binary, by running only the test that calls [`be_tallies_if_asked`].
fn tallies(gateway: &Gateway, arguments: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let test = "player_support::a_record_is_edited_in_the_form_that_the_rules_give_it";
    command.args(["--exact", test, "--nocapture", "--quiet"]).current_dir(gateway.folder());
    command.env(TALLIES_ARGUMENTS, arguments.replace(' ', "\n"));
    command
}

fn be_tallies_if_asked() {
    let Ok(arguments) = std::env::var(TALLIES_ARGUMENTS) else { return };
    let outcome = match TalliesCommand::parse_from(["game"].into_iter().chain(arguments.lines())) {
        TalliesCommand::Map(command) => command.run(Tallies),
        TalliesCommand::Store(command) => command.run(Tallies),
    };
    std::process::exit(outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_err().into());
}

#[test]
fn a_record_is_edited_in_the_form_that_the_rules_give_it() {
    be_tallies_if_asked();
    let gateway = Gateway::start("auto", "");
    let store = |words: &str| tallies(&gateway, &format!("store {words}")).output().unwrap();
    let import = |name: &str, export: &Value| {
        std::fs::write(gateway.folder().join("edited.json"), export.to_string()).unwrap();
        store(&format!("import --record {name} edited.json"))
    };
    let export = |words: &str| -> Value {
        let text = printed(store(&format!("export --record {words}")));
        serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap()
    };
    printed(store("migrate"));
    let first = json!({ "version": 2, "record": "record/vault", "state_version": 0, "state": [7] });
    printed(import("vault", &first));
    assert_fails(import("vault", &first), &["no `fingerprint`"]);

    let mut edited = export("vault");
    edited["state"] = json!([7, -1]);
    assert_fails(import("vault", &edited), &["`[1]`", "expected u64"]);
    edited["state"] = json!([7, 8]);
    assert_fails(import("cellar", &edited), &["no JSON form"]);
    printed(import("vault", &edited));
    assert_eq!(export("vault --raw")["bytes"], json!(b"[7,8]"));
    assert_fails(import("cellar", &export("vault --raw")), &["\"record/vault\"", "--copy"]);
    assert!(printed(store("show --record vault")).contains("state: ["));
    assert!(printed(store("history --record vault")).contains("state[1..]: [] -> [8]"));
}

#[test]
fn a_service_of_a_process_is_imported_only_once_that_has_stopped() {
    let gateway = Gateway::start("auto", "");
    let export =
        json!({ "version": 2, "record": "service/oman/tally", "state_version": 0, "state": 5 });
    std::fs::write(gateway.folder().join("tally.json"), export.to_string()).unwrap();
    std::fs::write(gateway.folder().join("map.toml"), "claim_timeout = '2s'").unwrap();
    let link = gateway.backend_socket();
    let flags = format!(
        "map --config=map.toml --workers=1 --metrics-listen= --gateways=unix:{}",
        link.display()
    );
    let map = Process::spawn(&mut tallies(&gateway, &flags));
    gateway.await_metric("links", 1..);
    Player::log_in(&gateway, "ada", "oman").ping();
    let store = |words: &str| {
        let arguments = format!("store --config=map.toml {words} --service tally --map oman");
        tallies(&gateway, &arguments).output().unwrap()
    };
    let import = "import --overwrite tally.json";
    assert_fails(store(import), &["a running process has", "stop it first"]);
    assert!(!printed(store("show")).contains("state: 5"));
    stop(map);
    printed(store(import));
    assert!(printed(store("show")).contains("state: 5"));
}

#[test]
fn a_service_of_the_process_needs_its_map_only_if_several_have_it() {
    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        store: StoreCommand,
    }
    let folder = tempfile::tempdir().unwrap();
    let [store, file] =
        ["store.db", "tally.json"].map(|name| folder.path().join(name).display().to_string());
    let run = |words: &[&str]| {
        Arguments::parse_from([&["game", "--store", &store], words].concat()).store.run(Tallies)
    };
    let import = |map: &str, count: u64, flags: &[&str]| {
        let export = json!({ "version": 2, "record": format!("service/{map}/tally"), "state_version": 0, "state": count });
        std::fs::write(&file, export.to_string()).unwrap();
        run(&[&["import", "--service", "tally", &file], flags].concat())
    };
    run(&["migrate"]).unwrap();
    import("town", 1, &["--map", "town"]).unwrap();
    import("town", 2, &["--overwrite"]).unwrap();
    import("crypt", 3, &["--map", "crypt"]).unwrap();
    let message = import("town", 4, &[]).unwrap_err().to_string();
    assert!(message.contains(r#"--map with one of ["crypt", "town"]"#), "{message}");
    run(&["check"]).unwrap();

    let query = "SELECT bytes FROM fangate_records WHERE name = 'service/town/tally'";
    let bytes: Vec<u8> =
        rusqlite::Connection::open(&store).unwrap().query_row(query, [], |row| row.get(0)).unwrap();
    assert_eq!(from_message_pack(&bytes), Ok(2));
}
