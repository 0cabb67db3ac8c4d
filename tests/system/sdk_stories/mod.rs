//! One set of stories, with each backend SDK as the backend. `story_backend.rs` says how a story
//! drives one. The jobs for Node and .NET run the stories that need those.

mod commands;
mod deploys;
mod named_channels;
mod rust_backend;
mod story_backend;
mod transfers;

use serde_json::json;

use crate::support::{Client, Gateway, Got};
use story_backend::{Sdk, StoryBackend};

macro_rules! with_each_sdk {
    ($($module:ident::$story:ident),* $(,)?) => {
        mod rust {
            $(#[test] fn $story() { super::$module::$story(super::Sdk::Rust) })*

            #[test]
            #[ignore = "needs nats-server"]
            fn a_gateway_is_discovered_through_nats() {
                super::deploys::a_gateway_is_discovered_through_nats(super::Sdk::Rust)
            }
        }
        with_each_sdk!(@outside node, Node, "needs Node", $($module::$story),*);
        with_each_sdk!(@outside dotnet, Dotnet, "needs .NET", $($module::$story),*);
    };
    (@outside $name:ident, $sdk:ident, $why:literal, $($module:ident::$story:ident),*) => {
        mod $name {
            $(#[test] #[ignore = $why] fn $story() { super::$module::$story(super::Sdk::$sdk) })*

            #[test]
            #[ignore = $why]
            fn a_gateway_is_discovered_through_nats() {
                super::deploys::a_gateway_is_discovered_through_nats(super::Sdk::$sdk)
            }
        }
    };
}

with_each_sdk!(
    commands::an_attachment_tells_what_the_token_says,
    commands::a_multicast_reaches_only_its_clients,
    commands::a_publish_reaches_the_members_on_every_gateway,
    commands::a_lazy_channel_reaches_its_members_of_the_moment,
    commands::every_delivery_class_and_wait_arrives_in_order,
    commands::a_kick_gives_the_client_its_reason,
    commands::a_rejected_command_costs_no_link,
    commands::flushes_wait_for_a_frozen_gateway_and_lose_nothing,
    commands::a_client_and_a_link_that_fall_behind_are_reported,
    transfers::an_accepted_transfer_brings_the_state,
    transfers::a_refused_transfer_leaves_the_client,
    transfers::an_offer_is_cancelled_when_its_client_leaves,
    deploys::a_restarted_gateway_is_dialled_again,
    deploys::a_live_upgrade_loses_no_message,
    deploys::a_takeover_keeps_the_clients,
    deploys::a_higher_epoch_takes_the_name,
    deploys::a_shutdown_sends_what_was_flushed,
    deploys::a_new_list_of_gateways_is_followed,
    named_channels::members_are_listed_across_gateways,
    named_channels::a_watch_follows_joins_and_leaves_until_it_ends,
    named_channels::a_watch_goes_on_through_a_restart,
    named_channels::a_watch_goes_on_through_a_live_upgrade,
    named_channels::a_successor_watches_from_the_members_of_now,
    named_channels::a_late_joiner_gets_the_kept_values_first,
    named_channels::kept_values_reach_a_restarted_gateway,
    named_channels::kept_values_outlive_a_live_upgrade_and_a_takeover,
);

/// Logs `user` in, with one route, which leads to `backend`.
#[track_caller]
fn enter(gateway: &Gateway, user: &str, backend: &mut StoryBackend) -> Client {
    let client = gateway.client(user, &[("world", backend.name)]);
    backend.expect(json!({ "event": "attached", "user": user, "cause": "login" }));
    client
}

fn message(kind: u32, payload: &str) -> Got {
    Got::Message(kind, payload.into())
}

/// A message goes up and one comes down, with nothing before either. Since commands keep their order,
/// the client's gateway has then carried out all earlier ones.
#[track_caller]
fn round_trip(client: &mut Client, user: &str, backend: &mut StoryBackend) {
    client.send(0, 98, "¿ping?".as_bytes());
    backend.expect(json!({ "event": "message", "user": user, "kind": 98, "payload": "¿ping?" }));
    backend.command(json!({ "do": "send", "user": user, "kind": 99, "payload": "¡pong!" }));
    assert_eq!(client.next(), message(99, "¡pong!"));
}

/// Kills `gateway`, and starts one at its address for backends once `backend` has lost the link.
/// `lost` are the events that come before the link's end.
#[track_caller]
fn restart(
    mut gateway: Gateway,
    backend: &mut StoryBackend,
    lost: &[serde_json::Value],
) -> Gateway {
    gateway.process.signal(rustix::process::Signal::KILL);
    gateway.process.wait();
    backend.expect_in_any_order(lost);
    backend.expect(json!({ "event": "linkDown", "retrying": true }));
    let address = gateway.backend_address();
    let restarted = gateway.sibling(&format!("--backend-listen {address}"));
    backend.expect(json!({ "event": "linkUp", "gateway": address }));
    restarted
}
