//! The gateway's latency beside the peers', at loads that the peers hold.

use std::collections::BTreeSet;

use anyhow::Result;

use super::search::median;
use super::setup::Setup;
use super::shape::Shape;
use super::step::{Plan, Step};
use crate::report::{Report, Table, short};
use crate::systems::Name;

/// `peers` has the highest level that each peer held. Gives every step that was measured.
pub(super) fn compare(
    shape: Shape,
    peers: &[(Name, u32)],
    setup: &Setup,
    plan: Plan,
    report: &mut Report,
) -> Result<Vec<(Name, Step)>> {
    let header = ["deliveries/s", "fangate p99 ms", "quickest peer", "its p99 ms", "difference ms"];
    let mut table = Table::new("Latency at the loads that the peers hold", header);
    let mut steps = Vec::new();
    for level in levels(peers) {
        let rivals = peers.iter().filter(|(_, held)| *held >= level).map(|(name, _)| *name);
        let names: Vec<_> = [Name::Fangate].into_iter().chain(rivals).collect();
        let plan = Plan { publishes_per_second: shape.publishes_per_second(level), ..plan };
        let mut measured = Vec::new();
        for _ in 0..setup.rounds_or(3) {
            for &name in &names {
                measured.push((name, setup.measure(name, shape.topology(level), plan)?));
            }
        }
        let p99_of = |name: Name| {
            let own = measured.iter().filter(|(measured, _)| *measured == name);
            median(own.map(|(_, step)| step.p99_ms).collect(), |p99| *p99)
        };
        let ours = p99_of(Name::Fangate);
        let rivals = names[1..].iter().map(|&name| (name, p99_of(name)));
        let (rival, theirs) =
            rivals.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a peer holds every level");
        let load = shape.deliveries_per_second(level);
        let difference = format!("{:+.1}", ours - theirs);
        table.row([short(load), short(ours), rival.as_str().into(), short(theirs), difference]);
        report.set_in("p99_over_best_peer_ms", &load.to_string(), ours - theirs);
        steps.append(&mut measured);
    }
    if !steps.is_empty() {
        report.tables.push(table);
    }
    Ok(steps)
}

/// Each peer's capacity, and a third and a tenth of the highest. Peers that hold about the same
/// share the lower level.
fn levels(peers: &[(Name, u32)]) -> Vec<u32> {
    let mut levels: BTreeSet<_> = peers.iter().map(|(_, level)| *level).collect();
    let highest = levels.last().copied().unwrap_or(0);
    levels.extend([highest / 3, highest / 10]);
    let mut levels: Vec<_> = levels.into_iter().filter(|&level| level > 0).collect();
    levels.dedup_by(|higher, lower| *higher <= *lower + *lower / 8);
    levels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_levels_cover_what_each_peer_holds() {
        let peers = [(Name::Uws, 150), (Name::UwsBatched, 160), (Name::Nats, 6), (Name::Redis, 0)];
        assert_eq!(levels(&peers), [6, 16, 53, 150]);
        assert_eq!(levels(&[]), [0; 0]);
    }
}
