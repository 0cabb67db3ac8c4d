//! Nobody gets into another user's own channel.

use fangate_gateway::Claims;
use fangate_wire::Reason;
use fangate_wire::link::Message;

use crate::support::{Client, Gateway, PATIENCE};

#[test]
fn a_backend_cannot_join_a_client_to_another_users_channel() {
    let gateway = Gateway::start("auto", "");
    let mut chat = gateway.backend("chat");
    let (mut ann, _) = gateway.player("ann", &mut chat);
    let (mut bob, bobs_handle) = gateway.player("bob", &mut chat);
    chat.join("user/ann", &[bobs_handle]);
    chat.publish("user/ann", Message::reliable(1, b"for ann"));
    chat.send(bobs_handle, 2, b"for bob");
    assert_eq!(ann.next_kind(), 1);
    assert_eq!(bob.next_kind(), 2);
}

#[test]
fn a_token_cannot_name_another_users_channel() {
    let gateway = Gateway::start("auto", "");
    let mut claims = Claims::new("bob", []);
    claims.channels = Some(vec!["user/ann".into()]);
    let token = gateway.keys.minter.mint(&claims, PATIENCE).unwrap();
    let login = Client::log_in(gateway.address(), &gateway.keys.public_key, &token);
    assert_eq!(login.err(), Some(Reason::BAD_TOKEN));
}
