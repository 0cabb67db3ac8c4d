//! Bans hold against a good token, through upgrades and restarts.

use fangate_wire::Reason;

use crate::support::operator::{PATIENT, assert_fails, printed};
use crate::support::{Client, Gateway, Got, eventually};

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
