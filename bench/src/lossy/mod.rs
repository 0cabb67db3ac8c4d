//! `fangate bench lossy`: how late a game's messages are on paths that lose, reorder and limit
//! packets, by TCP alone, with the lane, and by KCP.

mod fangate;
mod kcp;
mod step;
mod summary;
mod traffic;
mod wire;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fangate_path::Profile;

use self::step::{Carrier, Outcome, Step, WARM_UP};
use self::wire::MAX_CLIENTS;
use crate::load::Load;
use crate::namespaces::ip;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::Report;
use crate::workload::time_of;

const DEFAULT_CLIENTS: usize = 100;
const DEFAULT_LENGTH: Duration = Duration::from_secs(8);
/// A client takes one descriptor by TCP alone, two with the lane, and two for the ends of KCP.
const DESCRIPTORS_PER_CLIENT: usize = 5;
const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

/// The flags of `fangate bench lossy`.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    load: Load,
    /// Measure only these paths [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = profile_parser())]
    paths: Vec<Profile>,
    /// This process has a network namespace of its own
    #[arg(long, hide = true)]
    in_namespace: bool,
}

fn profile_parser() -> impl TypedValueParser<Value = Profile> {
    PossibleValuesParser::new(Profile::ALL.map(Profile::name)).map(|name| {
        let profile = Profile::ALL.into_iter().find(|profile| profile.name() == name);
        profile.expect("clap passes only these names")
    })
}

pub(crate) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    if !arguments.in_namespace {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--net"]).arg(std::env::current_exe()?);
        let error = command.args(std::env::args_os().skip(1)).arg("--in-namespace").exec();
        return Err(error)
            .context("lossy runs in a user namespace, and cannot start `unshare` (util-linux)");
    }
    let Arguments { load, paths, .. } = arguments;
    let clients = load.clients_or(DEFAULT_CLIENTS);
    ensure!(clients <= MAX_CLIENTS, "--clients is {clients}; lossy takes at most {MAX_CLIENTS}");
    crate::host::check_descriptors(DESCRIPTORS_PER_CLIENT * clients)?;
    ip("link set lo up")?;
    let length = options.duration.unwrap_or(DEFAULT_LENGTH);
    let mut outcomes = Vec::new();
    for profile in Profile::ALL {
        if paths.is_empty() || paths.contains(&profile) {
            outcomes.push(measure_path(profile, clients, load, length)?);
        }
    }
    let bounded = if paths.is_empty() { &[Profile::Random] } else { &paths[..] };
    let mut report = summary::summarise(clients, &outcomes)?;
    for PathOutcomes { profile, udp, .. } in &outcomes {
        if let Some(words) = load.check_p99(udp.p99_ms()).filter(|_| bounded.contains(profile)) {
            report.failures.push(format!("udp on {}: {words}", udp.path));
        }
    }
    Ok(report)
}

/// What each carrier did on one path.
struct PathOutcomes {
    profile: Profile,
    tcp: Outcome,
    udp: Outcome,
    kcp: Outcome,
}

/// The carriers play at the same time, each on its own wire, so a stall of the host hits all of
/// them. Their ticks are a third of a period apart, so that they seldom wait for each other.
fn measure_path(
    profile: Profile,
    clients: usize,
    load: &Load,
    length: Duration,
) -> Result<PathOutcomes> {
    let began = Instant::now();
    let warm_up = WARM_UP.min(length);
    let clients = match profile {
        Profile::Shared => clients.min(Profile::CLIENTS_OF_SHARED_LINK),
        _ => clients,
    };
    let carriers = Carrier::ALL.len() as u8;
    let steps = Carrier::ALL.map(|carrier| Step {
        profile,
        carrier,
        clients,
        load,
        warm_up,
        length,
        wire_number: profile as u8 * carriers + carrier as u8,
        tick_origin: began + time_of(1) * carrier as u32 / u32::from(carriers),
    });
    let progress = Progress::timed(profile.name(), warm_up + length);
    let [tcp, udp, kcp] = std::thread::scope(|scope| {
        let threads = steps.each_ref().map(|step| {
            let what = move || format!("{} on {}", step.carrier.name(), profile.name());
            scope.spawn(move || step.run().with_context(what))
        });
        while !threads.iter().all(|thread| thread.is_finished()) {
            progress.set_elapsed(began.elapsed());
            std::thread::sleep(PROGRESS_PERIOD);
        }
        threads.map(|thread| thread.join().expect("a carrier's thread panicked"))
    });
    Ok(PathOutcomes { profile, tcp: tcp?, udp: udp?, kcp: kcp? })
}
