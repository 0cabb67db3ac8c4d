//! Bans hold against a good token, through upgrades and restarts.

use fangate_wire::Reason;

use crate::support::operator::{PATIENT, assert_fails, printed};
use crate::support::{Client, Gateway, Got, eventually, fangate};

pub fn log_in(gateway: &Gateway, user: &str) -> Result<(), Reason> {
    Client::log_in(gateway.address(), &gateway.keys.public_key, &gateway.token(user, &[])).map(drop)
}

#[test]
fn a_ban_kicks_and_holds_through_an_upgrade_and_a_restart_until_it_is_lifted() {
    let gateway = Gateway::start("auto", PATIENT);
    let mut ada = gateway.client("ada", &[]);
    assert!(
        printed(gateway.ctl("ban ada --for 7d --detail cheating"))
            .starts_with("Banned ada until 2")
    );
    let Got::Close(Reason::KICKED, words) = ada.next() else { panic!() };
    assert!(words.starts_with("banned until 2") && words.ends_with("Z: cheating"), "{words}");
    printed(gateway.ctl("ban \u{1b}bob"));
    let _successor = gateway.upgrade();
    let restarted = gateway.sibling("");
    for gateway in [&gateway, &restarted] {
        assert_eq!(["ada", "cy"].map(|user| log_in(gateway, user)), [Err(Reason::KICKED), Ok(())]);
    }
    let list = printed(gateway.ctl("bans"));
    assert!(list.lines().count() == 3 && !list.contains('\u{1b}'), "{list}");
    printed(gateway.ctl("unban ada"));
    assert_eq!(log_in(&gateway, "ada"), Ok(()));
    assert_fails(gateway.ctl("unban ada"), &["is not banned"]);
}

#[test]
fn a_ban_ends_by_itself_and_needs_a_folder() {
    let gateway = Gateway::start("auto", "");
    printed(gateway.ctl("ban ada --for 1s"));
    eventually("it has ended", || gateway.ctl_json("bans") == serde_json::json!([]));
    assert_eq!(log_in(&gateway, "ada"), Ok(()));
    assert_fails(Gateway::start("auto", "--state-folder=").ctl("ban ada"), &["`state_folder`"]);
}

#[test]
fn a_short_ban_leaves_a_longer_one_in_force_and_says_so() {
    let gateway = Gateway::start("auto", "");
    printed(gateway.ctl("ban ada --detail cheating"));
    assert_fails(gateway.ctl("ban ada --for 1h --detail rude"), &["cheating", "--shorten"]);
    let expected = serde_json::json!([{ "user": "ada", "until": null, "detail": "cheating" }]);
    assert_eq!(gateway.ctl_json("bans"), expected);
}

#[test]
fn a_ban_is_shortened_when_that_is_asked_for() {
    let gateway = Gateway::start("auto", "");
    printed(gateway.ctl("ban ada"));
    printed(gateway.ctl("ban ada --for 1s --shorten"));
    eventually("it has ended", || log_in(&gateway, "ada").is_ok());
}

#[test]
fn a_ban_after_an_unban_has_its_own_length() {
    let gateway = Gateway::start("auto", "");
    for command in ["ban ada", "unban ada", "ban ada --for 1s"] {
        printed(gateway.ctl(command));
    }
    eventually("it has ended", || log_in(&gateway, "ada").is_ok());
}

#[test]
fn two_gateways_with_one_state_folder_keep_each_others_bans() {
    let first = Gateway::start("auto", "");
    let second = first.sibling("");
    printed(first.ctl("ban ada"));
    printed(second.ctl("ban bob"));
    let restarted = first.sibling("");
    assert_eq!(["ada", "bob"].map(|user| log_in(&restarted, user)), [Err(Reason::KICKED); 2]);
}

fn write_bans(gateway: &Gateway, prefix: &str, until_ms: u64) {
    let ban =
        serde_json::json!({ "changed_ms": 1, "until_ms": until_ms, "user": "ada", "detail": "" });
    let text = format!("{prefix}{:#}", serde_json::json!({ "version": 1, "bans": [ban] }));
    std::fs::create_dir_all(gateway.folder().join("state")).unwrap();
    std::fs::write(gateway.folder().join("state/bans.json"), text.replace('\n', "\r\n")).unwrap();
}

#[test]
fn a_list_that_was_saved_on_windows_holds() {
    let gateway = Gateway::start("auto", "");
    write_bans(&gateway, "\u{feff}", 200_000_000_000_000);
    assert_eq!(log_in(&gateway.sibling(""), "ada"), Err(Reason::KICKED));
}

#[test]
fn a_ban_in_the_file_that_is_out_of_bounds_is_named_and_not_dropped() {
    let gateway = Gateway::start("auto", "");
    write_bans(&gateway, "", 999_999_999_999_999);
    let check =
        fangate().args(["gateway", "--check", "--config"]).arg(&gateway.keys.config).output();
    assert_fails(check.unwrap(), &["bans.json", "\"ada\"", "out of bounds"]);
}
