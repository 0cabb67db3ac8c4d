//! The dice table of `docs/backend/first-backend-dotnet.md`, which `.ci/dotnet` builds on the package.

use std::process::Command;

use crate::support::{Gateway, Got, Process};

#[test]
#[ignore = "needs .NET"]
fn the_table_greets_a_player_and_rolls_for_it() {
    let program = std::env::var("FANGATE_GUIDE_DOTNET").expect("`.ci/dotnet` names the program");
    let gateway = Gateway::start("auto", "");
    let mut command = Command::new("dotnet");
    command.arg(program).arg(gateway.backend_address().to_string());
    let _backend = Process::spawn(command.arg(gateway.folder().join("link.key")));
    gateway.await_metric("links", 1..);

    let mut ann = gateway.client("ann", &[("chat", "dice/7")]);
    assert_eq!(ann.next(), Got::Message(1, "Say anything to roll.".into()));
    ann.send(0, 1, b"go");
    let heard = ann.next();
    let is_roll = |face| heard == Got::Message(1, format!("ann rolls {face}").into());
    assert!((1..=6).any(is_roll), "{heard:?}");
}
