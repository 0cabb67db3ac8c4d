//! How a world is run, as opposed to what is in it.

use std::fmt::{self, Debug};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

/// A setting that is out of range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} is {value}, but must be {expected}")]
#[non_exhaustive]
pub struct SettingsError {
    /// The name of the setting.
    pub setting: &'static str,
    /// The value at fault.
    pub value: String,
    /// What would be right.
    pub expected: String,
}

macro_rules! modes {
    ($(#[$doc:meta])* $name:ident, $setting:literal: $($(#[$about:meta])* $mode:ident = $word:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* $mode,)*
        }

        impl $name {
            /// Every mode.
            pub const ALL: &[Self] = &[$(Self::$mode),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(match self { $(Self::$mode => $word,)* })
            }
        }

        impl FromStr for $name {
            type Err = SettingsError;

            fn from_str(word: &str) -> Result<Self, SettingsError> {
                match word {
                    $($word => Ok(Self::$mode),)*
                    _ => Err(SettingsError {
                        setting: $setting,
                        value: format!("{word:?}"),
                        expected: format!("one of {}", [$($word),*].join(", ")),
                    }),
                }
            }
        }
    };
}

modes! {
    /// How a creature's messages reach those who see it.
    Broadcast, "broadcast":
    /// A copy for each recipient.
    Unicast = "unicast",
    /// One copy, with the list of recipients.
    List = "list",
    /// A channel whose changes are reported in the tick that they happen.
    Eager = "eager",
    /// A channel whose changes are reported only before a message.
    Lazy = "lazy",
}

modes! {
    /// What is left out for idle objects.
    Culling, "culling":
    /// Nothing.
    Off = "off",
    /// Those behind the player are not replicated.
    Backface = "backface",
    /// All are refreshed at the lowest priority.
    Throttle = "throttle",
    /// Those near or in front get the lowest priority, those at the edge a low one, and those
    /// well behind are not replicated.
    Zones = "zones",
}

modes! {
    /// When the poses of animated creatures are computed.
    WorkAhead, "work_ahead":
    /// When they are needed.
    Off = "off",
    /// By idle threads, for the next tick.
    Ahead = "ahead",
    /// By all threads, in a loop that each tick starts with and waits for.
    ParallelLoop = "parallel_loop",
}

/// The settings of a world. `docs/map-server.md` explains each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The most characters, lingering and expected ones included.
    pub max_players: u32,
    /// The most creatures that are not players.
    pub max_creatures: u32,
    /// How long a character stays after its client has gone.
    pub linger: Duration,
    /// The most instances of one map.
    pub max_instances: u32,
    /// How long an instance stays after its last character has left.
    pub instance_linger: Duration,
    /// With a store: the time between two writes of one record.
    pub save_interval: Duration,
    /// With a store: how long a claim waits for another process to let go.
    pub claim_timeout: Duration,
    /// With a store: how long a login waits for the map on which its character is stored.
    pub absent_map_wait: Duration,
    /// How many seconds of unused movement a player can save up.
    pub move_burst: Duration,
    /// How much faster than its limit a player may seem, as a fraction.
    pub speed_tolerance: f32,
    /// A creature comes into view within this many metres.
    pub view_range: f32,
    /// It stays in view for this many metres more.
    pub view_hysteresis: f32,
    /// The time between scoping passes for one player.
    pub scope_interval: Duration,
    /// Payload bytes of spawns and refreshes for one player in a second.
    pub scope_budget: u32,
    /// Bytes a second for one client, beyond which far ghosts get fewer moves and then are dropped.
    pub client_budget: Option<u32>,
    /// The most ghosts of one client, besides its own.
    pub max_ghosts: Option<u32>,
    /// How many of the nearest ghosts keep the full rate, whatever the budget.
    pub near_ghosts: u32,
    /// The time between refreshes of a ghost of the highest priority. Zero means every pass.
    pub refresh_interval: Duration,
    /// How messages reach observers.
    pub broadcast: Broadcast,
    /// What is left out for idle objects.
    pub culling: Culling,
    /// Zones never culls within this many metres.
    pub near_range: f32,
    /// Degrees from the facing, to either side, that count as in front.
    pub front_angle: f32,
    /// Degrees from the facing beyond which an object is well behind.
    pub behind_angle: f32,
    /// How long zones keeps an object that is well behind.
    pub cull_linger: Duration,
    /// When poses are computed.
    pub work_ahead: WorkAhead,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_players: 20_000,
            max_creatures: 500_000,
            linger: Duration::from_secs(10),
            max_instances: 10_000,
            instance_linger: Duration::from_secs(30),
            save_interval: Duration::from_secs(10),
            claim_timeout: Duration::from_secs(3),
            absent_map_wait: Duration::from_secs(5),
            move_burst: Duration::from_secs(3),
            speed_tolerance: 0.05,
            view_range: 80.0,
            view_hysteresis: 8.0,
            scope_interval: Duration::from_millis(500),
            scope_budget: 32 << 10,
            client_budget: None,
            max_ghosts: None,
            near_ghosts: 48,
            refresh_interval: Duration::from_secs(60),
            broadcast: Broadcast::Lazy,
            culling: Culling::Throttle,
            near_range: 50.0,
            front_angle: 90.0,
            behind_angle: 165.0,
            cull_linger: Duration::from_secs(1),
            work_ahead: WorkAhead::Off,
        }
    }
}

impl Settings {
    /// Finds the first setting that is out of range.
    pub fn check(&self) -> Result<(), SettingsError> {
        let between = |low_ms, high_s| Duration::from_millis(low_ms)..=Duration::from_secs(high_s);
        within("max_players", self.max_players, 1..=500_000)?;
        within("max_creatures", self.max_creatures, 0..=1_500_000)?;
        within("linger", self.linger, between(0, 3600))?;
        within("max_instances", self.max_instances, 1..=1_000_000)?;
        within("instance_linger", self.instance_linger, between(0, 86_400))?;
        within("save_interval", self.save_interval, between(100, 3600))?;
        within("claim_timeout", self.claim_timeout, between(100, 60))?;
        within("absent_map_wait", self.absent_map_wait, between(0, 3600))?;
        within("move_burst", self.move_burst, between(200, 60))?;
        within("speed_tolerance", self.speed_tolerance, 0.0..=10.0)?;
        within("view_range", self.view_range, 1.0..=5000.0)?;
        within("view_hysteresis", self.view_hysteresis, 0.0..=1000.0)?;
        within("scope_interval", self.scope_interval, between(16, 10))?;
        within("scope_budget", self.scope_budget, 1..=1 << 26)?;
        if let Some(bytes) = self.client_budget {
            within("client_budget", bytes, 1 << 10..=1 << 26)?;
        }
        if let Some(ghosts) = self.max_ghosts {
            within("max_ghosts", ghosts, 1..=100_000)?;
        }
        within("near_ghosts", self.near_ghosts, 0..=1000)?;
        within("refresh_interval", self.refresh_interval, between(0, 3600))?;
        within("near_range", self.near_range, 0.0..=5000.0)?;
        within("front_angle", self.front_angle, 0.0..=180.0)?;
        within("behind_angle", self.behind_angle, self.front_angle..=180.0)?;
        within("cull_linger", self.cull_linger, between(0, 60))
    }
}

pub(crate) fn within<T: PartialOrd + Debug>(
    setting: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingsError> {
    if range.contains(&value) {
        return Ok(());
    }
    let expected = format!("from {:?} to {:?}", range.start(), range.end());
    Err(SettingsError { setting, value: format!("{value:?}"), expected })
}
