//! `membership`: the bytes that a town puts on one link, for each way to broadcast.

use std::time::Duration;

use anyhow::Result;
use fangate_map::messages::ToServer;
use fangate_map::world::{Broadcast, Settings, World, sim};

use super::field::{self, Field};
use super::rig::{ScriptedWorld, TICK, ticks_in};
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};

const DEFAULT_DURATION: Duration = Duration::from_secs(60);
const PLAYERS_IN_VIEW: f32 = 60.0;
/// An idle player acts once in this many of its turns: once a minute.
const TURNS_PER_ACT: u32 = 600;
const TOWNSFOLK: &str = r#"
[creatures.townsman]
kind = "npc"
health = 100
speed = 0
cylinders = [{ radius = 0.5, height = 1.8 }]
"#;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Players in the town, which has as many standing NPCs
    #[arg(long, default_value_t = 2000, value_name = "N", value_parser = clap::value_parser!(u32).range(10..=20_000))]
    players: u32,
}

struct Town {
    /// The prefix of this town's keys in the JSON report.
    key: &'static str,
    title: &'static str,
    npcs: u32,
    idle_tenths: usize,
    ticks: u32,
}

struct LinkUsage {
    link_bytes: u64,
    membership_bytes: u64,
    deliveries: u64,
    channel_memory: usize,
    stale_memory: usize,
}

pub(super) fn run(&Arguments { players }: &Arguments, options: &Options) -> Result<Report> {
    let work = format!(
        "{players} players on one gateway, 60 in view; 70% stand and speak once a minute, the rest \
         walk; {players} standing NPCs"
    );
    let mut report = Report::new("membership", work);
    let ticks = ticks_in(options.duration.unwrap_or(DEFAULT_DURATION));
    for town in [
        Town { key: "", title: "The town", npcs: players, idle_tenths: 7, ticks },
        Town { key: "players_alone_", title: "Players alone", npcs: 0, idle_tenths: 7, ticks },
        // With nobody waiting for a minute to pass, a short run is as good.
        Town {
            key: "nobody_idle_",
            title: "Players alone, nobody idle",
            npcs: 0,
            idle_tenths: 0,
            ticks: ticks.div_ceil(6),
        },
    ] {
        let modes = Broadcast::ALL.iter().map(|mode| Ok((*mode, town.measure(players, *mode)?)));
        town.describe(&modes.collect::<Result<Vec<_>>>()?, &mut report);
    }
    Ok(report)
}

impl Town {
    /// Warms up for as long as it measures, so that every idle player has acted before.
    fn measure(&self, players: u32, mode: Broadcast) -> Result<LinkUsage> {
        let field = Field::with_density(players, PLAYERS_IN_VIEW);
        let mut settings = Settings::default();
        settings.broadcast = mode;
        // A budget would leave out some of the work in which the modes differ.
        settings.client_budget = None;
        settings.max_ghosts = None;
        let content =
            field::content(&field.map_file("adventurer", &[("townsman", self.npcs)], TOWNSFOLK))?;
        let mut rig = ScriptedWorld::new(World::builder(content).settings(settings), players)?;
        let progress =
            Progress::counting(format!("{}, {mode}", self.title), 2 * self.ticks as usize);
        for tick in 0..2 * self.ticks {
            if tick == self.ticks {
                rig.start_measuring();
            }
            rig.script(|player, walker, inputs| {
                if player / 6 % 10 >= self.idle_tenths {
                    inputs.send(player, walker.step(field.centre(), field.radius));
                } else if (tick / 6 + 7 * player as u32).is_multiple_of(TURNS_PER_ACT) {
                    inputs.send(player, ToServer::Say("Fine weather for the time of year."));
                }
            });
            rig.tick(|_, _| {});
            progress.set_count(tick as usize);
        }
        let census = sim::census(&mut rig.world);
        let stats = rig.stats();
        Ok(LinkUsage {
            link_bytes: stats.link_bytes,
            membership_bytes: rig.costs.membership_bytes,
            deliveries: stats.deliveries,
            channel_memory: census.values().map(|creature| creature.channel_bytes).sum(),
            stale_memory: census.values().map(|creature| creature.stale_bytes).sum(),
        })
    }

    fn describe(&self, modes: &[(Broadcast, LinkUsage)], report: &mut Report) {
        let seconds = (TICK * self.ticks).as_secs_f64();
        let header = [
            "mode",
            "deliveries/s",
            "link B/s",
            "membership B/s",
            "observer lists B",
            "second list B",
        ];
        let mut table = Table::new(self.title, header);
        for (mode, usage) in modes {
            let name = mode.to_string();
            report.set_in(&format!("{}link_bytes", self.key), &name, usage.link_bytes);
            report.set_in(&format!("{}membership_bytes", self.key), &name, usage.membership_bytes);
            report.set_in(&format!("{}second_list_bytes", self.key), &name, usage.stale_memory);
            let rates = [usage.deliveries, usage.link_bytes, usage.membership_bytes]
                .map(|it| it as f64 / seconds);
            let memory = [usage.channel_memory, usage.stale_memory].map(|it| it as f64);
            table.row([name].into_iter().chain(rates.into_iter().chain(memory).map(short)));
        }
        report.tables.push(table);
        let rates =
            modes.iter().map(|(mode, usage)| (mode.to_string(), usage.link_bytes as f64 / seconds));
        report.charts.push(Chart::bars(self.title, "link bytes a second", rates));
        if let [(_, unicast), _, (_, eager), (_, lazy)] = modes {
            let link = unicast.link_bytes as f64 / lazy.link_bytes as f64;
            let membership = eager.membership_bytes as f64 / lazy.membership_bytes as f64;
            report.notes.push(format!(
                "{}: lazy needs {link:.1}× fewer link bytes than unicast, and {membership:.2}× fewer \
                 membership bytes than eager.",
                self.title
            ));
        }
    }
}
