//! The world's profile, as `fangate ctl profile` and the metrics give it.

use std::cmp::Reverse;
use std::fmt::Write;
use std::time::Duration;

use fangate_map_world::messages::TICKS_PER_SECOND;
use fangate_map_world::{CallTimes, ProfiledCall, Tally, World};
use serde_json::{Value, json};

/// What sort of code a call is, and its name.
fn describe(call: ProfiledCall) -> (&'static str, String) {
    match call {
        ProfiledCall::Hook(name) => ("hook", name.into()),
        ProfiledCall::Message(kind) => ("message", kind.to_string()),
        ProfiledCall::Variant(name) => ("message", name.into()),
        ProfiledCall::MalformedMessage => ("message", "(malformed)".into()),
        ProfiledCall::OtherMessage => ("message", "(other)".into()),
        ProfiledCall::Service(name) => ("service", name.into()),
    }
}

/// The time in milliseconds, rounded down to the microsecond.
fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// The answer to `fangate ctl profile`, with up to `limit` rows in each list.
pub(crate) fn report(world: &World, limit: usize) -> Value {
    let profile = world.profile();
    let stats = world.stats().since(profile.earlier_stats());
    let per_tick = |total: Duration| milliseconds(total.div_f64(stats.ticks.max(1) as f64));

    let mut calls = Vec::from_iter(profile.calls().filter(|times| times.recent.calls > 0));
    calls.sort_by_key(|times| Reverse(times.recent.total));
    let calls = calls.iter().take(limit).map(|CallTimes { call, recent, .. }| {
        let (kind, name) = describe(*call);
        json!({
            "kind": kind,
            "name": name,
            "calls": recent.calls,
            "slow_calls": recent.slow_calls,
            "total_ms": milliseconds(recent.total),
            "ms_per_tick": per_tick(recent.total),
            "longest_ms": milliseconds(recent.longest),
        })
    });

    let mut slow_calls = Vec::from_iter(profile.slow_calls());
    slow_calls.sort_by_key(|slow| Reverse(slow.took));
    let slow_calls = slow_calls.iter().take(limit).map(|slow| {
        let (kind, name) = describe(slow.call);
        json!({
            "kind": kind,
            "name": name,
            "took_ms": milliseconds(slow.took),
            "ago_s": (world.time() - slow.time) / u64::from(TICKS_PER_SECOND),
            "instance": slow.place.instance,
            "subject": slow.place.subject,
            "user": slow.place.user,
            "detail": slow.place.detail,
        })
    });

    let instances = world.instance_times(limit).into_iter().map(|(address, players, recent)| {
        json!({
            "address": address,
            "players": players,
            "ms_per_tick": per_tick(recent.total),
            "longest_ms": milliseconds(recent.longest),
        })
    });

    let phases = stats.counters().filter_map(|(name, _, nanoseconds)| {
        let time = per_tick(Duration::from_nanos(nanoseconds));
        Some(json!({ "phase": name.strip_suffix("_ns")?, "ms_per_tick": time }))
    });

    json!({
        "ticks": stats.ticks,
        "ticks_lost": stats.ticks_lost,
        "calls": Vec::from_iter(calls),
        "slow_calls": Vec::from_iter(slow_calls),
        "instances": Vec::from_iter(instances),
        "phases": Vec::from_iter(phases),
    })
}

/// A copy of the profile for the thread that serves the metrics.
#[derive(Clone, Default)]
pub(crate) struct ProfileMetrics {
    calls: Vec<CallTimes>,
    /// Clients choose the names of instances, so these are added up for each map.
    maps: Vec<(String, Duration)>,
}

impl ProfileMetrics {
    pub fn of(world: &World) -> Self {
        let profile = world.profile();
        let maps = world.names().enumerate();
        Self {
            calls: profile.calls().collect(),
            maps: maps.map(|(index, name)| (name.to_owned(), profile.map_time(index))).collect(),
        }
    }

    /// The `metrics` crate counts only in whole numbers, and a hook may take hours to fill a second.
    pub fn write(&self, page: &mut String) -> std::fmt::Result {
        type Figure = fn(Tally, Tally) -> f64;
        let families: [(&str, &str, &str, Figure); 4] = [
            ("calls_total", "counter", "Calls of the game's code.", |ever, _| ever.calls as f64),
            ("call_seconds_total", "counter", "Seconds that those calls took.", |ever, _| {
                ever.total.as_secs_f64()
            }),
            ("slow_calls_total", "counter", "Calls that took 2 ms or more.", |ever, _| {
                ever.slow_calls as f64
            }),
            (
                "longest_call_seconds",
                "gauge",
                "The longest call of the last 1 to 2 minutes.",
                |_, recent| recent.longest.as_secs_f64(),
            ),
        ];
        for (family, sort, help, figure) in families {
            write_head(page, family, sort, help)?;
            for CallTimes { call, ever, recent } in &self.calls {
                let (kind, name) = describe(*call);
                let (name, value) = (escape(&name), figure(*ever, *recent));
                writeln!(page, "fangate_map_{family}{{kind=\"{kind}\",name=\"{name}\"}} {value}")?;
            }
        }
        let family = "instance_seconds_total";
        write_head(page, family, "counter", "Seconds that the instances of each map took.")?;
        for (map, time) in &self.maps {
            writeln!(
                page,
                "fangate_map_{family}{{map=\"{}\"}} {}",
                escape(map),
                time.as_secs_f64()
            )?;
        }
        Ok(())
    }
}

fn write_head(page: &mut String, family: &str, sort: &str, help: &str) -> std::fmt::Result {
    writeln!(page, "# HELP fangate_map_{family} {help}\n# TYPE fangate_map_{family} {sort}")
}

fn escape(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
