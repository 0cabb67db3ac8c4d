//! Every relative link in the repository's Markdown leads somewhere, and the index lists every page.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

static CODE_BLOCK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?ms)^ *```.*?^ *```"));
static CODE_SPAN: LazyLock<Regex> = LazyLock::new(|| regex(r"`[^`\n]*`"));
static HEADING: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^#+ (.*)"));
static LINK_TARGET: LazyLock<Regex> = LazyLock::new(|| regex(r"\]\(([^)\s]*)[^)]*\)"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

fn read(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap()
}

/// The Markdown files under a folder, without what tools have written and what a release has stored.
fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let is_ours = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_output = ["target", "node_modules", "bin", "obj"].contains(&&*name);
        !is_output && !name.starts_with('.') && !entry.path().ends_with("tests/stored")
    };
    let entries = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_ours);
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The anchors that GitHub gives to the headings of a text.
fn anchors(text: &str) -> HashSet<String> {
    let mut anchors = HashSet::new();
    for heading in HEADING.captures_iter(&CODE_BLOCK.replace_all(text, "")) {
        let mut name =
            LINK_TARGET.replace_all(heading[1].trim(), "").to_lowercase().replace(' ', "-");
        name.retain(|letter| letter.is_alphanumeric() || letter == '-' || letter == '_');
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
    anchors
}

/// The targets of a page's links and images, except those that are URLs.
fn relative_links(page: &Path) -> Vec<String> {
    let text = read(page);
    let text = CODE_BLOCK.replace_all(&text, "");
    let prose = CODE_SPAN.replace_all(&text, "");
    let targets = LINK_TARGET.captures_iter(&prose).map(|link| link[1].to_owned());
    targets.filter(|target| url::Url::parse(target).is_err()).collect()
}

/// The file to which a link leads, if it exists and has the link's anchor.
fn follow(page: &Path, link: &str) -> Option<PathBuf> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let file = file.canonicalize().ok()?;
    (anchor.is_empty() || anchors(&read(&file)).contains(anchor)).then_some(file)
}

fn broken_links(folder: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for page in pages_in(folder) {
        let name = page.strip_prefix(folder).unwrap().display();
        let links = relative_links(&page).into_iter().filter(|link| follow(&page, link).is_none());
        broken.extend(links.map(|link| format!("{name}: {link}")));
    }
    broken
}

#[test]
fn every_relative_link_leads_somewhere() {
    let broken = broken_links(REPOSITORY.as_ref());
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(REPOSITORY).join("docs").canonicalize().unwrap();
    let index = docs.join("README.md");
    let listed = Vec::from_iter(relative_links(&index).iter().filter_map(|it| follow(&index, it)));
    let mut unlisted = pages_in(&docs);
    unlisted.retain(|page| !listed.contains(page));
    assert_eq!(unlisted, [index], "docs/README.md must list every other page");
}

#[test]
fn a_missing_file_or_heading_is_found_and_code_is_no_link() {
    let folder = tempfile::tempdir().unwrap();
    let other = "# The `[game]` table\n## Limits\n## Limits\n```sh\n# comment\n```\n";
    let page =
        "# Top\n[a](#top) [b](other.md#the-game-table) [`c`](other.md#limits-1) `hooks[0](cx)`
        [d](https://example.com/none) [e](#bottom) [f](other.md#comment) ![g](none.png)";
    std::fs::write(folder.path().join("other.md"), other).unwrap();
    std::fs::write(folder.path().join("page.md"), page).unwrap();
    let broken = ["page.md: #bottom", "page.md: other.md#comment", "page.md: none.png"];
    assert_eq!(broken_links(folder.path()), broken);
}
