//! The typed messages, and the page's copy of them.

use fangate_map::ClientMessage;
use fangate_map::types::Schema;

use crate::support::*;

#[test]
fn the_pages_messages_are_current() {
    let schema = Schema::of::<Request, Notice>().unwrap();
    let is_current = |file: &str, generated: String| file.lines().eq(generated.lines());
    assert!(
        is_current(include_str!("../../web/messages.js"), schema.javascript())
            && is_current(include_str!("../../web/messages.d.ts"), schema.declarations()),
        "run the game with `types --javascript web/messages.js`, as `fangate dev` does"
    );
}

#[test]
fn a_request_that_is_too_long_or_does_not_decode_is_refused() {
    let mut play = Play::realm(1);
    let ada = play.enter("Ada", "town");
    play.stage.send_raw(ada, Request::KIND, b"\xff");
    play.request(ada, Request::GuildSay("a".repeat(Request::MAX_BYTES)));
    assert_eq!(play.refusals(ada), [Refusal::Malformed; 2]);
}
