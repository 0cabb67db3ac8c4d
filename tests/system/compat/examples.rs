//! The release's examples, as they were built then and rebuilt on the current libraries, behind
//! either gateway. `login` is in `many_hosts`, and `experience` in `maps`.

use std::process::Command;

use super::program::{Program, Side};
use super::site::{Gateway, Site};

with_a_release!(
    talk_and_chat_work_in_every_mix,
    the_c_examples_work_with_either_header,
    the_released_test_of_the_c_api_passes_with_either_header,
    the_javascript_samples_work_in_every_mix,
);

const SIDES: [Side; 2] = [Side::Released, Side::Current];
/// The released one stands for a program that was only given a newer library.
const HEADERS: [&str; 2] = ["released-header", "current-header"];

fn start_chat(site: &Site, gateway: &Gateway, side: Side) -> Program {
    let mut command = side.example("chat");
    command.arg(site.folder().join("link.key")).arg(gateway.link_address.to_string());
    let chat = Program::start(&mut command);
    gateway.await_metric("links", 1..);
    chat
}

fn start_talk(site: &Site, gateway: &Gateway, side: Side, user: &str) -> Program {
    let mut command = side.example("talk");
    command.arg(site.folder().join("gateway.pub"));
    let mut talk = Program::start(command.args([site.token(user), gateway.address.to_string()]));
    talk.type_line("/help");
    assert!(talk.next_line().starts_with("TEXT | "));
    talk
}

fn talk_and_chat_work_in_every_mix() {
    for gateway_side in SIDES {
        for chat_side in SIDES {
            let site = Site::new();
            let gateway = site.gateway(gateway_side, "");
            let _chat = start_chat(&site, &gateway, chat_side);
            let mut ann = start_talk(&site, &gateway, Side::Released, "ann");
            let mut bob = start_talk(&site, &gateway, Side::Current, "bob");
            ann.type_line("/w bob psst");
            assert_eq!(bob.next_line(), "[user/bob] ann: psst");
            bob.type_line("hello");
            assert_eq!(ann.next_line(), "[world] bob: hello");
            assert_eq!(bob.next_line(), "[world] bob: hello");
        }
    }
}

fn the_c_examples_work_with_either_header() {
    for gateway_side in SIDES {
        for header in HEADERS {
            let site = Site::new();
            let gateway = site.gateway(gateway_side, "");
            let mut command = Side::Current.example(&format!("backend-{header}"));
            command.env("FANGATE_LINK_KEY", site.key("link.key"));
            let mut backend = Program::start(command.arg(gateway.link_address.to_string()));
            gateway.await_metric("links", 1..);

            let mut command = Side::Current.example(&format!("client-{header}"));
            command.env("FANGATE_TOKEN", site.token("ann"));
            command.args([gateway.address.to_string(), site.key("gateway.pub")]);
            let mut client = Program::start(command.args(["hello", "1"]));
            assert_eq!(client.next_line(), "hello");
            client.assert_succeeds();
            backend.interrupt();
            backend.assert_succeeds();
        }
    }
}

fn the_released_test_of_the_c_api_passes_with_either_header() {
    for gateway_side in SIDES {
        for header in HEADERS {
            let site = Site::new();
            let gateway = site.gateway(gateway_side, "");
            let mut command = Side::Current.example(&format!("api-{header}"));
            command.args([gateway.address.to_string(), gateway.link_address.to_string()]);
            command.args([site.key("gateway.pub"), site.key("link.key")]);
            Program::start(command.args([site.token("ann"), site.token("bob")])).assert_succeeds();
        }
    }
}

fn the_javascript_samples_work_in_every_mix() {
    for gateway_side in SIDES {
        let site = Site::new();
        let gateway = site.gateway(gateway_side, "");
        let _chat = start_chat(&site, &gateway, Side::Released);
        for library in SIDES {
            for page in ["docs/clients.md", "protocol/js/README.md"] {
                let user = format!("{library:?}:{page}");
                let mut node = Command::new("node");
                node.arg(Side::Current.source("tests/web/run-sample.js"));
                node.args([Side::Released.source(page), library.source("protocol/js/fangate.js")]);
                node.args([format!("ws://{}", gateway.websocket_address), site.token(&user)]);
                let mut sample = Program::start(node.env("NO_COLOR", "1"));
                assert_eq!(sample.next_line(), format!("1 [world] {user}: hello"));
            }
        }
    }
}
