//! Settings and keys as people really type and save them: each gives the right value, or
//! a message that names the cause.

use std::process::Output;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::support::operator::{assert_fails, printed};
use crate::support::{fangate, write_starter};

/// Runs the binary in a new site that has this further file.
fn run_with(name: &str, contents: impl AsRef<[u8]>, arguments: &str) -> Output {
    let folder = TempDir::new().unwrap();
    write_starter(folder.path());
    std::fs::write(folder.path().join(name), contents).unwrap();
    fangate().current_dir(&folder).args(arguments.split(' ')).output().unwrap()
}

fn check_map(text: &str) -> Output {
    run_with("map.toml", text, "map --config map.toml --link-key link.key --check")
}

fn check_secret(contents: impl AsRef<[u8]>) -> Output {
    run_with("token.key", contents, "gateway --config gateway.toml --check")
}

#[track_caller]
fn assert_has_lines(output: Output, lines: &[&str]) {
    let settings = printed(output);
    for line in lines {
        assert!(settings.lines().any(|found| found == *line), "no {line} in\n{settings}");
    }
}

#[test]
fn settings_saved_on_windows_have_their_values() {
    let text = "\u{feff}# Zoë's map\r\nmax_players = \"900\"  # in quotes\r\n  \r\nlinger = '1.5s'\nrealm = 'eu '";
    let lines = ["max_players = 900", r#"linger = "1s 500ms""#, r#"realm = "eu""#];
    assert_has_lines(check_map(text), &lines);
}

#[test]
fn an_empty_log_level_hides_no_warnings() {
    assert_has_lines(check_map("log_level = ''"), &[r#"log_level = "info""#]);
}

#[test]
fn gateways_that_are_not_a_list_of_hosts_and_ports_are_refused() {
    for value in ["'a:1 b:2'", "'a:1;b:2'", "['a:1,b:2']", "'tcp://a:1'"] {
        assert_fails(check_map(&format!("gateways = {value}")), &["map.toml:1", "host:port"]);
    }
}

#[test]
fn a_capital_m_does_not_make_a_token_last_for_months() {
    let arguments = "token --config gateway.toml --user ann --lifetime 5M";
    assert_fails(run_with("unused", "", arguments), &["`m` for minutes"]);
}

#[test]
fn a_public_key_is_never_taken_for_a_secret() {
    let pair = Ed25519KeyPair::generate().unwrap();
    let bare = BASE64_STANDARD.encode(pair.public_key().as_der().unwrap().as_ref());
    let commented =
        format!("# login\n-----BEGIN PUBLIC KEY-----\n{bare}\n-----END PUBLIC KEY-----");
    for text in [bare, commented] {
        assert_fails(check_secret(text), &["not an HS256 secret"]);
    }
}

#[test]
fn text_beside_a_secret_is_named() {
    let secret = fangate_gateway::new_token_secret().unwrap();
    for text in [format!("\"{secret}\""), format!("{secret} # staging"), format!("KEY={secret}")] {
        let output = check_secret(text);
        let warning = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success() && warning.contains("beside its secret"), "{warning}");
    }
}

#[test]
fn a_secret_in_utf_16_is_named() {
    let secret = fangate_gateway::new_token_secret().unwrap();
    let bytes: Vec<u8> = secret.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_fails(check_secret(bytes), &["token.key", "UTF-8"]);
}

#[test]
fn a_mistake_in_a_key_set_does_not_print_the_secret_in_its_url() {
    let text = "token_jwks = [{ url = 'https://login.invalid/keys?key=hunter2', isuer = 'a' }]";
    let output = run_with("bad.toml", text, "gateway --config bad.toml --check");
    assert!(!format!("{output:?}").contains("hunter2"));
    assert_fails(output, &["bad.toml:1", "`issuer`"]);
}
