//! Which of a project's files have been saved.
//!
//! The watcher watches folders and not files, since many editors save by renaming a new file over
//! the old.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_map::project::SETTINGS;
use inotify::{EventMask, EventOwned, Inotify, WatchDescriptor, WatchMask, Watches};
use walkdir::WalkDir;

use super::project::{MESSAGES, WEB};

/// Saves that are less than this apart count as one, as those of "save all" or a checkout are.
const QUIET_TIME: Duration = Duration::from_millis(60);
/// A file that is written all the time must not hold the others back.
const MAX_GATHERING_TIME: Duration = Duration::from_millis(600);
/// Beyond this, events wait in the kernel, which says so if it has to drop any.
const MAX_QUEUED_EVENTS: usize = 16_384;
const LIMITS_HINT: &str = "if a limit is reached, raise fs.inotify.max_user_watches and fs.inotify.max_user_instances with sysctl";

/// What one burst of saves has touched.
pub struct Saves {
    /// When the burst began.
    pub at: Instant,
    pub has_rules: bool,
    pub has_lock_file: bool,
    pub has_content: bool,
    pub has_web: bool,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Rules,
    LockFile,
    Content,
    Web,
}

pub struct Watcher {
    layout: Layout,
    watches: Watches,
    /// A folder has several paths if links lead to it.
    folders: HashMap<WatchDescriptor, BTreeSet<PathBuf>>,
    events: Receiver<(Instant, EventOwned)>,
}

impl Watcher {
    pub fn new() -> Result<Self> {
        let mut inotify =
            Inotify::init().with_context(|| format!("cannot watch files; {LIMITS_HINT}"))?;
        let watches = inotify.watches();
        let (sender, events) = mpsc::sync_channel(MAX_QUEUED_EVENTS);
        // A thread notes the time of each save, even during a deploy.
        std::thread::Builder::new().name("watcher".into()).spawn(move || {
            let mut buffer = [0; 4096];
            loop {
                match inotify.read_events_blocking(&mut buffer) {
                    Ok(events) => events.for_each(|event| {
                        let _ = sender.send((Instant::now(), event.to_owned()));
                    }),
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(_) => return,
                }
            }
        })?;
        let layout = Layout { root: std::env::current_dir()?, ..Layout::default() };
        let mut watcher = Self { layout, watches, folders: HashMap::new(), events };
        watcher.watch_folders()?;
        Ok(watcher)
    }

    /// Also watches the source folders of libraries, which may be outside the project.
    pub fn add_libraries(&mut self, folders: &[PathBuf]) -> Result<()> {
        self.layout.libraries.extend(folders.iter().cloned());
        self.watch_folders()
    }

    /// Waits up to `timeout` for a save, and then for the end of its burst.
    pub fn next_saves(&mut self, timeout: Duration) -> Result<Option<Saves>> {
        let mut saves = None::<Saves>;
        let mut deadline = Instant::now() + timeout;
        let latest_deadline = Instant::now() + MAX_GATHERING_TIME;
        while let Some(wait) = deadline.min(latest_deadline).checked_duration_since(Instant::now())
            && let Ok((at, event)) = self.events.recv_timeout(wait)
        {
            for kind in self.kinds_of(&event)? {
                let saves = saves.get_or_insert(Saves {
                    at,
                    has_rules: false,
                    has_lock_file: false,
                    has_content: false,
                    has_web: false,
                });
                match kind {
                    Kind::Rules => saves.has_rules = true,
                    Kind::LockFile => saves.has_lock_file = true,
                    Kind::Content => saves.has_content = true,
                    Kind::Web => saves.has_web = true,
                }
                deadline = Instant::now() + QUIET_TIME;
            }
        }
        if saves.as_ref().is_some_and(|saves| saves.has_content) {
            // The settings may name other files now.
            self.watch_folders()?;
        }
        Ok(saves)
    }

    fn kinds_of(&mut self, event: &EventOwned) -> Result<Vec<Kind>> {
        if event.mask.contains(EventMask::Q_OVERFLOW) {
            self.watch_folders()?;
            return Ok(vec![Kind::Rules, Kind::Content, Kind::Web]);
        }
        if event.mask.contains(EventMask::IGNORED) {
            // The folder has been deleted.
            self.folders.remove(&event.wd);
        }
        let Some((folders, name)) = self.folders.get(&event.wd).zip(event.name.as_ref()) else {
            return Ok(Vec::new());
        };
        let mut paths = Vec::from_iter(folders.iter().map(|folder| folder.join(name)));
        if event.mask.contains(EventMask::ISDIR) {
            paths.retain(|folder| !is_skipped(folder));
            // Files may have come with the folder, or before its watch.
            for folder in paths.clone() {
                self.watch_tree(&folder)?;
                paths.extend(walk(&folder).map(walkdir::DirEntry::into_path));
            }
        }
        Ok(paths.iter().filter_map(|path| self.layout.kind_of(path)).collect())
    }

    fn watch_folders(&mut self) -> Result<()> {
        self.layout.read_settings();
        self.watch_tree(&self.layout.root.clone())?;
        for library in self.layout.libraries.clone() {
            self.watch_tree(&library)?;
        }
        for file in self.layout.content.clone() {
            file.parent().map_or(Ok(()), |folder| self.watch(folder))?;
        }
        Ok(())
    }

    fn watch_tree(&mut self, top: &Path) -> Result<()> {
        walk(top).filter(|it| it.file_type().is_dir()).try_for_each(|it| self.watch(it.path()))
    }

    fn watch(&mut self, folder: &Path) -> Result<()> {
        let written = WatchMask::MODIFY | WatchMask::CLOSE_WRITE;
        let named = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        match self.watches.add(folder, written | named) {
            Ok(watch) => drop(self.folders.entry(watch).or_default().insert(folder.to_owned())),
            // A folder that has gone or cannot be read has nothing that the game could read.
            Err(error) if error.kind() != ErrorKind::StorageFull => {}
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("cannot watch {}; {LIMITS_HINT}", folder.display()));
            }
        }
        Ok(())
    }
}

fn walk(top: &Path) -> impl Iterator<Item = walkdir::DirEntry> + use<> {
    let entries = WalkDir::new(top).follow_links(true).into_iter();
    entries.filter_entry(|entry| entry.depth() == 0 || !is_skipped(entry.path())).flatten()
}

/// Whether this is a tool's folder. Cargo marks its own with a tag, but only after making it.
fn is_skipped(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    let is_cargos =
        (name == "target" || name == "vendor") && folder.with_file_name("Cargo.toml").exists();
    is_temporary(name)
        || is_cargos
        || name == "node_modules"
        || folder.join("CACHEDIR.TAG").exists()
}

/// Whether this is the name of an editor's swap file, backup, lock or unfinished save.
fn is_temporary(name: &OsStr) -> bool {
    const ENDINGS: [&str; 8] =
        ["~", ".swp", ".swx", ".kate-swp", ".crswap", ".bak", ".orig", "___"];
    let name = name.to_string_lossy();
    name.starts_with(['.', '#'])
        || name.contains(".tmp")
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        // Vim makes this file to see whether it may write to the folder.
        || name == "4913"
}

/// Where a project's content and sources are. Every path is absolute.
#[derive(Default)]
struct Layout {
    root: PathBuf,
    /// The files that the settings name, and those that links among them lead to.
    content: BTreeSet<PathBuf>,
    libraries: BTreeSet<PathBuf>,
}

impl Layout {
    /// While the settings cannot be read, the files that they last named stay.
    fn read_settings(&mut self) {
        let text = fangate_config::read_text(&self.root.join(SETTINGS)).ok();
        let Some(settings) = text.and_then(|text| text.parse::<toml::Table>().ok()) else { return };
        let lists = ["content", "further_maps"].into_iter().filter_map(|key| settings.get(key));
        let items = lists.flat_map(|list| match list {
            toml::Value::Array(items) => items.as_slice(),
            one => std::slice::from_ref(one),
        });
        let names = items.filter_map(toml::Value::as_str).flat_map(|names| names.split(','));
        self.content.clear();
        for file in names.map(|name| self.root.join(name.trim())) {
            // The file may be missing for now, and its folder may be written with `..`.
            let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
            let named = folder.zip(file.file_name()).map(|(folder, name)| folder.join(name));
            self.content.extend(file.canonicalize());
            self.content.insert(named.unwrap_or(file));
        }
    }

    fn kind_of(&self, path: &Path) -> Option<Kind> {
        let name = path.file_name()?;
        let extension = path.extension().unwrap_or_default();
        let is_in = |folder: &str| path.starts_with(self.root.join(folder));
        let mut content_folders = self.content.iter().filter_map(|file| file.parent());
        if self.content.contains(path) || path == self.root.join(SETTINGS) {
            Some(Kind::Content)
        } else if is_temporary(name) {
            None
        } else if is_in(WEB) {
            // `fangate dev` writes the messages itself, and tells the page if they have changed.
            (path != self.root.join(MESSAGES)).then_some(Kind::Web)
        } else if name == "Cargo.lock" {
            Some(Kind::LockFile)
        } else if extension == "rs" || name == "Cargo.toml" {
            Some(Kind::Rules)
        } else if extension == "terrain"
            || content_folders
                .any(|folder| !self.root.starts_with(folder) && path.starts_with(folder))
        {
            Some(Kind::Content)
        } else {
            // The rules may include any file that is among their sources.
            let is_source = is_in("src") || self.libraries.iter().any(|it| path.starts_with(it));
            is_source.then_some(Kind::Rules)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind_of(path: &str) -> Option<Kind> {
        let content = ["/game/content/town.toml", "/game/items.toml", "/shared/all.toml"];
        let layout = Layout {
            root: "/game".into(),
            content: content.map(PathBuf::from).into(),
            libraries: ["/combat/src".into()].into(),
        };
        layout.kind_of(&layout.root.join(path))
    }

    #[test]
    fn each_file_of_a_project_has_its_kind() {
        for path in ["src/lib.rs", "src/names.txt", "build.rs", "Cargo.toml", "/combat/src/a.rs"] {
            assert_eq!(kind_of(path), Some(Kind::Rules), "{path}");
        }
        for path in ["map.toml", "items.toml", "content/a/b.bin", "a.terrain", "/shared/all.toml"] {
            assert_eq!(kind_of(path), Some(Kind::Content), "{path}");
        }
        assert_eq!(kind_of("web/art/wolf.png"), Some(Kind::Web));
    }

    #[test]
    fn editors_files_logs_and_generated_files_are_no_saves() {
        let editors =
            [".lib.rs.swp", "lib.rs~", "#lib.rs#", ".#lib.rs", "4913", "a.rs___jb_tmp___"];
        for name in editors {
            assert_eq!(kind_of(&format!("src/{name}")), None, "{name}");
        }
        for path in ["dev.log", "README.md", "web/messages.js", "content/town.toml.tmp.81"] {
            assert_eq!(kind_of(path), None, "{path}");
        }
    }
}
