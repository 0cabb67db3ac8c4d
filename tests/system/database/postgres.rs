//! PostgreSQL as it is commonly hosted.

use std::net::TcpListener;
use std::process::Output;

use super::server::{Postgres, psql};
use super::{Site, stop};
use crate::support::eventually;
use crate::support::operator::{assert_fails, printed};

/// Runs `show` on this URL, with this file of the server's as `store_ca`.
fn show(server: &Postgres, url: &str, authority: &str) -> Output {
    let settings = format!("store = {url:?}\nstore_ca = {authority:?}");
    std::fs::write(server.file("map.toml"), settings).unwrap();
    let mut command = crate::support::fangate();
    command
        .args(["store", "show", "ada", "--config"])
        .arg(server.file("map.toml"))
        .output()
        .unwrap()
}

fn with_tls() -> Postgres {
    let server = Postgres::start("");
    server.issue("server", "localhost", "subjectAltName=DNS:localhost");
    server.serve_tls("server");
    server
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_name_that_the_encoding_cannot_hold_keeps_nobody_else_out() {
    let server = Postgres::start("");
    server.sql_in("postgres", "DROP DATABASE game");
    server.sql_in("postgres", "CREATE DATABASE game OWNER game ENCODING LATIN1 TEMPLATE template0");
    let site = Site::with_url(&server.plain_url());
    let _map = site.map();
    site.assert_is_kicked("李");
    site.play("bob", 90.0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_without_tls_gets_no_password() {
    let server = Postgres::start("log_connections = on");
    server.self_sign("ca", "authority");
    assert_fails(
        show(&server, &server.url(""), "ca.crt"),
        &["does not support TLS", "sslmode=disable"],
    );
    assert!(!std::fs::read_to_string(server.file("log")).unwrap().contains("user=game"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_unix_socket_needs_no_tls() {
    let server = Postgres::start("");
    let url = format!("postgres:///game?user=game&host={}&port={}", server.folder(), server.port);
    printed(Site::with_url(&url).store("show ada"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rotated_password_is_used_after_a_reload() {
    let server = Postgres::start("");
    let url = server.plain_url().replace(":sesame", "");
    let site = Site::with(&format!("store = {url:?}\nstore_password = 'password'"));
    site.write("password", "sesame\n");
    let _map = site.map();
    let mut ada = site.play("ada", 90.0);
    server.sql_in("game", "ALTER ROLE game PASSWORD 'rotated'");
    site.write("password", "rotated\n");
    printed(site.ctl("reload"));
    server.restart("fast");
    ada.go(95.0, 100.0);
    eventually("the map writes again", || site.is_stored_at("ada", 95.0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_outlasts_a_crash_of_a_server_that_commits_asynchronously() {
    let server = Postgres::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let site = Site::with_url(&server.plain_url());
    site.write("ada.json", include_str!("../../stored/exports/ada.json"));
    for user in ["ada", "bob", "cy"] {
        printed(site.store(&format!("import {user} ada.json")));
        server.restart("immediate");
        assert!(printed(site.store(&format!("show {user}"))).contains("health 750"), "{user}");
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn two_maps_work_behind_a_pooler_in_transaction_mode() {
    let server = Postgres::start("");
    let (_pooler, url) = server.pooler();
    let site = Site::with_url(&url);
    let _maps = [site.map_named("b"), site.map()];
    site.play("ada", 90.0);
    crate::support::map::Player::log_in(&site.gateway, "bob", "b");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn no_setting_reaches_a_poolers_other_clients() {
    let server = Postgres::start("");
    let (_pooler, url) = server.pooler();
    Site::with_url(&url).fill(&["ada"], 90.0);
    let changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name' AND setting <> reset_val";
    assert_eq!(printed(psql(&url, changed)), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_urls_that_psql_takes_work() {
    let server = with_tls();
    for query in [
        "",
        "sslmode=require&channel_binding=require",
        "sslmode=allow",
        "ssl=true",
        "connect_timeout=5&application_name=x&options=-c%20search_path%3Dpublic",
        "target_session_attrs=primary",
        "gssencmode=disable&client_encoding=utf8&keepalives_count=3",
        "hostaddr=127.0.0.1&ssl_min_protocol_version=TLSv1.3",
    ] {
        printed(psql(&server.url(query), "SELECT"));
        printed(show(&server, &server.url(query), "ca.crt"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_url_can_name_the_authority_and_a_client_certificate() {
    let server = with_tls();
    server.issue("client", "game", "basicConstraints=CA:FALSE");
    server.demand_client_certificates();
    server.restart("fast");
    let query = "sslrootcert=@/ca.crt&sslcert=@/client.crt&sslkey=@/client.key";
    let url = server.url(&query.replace('@', server.folder())).replace(":sesame", "");
    printed(Site::with_url(&url).store("show ada"));
}

#[test]
fn check_names_the_parameter_at_fault() {
    let site = Site::with_url("postgres://game@localhost/game?sslmode=sometimes");
    assert_fails(
        site.run("map --config store.toml --link-key link.key --check"),
        &["`sslmode`", "sometimes"],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_certificates_that_psql_verifies_work() {
    let server = Postgres::start("");
    server.self_sign("self", "localhost");
    server.issue("subject", "localhost", "basicConstraints=CA:FALSE");
    server.issue("other", "project:instance", "subjectAltName=DNS:instance.internal.example");
    for (name, authority, mode) in [
        ("self", "self.crt", "verify-full"),
        ("subject", "ca.crt", "verify-full"),
        ("other", "ca.crt", "verify-ca"),
    ] {
        server.serve_tls(name);
        printed(show(&server, &server.url(&format!("sslmode={mode}")), authority));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_certificate_that_must_not_pass_is_refused_with_what_to_do() {
    let server = Postgres::start("");
    server.self_sign("stranger", "localhost");
    server.self_sign("misnamed", "elsewhere");
    server.issue("other", "localhost", "subjectAltName=DNS:instance.internal.example");
    for (name, authority, mode, advice) in [
        ("stranger", "ca.crt", "verify-ca", "must hold the authority"),
        ("misnamed", "misnamed.crt", "verify-full", "a host that the certificate names"),
        ("other", "ca.crt", "require", "sslmode=verify-ca"),
        ("other", "stranger.crt", "verify-ca", "must hold the authority"),
    ] {
        server.serve_tls(name);
        assert_fails(show(&server, &server.url(&format!("sslmode={mode}")), authority), &[advice]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_map_does_not_start_on_a_standby() {
    let primary = Postgres::start("");
    printed(Site::with_url(&primary.plain_url()).store("show ada"));
    let standby = primary.standby();
    let site = Site::with_url(&standby.plain_url());
    let mut command = crate::support::fangate();
    command.args([
        "map",
        "--config=store.toml",
        "--link-key=link.key",
        "--gateways=unix:none",
        "--metrics-listen=",
    ]);
    let mut map = crate::support::Process::spawn(command.current_dir(site.gateway.folder()));
    assert!(!map.wait().success());
    assert!(map.log().contains("read-only standby"), "{}", map.log());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_map_finds_the_primary_in_a_list_and_follows_a_failover() {
    let primary = Postgres::start("");
    printed(Site::with_url(&primary.plain_url()).store("show ada"));
    let standby = primary.standby();
    let hosts = format!("localhost:{},localhost", standby.port);
    let site = Site::with_url(&primary.plain_url().replace("localhost", &hosts));
    let map = site.map();
    let mut ada = site.play("ada", 90.0);
    // A clean shutdown sends the standby all that it lacks.
    primary.run("pg_ctl -D data -m fast stop");
    ada.go(95.0, 100.0);
    standby.run("pg_ctl -D data promote");
    eventually("the map writes to the new primary", || site.is_stored_at("ada", 95.0));
    stop(map);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_accepts_and_never_answers_is_passed_over() {
    let server = Postgres::start("");
    let hung = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},localhost", hung.local_addr().unwrap());
    let url = server.url("sslmode=disable&connect_timeout=2").replace("localhost", &hosts);
    printed(Site::with_url(&url).store("show ada"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_with_rights_on_two_tables_is_told_which_it_lacks() {
    let server = Postgres::start("");
    printed(Site::with_url(&server.plain_url()).store("show ada"));
    let grant =
        "CREATE ROLE map LOGIN PASSWORD 'x'; GRANT ALL ON fangate_records, fangate_commits TO map";
    server.sql_in("game", grant);
    let site = Site::with_url(&server.plain_url().replace("game:sesame", "map:x"));
    assert_fails(site.store("show ada"), &["GRANT SELECT ON fangate_schema TO map;"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_with_the_rights_in_the_manual_can_run_a_map() {
    let server = Postgres::start("");
    printed(Site::with_url(&server.plain_url()).store("migrate"));
    let manual = include_str!("../../../docs/operations/database.md");
    let grants = manual.split("```sql").find(|block| block.starts_with("\nGRANT")).unwrap();
    server.sql_in("game", "CREATE ROLE maps LOGIN PASSWORD 'x'");
    server.sql_in("game", grants.split("```").next().unwrap());
    Site::with_url(&server.plain_url().replace("game:sesame", "maps:x")).fill(&["ada"], 90.0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_is_restored_as_the_manual_says() {
    let server = Postgres::start("");
    Site::with_url(&server.plain_url()).fill(&["ada"], 90.0);
    let url = server.plain_url().replace("/game?", "/restored?");
    server.run(&format!("pg_dump --format=custom --file=game.dump {}", server.plain_url()));
    server.sql_in("postgres", "CREATE DATABASE restored OWNER game");
    server.run(&format!("pg_restore --single-transaction --dbname={url} game.dump"));
    let site = Site::with_url(&url);
    let _map = site.map();
    assert_eq!(site.log_in("ada").position.x, 90.0);
}
