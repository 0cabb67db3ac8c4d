//! A gateway whose packets to and from its backends vanish.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;

use fangate_wire::Reason;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{key_of, start_maps};
use crate::support::map::Player;
use crate::support::nats::Nats;
use crate::support::operator::{get, printed};
use crate::support::{Gateway, Got, Process, eventually};

/// A network namespace that ends with the test.
struct Host(Process);

impl Host {
    fn new() -> Self {
        let script = "ip link set lo up && echo made && exec sleep 600";
        let mut holder =
            Process::spawn(Command::new("unshare").args(["--net", "sh", "-c", script]));
        assert_eq!(holder.read_line(), "made\n");
        Self(holder)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.0.id().to_string(), program]);
        command
    }

    #[track_caller]
    fn run(&self, script: &str) {
        printed(self.command("sh").args(["-ec", script]).output().unwrap());
    }

    /// For this thread, and whatever it starts.
    fn enter(&self) {
        let namespace = File::open(format!("/proc/{}/ns/net", self.0.id())).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }
}

#[test]
#[ignore = "needs nats-server, nftables and root"]
fn a_gateway_that_is_cut_off_says_so_and_recovers() {
    // The maps, NATS, a second gateway and the players are on one host, and this gateway on another.
    let (inland, edge) = (Host::new(), Host::new());
    inland.run(&format!("ip link add wire type veth peer name wire netns {}", edge.0.id()));
    inland.run("ip address add 192.0.2.1/24 dev wire; ip link set wire up");
    edge.run("ip address add 192.0.2.2/24 dev wire; ip link set wire up");
    inland.enter();
    let nats = Nats::start_at(([192, 0, 2, 1], 4222).into(), "");
    let flags = "--listen 192.0.2.2:7400 --backend-listen 192.0.2.2:7401 \
                 --metrics-listen 192.0.2.2:7402 --link-timeout 3s";
    let command = edge.command(&crate::support::binary());
    let cut = Gateway::start_with(command, "auto", &format!("{} {flags}", nats.flags()), |_| {});
    let other = cut.sibling(&nats.flags());
    let gateways = [cut, other];
    let _maps = start_maps(&nats, &gateways);
    let [cut, other] = &gateways;
    let [mut ann, mut bob] =
        [(cut, "ann"), (other, "bob")].map(|it| Player::log_in(it.0, it.1, "oman"));
    let character = ann.id();
    let readiness = || get(cut.ready.metrics_listen.unwrap(), "/readyz");
    let mut reader = nats.client();
    let mut await_state = |state: &str| {
        eventually("the state is announced", || {
            reader.get("fangate-gateways", &key_of(cut))["state"] == state
        })
    };

    edge.run("nft 'table ip cut { chain i { type filter hook input priority 0; tcp dport 7401 drop; }; chain o { type filter hook output priority 0; tcp sport 7401 drop; }; }'");
    while ann.client.next() != Got::RouteDown(0, Reason::LINK_LOST) {}
    await_state("no_backends");
    let (status, why) = readiness();
    assert!(status == 503 && why.contains("no backend is linked"), "{status} {why}");
    assert_eq!(cut.client("cy", &[("world", "oman")]).routes, [("world".into(), false)]);
    bob.ping();

    edge.run("nft delete table ip cut");
    assert_eq!(ann.client.next(), Got::RouteUp(0));
    ann.view.clear();
    ann.until(|it| it.view.own().is_some() && it.ghosts_named("bob") == 1);
    assert_eq!(ann.id(), character);
    await_state("ready");
    assert_eq!(readiness().0, 200);
    cut.await_metric("links", 2..);
    bob.settle();
    assert_eq!(bob.ghosts_named("ann"), 1);
}
