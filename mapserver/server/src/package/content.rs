//! The settings, content and terrain of a game's package.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use fangate_config::{Setting, Settings, Toml, Value, read_text, text_of};
use fangate_map_world::Rules;

use super::{FILE_MODE, Tree};
use crate::game_settings::TABLE;
use crate::settings::MapSettings;
use crate::values::ContentFile;
use crate::{App, read_asset};

/// Adds the settings and every file that they lead to, and returns the path at which the settings are
/// installed.
pub(super) fn add(
    tree: &Tree,
    name: &str,
    config: &Path,
    app: &App<impl Rules>,
) -> Result<PathBuf> {
    let text = read_text(config)?;
    let mut table = without_host_settings(&text, config, app)?;
    let settings = MapSettings::from_toml(&text, config)?;
    let mut files = files_of(&settings, &app.rules)?;
    let named = game_files(&mut table, config, app)?;
    files.extend(named.iter().map(|(file, _)| file.clone()));

    // The files keep their places beside each other, since content names its terrain by a relative path.
    let config = without_dots(&std::path::absolute(config)?);
    let holds_all =
        |folder: &&Path| files.iter().all(|file| without_dots(file).starts_with(folder));
    let top = config.ancestors().skip(1).find(holds_all).expect("the root holds every file");
    let within = |file: &Path| without_dots(file).strip_prefix(top).map(Path::to_owned);
    let share = Path::new("usr/share").join(name);
    for file in &files {
        tree.write(share.join(within(file)?), read_asset(file)?, FILE_MODE)?;
    }
    for (file, value) in named {
        *value = within(&file)?.display().to_string().into();
    }
    for (key, list) in [("content", &settings.content), ("further_maps", &settings.further_maps)] {
        let mut names = Vec::new();
        for file in list {
            names.push(match file {
                ContentFile::Builtin(name) => name.clone(),
                ContentFile::Path(path) => within(path)?.display().to_string(),
            });
        }
        table.insert(key.into(), names.into());
    }
    let shipped = share.join("map.toml");
    ensure!(
        !tree.0.join(&shipped).exists(),
        "a content file is named map.toml, as the package's settings are; rename it"
    );
    let head =
        format!("# Each upgrade replaces this file. Override its settings in /etc/{name}/.\n");
    tree.write(&shipped, format!("{head}{table}"), FILE_MODE)?;

    let packed = MapSettings::from_file(&tree.0.join(&shipped))?;
    let packed = files_of(&packed, &app.rules).context("the packed content does not load")?;
    if let Some(file) = packed.iter().find(|file| !file.starts_with(&tree.0)) {
        anyhow::bail!("the content names {} by an absolute path; make it relative", file.display());
    }
    Ok(Path::new("/").join(shipped))
}

/// Checks the content, and returns every file that was read for it.
fn files_of(settings: &MapSettings, rules: &impl Rules) -> Result<Vec<PathBuf>> {
    let files = Arc::new(Mutex::new(Vec::new()));
    settings.read_content_by(rules, |file| {
        let files = files.clone();
        file.load_noting(move |path| {
            files.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
        })
    })?;
    let mut files = files.lock().unwrap_or_else(PoisonError::into_inner).clone();
    files.sort();
    files.dedup();
    Ok(files)
}

/// The files that the game's own settings name by a relative path, each with the value that names it.
fn game_files<'a>(
    table: &'a mut toml::Table,
    config: &Path,
    app: &App<impl Rules>,
) -> Result<Vec<(PathBuf, &'a mut Toml)>> {
    let mut files = Vec::new();
    let Some(Toml::Table(game)) = table.get_mut(TABLE) else { return Ok(files) };
    let declared = app.game_settings.options.settings();
    let folder = config.parent().unwrap_or(Path::new(""));
    for (key, value) in game.iter_mut() {
        if !declared.iter().any(|it| it.name == key && it.placeholder == PathBuf::PLACEHOLDER) {
            continue;
        }
        let values = match value {
            Toml::Array(items) => Vec::from_iter(items),
            single => vec![single],
        };
        for value in values {
            let name = text_of(value).map_err(anyhow::Error::msg)?;
            if Path::new(&name).is_absolute() {
                eprintln!("`{key}` names {name:?}, which is not shipped; put it on each host");
            } else if !name.is_empty() {
                let file = std::path::absolute(folder.join(&name))?;
                ensure!(
                    file.is_file(),
                    "`{key}` names {name:?}, which is not a file that can be shipped; for a path on \
                     each host, make it absolute"
                );
                eprintln!("`{key}` names {name:?}, which is shipped for anyone to read");
                files.push((file, value));
            }
        }
    }
    Ok(files)
}

/// The file's keys, less those that belong to the developer's machine and may be secret.
fn without_host_settings(text: &str, path: &Path, app: &App<impl Rules>) -> Result<toml::Table> {
    // This reports a mistake with its line, and without quoting it.
    MapSettings::from_toml(text, path)?;
    let mut table: toml::Table = text.parse()?;
    ensure!(
        !table.contains_key("extends"),
        "{} extends another file; give `--config` the one that names the content",
        path.display()
    );
    let keep = |key: &str, is_left_out: bool| {
        if is_left_out {
            eprintln!("`{key}` is left out of the package; set it on each host");
        }
        !is_left_out
    };
    table.retain(|key, _| keep(key, belongs_to_host(key)));
    let declared = app.game_settings.options.settings();
    if let Some(Toml::Table(game)) = table.get_mut(TABLE) {
        let is_secret =
            |key: &str| declared.iter().filter(|it| it.name == key).any(Setting::is_secret);
        game.retain(|key, _| keep(key, is_secret(key)));
    }
    app.game_settings.check_file(path)?;
    Ok(table)
}

fn belongs_to_host(key: &str) -> bool {
    let keys = [
        "gateways",
        "link_key",
        "takeover",
        "control_socket",
        "metrics_listen",
        "store",
        "store_password",
        "store_ca",
    ];
    keys.contains(&key) || key.starts_with("nats_")
}

/// An absolute path with each `..` resolved by its text.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Live;

    fangate_config::settings! {
        struct Own {
            ["The game"]
            /// A file.
            banner: Option<PathBuf> = "", by Upgrade;
            /// Several files.
            lists: Vec<PathBuf> = "", by Upgrade;
        }
    }

    struct Game;

    impl Rules for Game {
        type State = ();
    }

    #[test]
    fn the_files_that_a_games_settings_name_are_shipped_or_missed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        std::fs::create_dir(at("server")).unwrap();
        let settings =
            "[game]\nbanner = 'banner.txt'\nlists = ['../words.txt', '/etc/game/more.txt']";
        std::fs::write(at("server/map.toml"), settings).unwrap();
        std::fs::write(at("words.txt"), "words").unwrap();
        let app = App::new(Game).settings(Arc::new(Live::<Own>::new()));
        let pack = || add(&Tree(at("root")), "game", &at("server/map.toml"), &app);
        let error = pack().unwrap_err().to_string();
        assert!(error.contains("`banner` names \"banner.txt\", which is not a file"), "{error}");

        std::fs::write(at("server/banner.txt"), "hello").unwrap();
        pack().unwrap();
        let options = fangate_config::TableOptions::new(TABLE, Own::table());
        let options = options.in_file(at("root/usr/share/game/map.toml"));
        let Own { banner, lists } = Own::read(&options.load(&[]).unwrap()).unwrap();
        assert_eq!(banner, Some(at("root/usr/share/game/server/banner.txt")));
        assert_eq!(read_text(&banner.unwrap()).unwrap(), "hello");
        assert_eq!(lists, [at("root/usr/share/game/words.txt"), "/etc/game/more.txt".into()]);
        assert_eq!(read_text(&lists[0]).unwrap(), "words");
    }
}
