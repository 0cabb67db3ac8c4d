//! What an operator can change without a new build. See `docs/game/settings.md`.

use fangate_map::Live;

fangate_map::settings! {
    /// The table `[game]` of `map.toml`.
    pub struct Settings {
        ["The game"]
        /// The percentage of an item's price that a vendor pays for it.
        resale_percent: u32 = "50", between "0" and "100", by Reload;
    }
}

/// The settings in force. Tests, which read no file, get the defaults.
pub static SETTINGS: Live<Settings> = Live::new();
