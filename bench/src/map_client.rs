//! The JavaScript map client, which `fair` runs and the demo serves.

macro_rules! modules {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../protocol/js/", $name)))),*]
    };
}

/// The name and the text of each of its files.
pub const MODULES: &[(&str, &str)] = modules!(
    "map.js",
    "map-clock.js",
    "map-ghost.js",
    "map-messages.js",
    "map-reports.js",
    "map-skills.js",
    "map-threats.js",
    "map-background.js",
    "map-short.js",
    "map-snapshot.js"
);
