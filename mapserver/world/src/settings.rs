//! How a world is run, as opposed to what is in it.

use std::fmt::{self, Debug};
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use fangate_config::{OutOfRange, Settings as _, Size, Toml, Value, ZeroIsNone, settings, text_of};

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

        impl Value for $name {
            const PLACEHOLDER: &'static str = "MODE";

            fn read(value: &Toml, _: &Path) -> Result<Self, String> {
                let mode = text_of(value)?.parse();
                mode.map_err(|error: SettingsError| format!("expected {}", error.expected))
            }

            fn show(&self) -> Toml {
                self.to_string().into()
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

settings! {
    /// The settings of a world. Each is also the map server's setting of the same name, with the
    /// same default. Where 0 lifts a limit there, the field is `None`.
    #[derive(PartialEq)]
    pub struct Settings {
        ["Saving"]
        /// The time between two writes of a character, which is what a crash can cost.
        save_interval: Duration = "10s", between "100ms" and "1h", by Upgrade;
        /// The lease: how long a process must give no sign of life before its characters and maps are taken from it. Less than `1s` counts as `1s`.
        claim_timeout: Duration = "3s", between "100ms" and "1m", by Upgrade;
        /// How long a login waits for the map on which its character is stored, before it is admitted here.
        absent_map_wait: Duration = "5s", between "0s" and "1h", by Upgrade;
        /// The stored fields that the rules may lack, and so drop. A character or service that has a value in any other such field is refused. `*` is every field.
        drop_fields: Vec<String> = "", by Upgrade;

        ["Population and movement"]
        /// The most instances of one map. Clients who would open another are turned away.
        max_instances: u32 = "10000", between "1" and "1000000", by Upgrade;
        /// How long an instance stays after its last character has left.
        instance_linger: Duration = "30s", between "0s" and "24h", by Upgrade;
        /// The most characters, lingering ones included. Further logins are kicked, and further transfers are refused.
        max_players: u32 = "20000", between "1" and "500000", by Upgrade;
        /// The most creatures that are not players. Further ones are not made, and spawners try again later.
        max_creatures: u32 = "500000", between "0" and "1500000", by Upgrade;
        /// How long a character stays after its client has gone. A new login takes it over.
        linger: Duration = "10s", between "0s" and "1h", by Upgrade;
        /// How much unused movement a player can save up, which is how late its moves may come.
        move_burst: Duration = "3s", between "200ms" and "1m", by Upgrade;
        /// How much faster than its limit a player may seem, as a fraction.
        speed_tolerance: f32 = "0.05", between "0" and "10", by Upgrade;

        ["Combat"]
        /// How far into the past a player's attacks and dodges are judged: its round trip and the delay with which it draws others. `0s` judges all in the present.
        max_rewind: Duration = "400ms", between "0s" and "1s", by Upgrade;

        ["What a player is sent"]
        /// A creature comes into view within this many metres.
        view_range: f32 = "80", between "1" and "5000", by Upgrade;
        /// A creature stays in view until it is this many metres beyond `view_range`.
        view_hysteresis: f32 = "8", between "0" and "1000", by Upgrade;
        /// The time between two scoping passes for one player. A pass decides which creatures are in the player's view.
        scope_interval: Duration = "500ms", between "16ms" and "10s", by Upgrade;
        /// Payload bytes of spawns and refreshes for one player in a second.
        scope_budget: u32 as Size = "32KiB", between "1" and "64MiB", by Upgrade;
        /// Bytes a second for one client. Beyond it far ghosts get fewer moves, and then are dropped. 0 is no budget.
        client_budget: Option<u32> as ZeroIsNone<Size> = "64KiB", between "1KiB" and "64MiB", by Upgrade;
        /// The most ghosts of one client, besides its own. 0 is no limit.
        max_ghosts: Option<u32> as ZeroIsNone<u32> = "512", between "1" and "100000", by Upgrade;
        /// How many of a player's nearest ghosts get the full rate before the budget goes to any other.
        near_ghosts: u32 = "48", between "0" and "1000", by Upgrade;
        /// The time between refreshes of a ghost of the highest priority. `0s` is every ghost in every pass.
        refresh_interval: Duration = "1m", between "0s" and "1h", by Upgrade;
        /// How a creature's messages reach its observers: `unicast`, `list`, `eager` or `lazy`.
        broadcast: Broadcast = "lazy", by Upgrade;

        ["Idle objects"]
        /// What is left out for idle objects: `off`, `backface`, `throttle` or `zones`.
        culling: Culling = "throttle", by Upgrade;
        /// `zones` culls nothing within this many metres.
        near_range: f32 = "50", between "0" and "5000", by Upgrade;
        /// Degrees from the facing, to either side, that `backface` and `zones` count as in front.
        front_angle: f32 = "90", between "0" and "180", by Upgrade;
        /// Degrees from the facing beyond which `zones` culls. It may not be below `front_angle`.
        behind_angle: f32 = "165", between "0" and "180", by Upgrade;
        /// How long `zones` keeps an object after it has passed `behind_angle`.
        cull_linger: Duration = "1s", between "0s" and "1m", by Upgrade;
    }
    removed {
        work_ahead: "scoping and path searches are always done ahead, and poses when they are needed";
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::defaults()
    }
}

impl Settings {
    /// Finds the first setting that is out of range.
    pub fn check(&self) -> Result<(), SettingsError> {
        self.check_ranges().map_err(|OutOfRange { name, value, expected }| {
            let value = text_of(&value).unwrap_or_default();
            SettingsError { setting: name, value, expected }
        })?;
        within("behind_angle", self.behind_angle, self.front_angle..=180.0)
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
