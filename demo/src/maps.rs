//! The demo's content: the built-in maps with scenery, loot and a roll, and a dungeon.

use anyhow::{Context, Result};
use fangate_bench::site::Site;
use fangate_config::write_new;
use fangate_map::world::{Content, Source};

const FILES: [(&str, &str); 5] = [
    ("roll.toml", include_str!("../content/roll.toml")),
    ("loot.toml", include_str!("../content/loot.toml")),
    ("oman.toml", include_str!("../content/oman.toml")),
    ("basra.toml", include_str!("../content/basra.toml")),
    ("crypt.toml", include_str!("../content/crypt.toml")),
];
const OMAN: &[&str] = &["bestiary.toml", "roll.toml", "loot.toml", "builtin:oman", "oman.toml"];
const BASRA: &[&str] = &["bestiary.toml", "roll.toml", "loot.toml", "builtin:basra", "basra.toml"];
const CRYPT: &[&str] = &["bestiary.toml", "roll.toml", "loot.toml", "crypt.toml"];
/// One machine runs the servers, every bot and a browser, so a crowd has fewer ghosts than by default.
const VIEW: &[&str] = &["--culling=zones", "--max-ghosts=64", "--near-ghosts=24"];

/// Starts the map servers, and returns each map's content, by which the bots find their way.
pub(crate) fn start(site: &mut Site) -> Result<Vec<Content>> {
    for (name, text) in FILES {
        write_new(&site.folder().join(name), text, 0o644)?;
    }
    write_new(&site.folder().join("bestiary.toml"), &bestiary_with_roll()?, 0o644)?;
    let crypt = format!("--further-maps={}", site.folder().join("crypt.toml").display());
    let oman = site.start_map(&["map"], OMAN, VIEW)?;
    let basra = site.start_map(&["map"], BASRA, &[VIEW, &["--workers=1", &crypt]].concat())?;
    site.maps.extend([oman, basra]);
    let read = |files: &[&str]| {
        let path = |name: &&str| {
            if name.starts_with("builtin:") { name.into() } else { site.folder().join(name) }
        };
        fangate_map::read_content_files(&Vec::from_iter(files.iter().map(path)))
    };
    let contents = [OMAN, BASRA, CRYPT].into_iter().map(read).collect::<Result<_>>()?;
    for map in &mut site.maps {
        map.wait_until_ready()?;
    }
    Ok(contents)
}

/// The built-in bestiary has no roll, since a game that uses it may define a skill of that name itself.
fn bestiary_with_roll() -> Result<String> {
    let builtin = Source::builtin("builtin:bestiary").context("the bestiary is not built in")?;
    let mut bestiary: toml::Table = builtin.text().parse()?;
    let skills = bestiary["creatures"]["adventurer"]["skills"].as_array_mut();
    skills.context("the adventurer has no skills")?.push("roll".into());
    Ok(bestiary.to_string())
}
