//! `fangate new`. The job `.ci/project` builds and plays what it makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::tempdir;
use toml::Table;

use crate::support::fangate;
use crate::support::operator::{assert_fails, printed};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

fn new(folder: &Path, arguments: &[&str]) -> Output {
    fangate().current_dir(folder).arg("new").args(arguments).output().unwrap()
}

fn files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    path.read_dir().unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect()
}

fn texts(folder: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    files(folder)
        .into_iter()
        .filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)))
}

fn dependency_on_fangate(project: &Path) -> toml::Value {
    let manifest: Table = fs::read_to_string(project.join("Cargo.toml")).unwrap().parse().unwrap();
    manifest["dependencies"]["fangate-map"].clone()
}

#[test]
fn a_project_is_the_example_under_its_own_name() {
    let folder = tempdir().unwrap();
    assert!(printed(new(folder.path(), &["dune-riders"])).contains("fangate dev"));
    let project = folder.path().join("dune-riders");
    for file in [".gitignore", "README.md", "map.toml", "content/town.toml", "tests/game/map.rs"] {
        assert!(project.join(file).is_file(), "{file}");
    }
    assert!(fs::read_to_string(project.join("src/main.rs")).unwrap().contains("dune_riders::"));
    for (path, text) in texts(&project).filter(|(path, _)| !path.starts_with(project.join("docs")))
    {
        for ours in
            ["fangate-example-game", "fangate_example_game", "workspace = true", "../../../"]
        {
            assert!(!text.contains(ours), "{path:?} has {ours}");
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_project_builds_with_our_versions_and_without_nats_or_postgresql() {
    let folder = tempdir().unwrap();
    printed(new(folder.path(), &["dunes"]));
    let project = folder.path().join("dunes");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(&project).args(["tree", "--offline", "--prefix=none"]);
    let tree = printed(cargo.output().unwrap());
    assert!(tree.contains(&format!("({REPOSITORY}/mapserver/server)")), "{tree}");
    for heavy in ["async-nats ", "tokio-postgres ", "aws-lc-sys "] {
        assert!(!tree.contains(heavy), "a new project compiles {heavy}");
    }
    let ours = include_str!("../../Cargo.lock");
    let theirs = fs::read_to_string(project.join("Cargo.lock")).unwrap();
    assert!(theirs.contains("async-nats") && theirs.contains("tokio-postgres"));
    let checksums = Vec::from_iter(theirs.lines().filter(|line| line.starts_with("checksum")));
    assert!(!checksums.is_empty() && checksums.iter().all(|checksum| ours.contains(checksum)));
}

#[test]
fn each_link_and_each_cited_page_is_in_the_project() {
    let folder = tempdir().unwrap();
    printed(new(folder.path(), &["dunes"]));
    let project = folder.path().join("dunes");
    let link = regex::Regex::new(r"\]\(([^):# ]*[./][^):# ]*)[)#]").unwrap();
    let citation = regex::Regex::new(r"docs/[\w/-]+\.md").unwrap();
    let mut targets = Vec::new();
    for (path, text) in texts(&project) {
        if path.extension().is_some_and(|extension| extension == "md") {
            targets.extend(link.captures_iter(&text).map(|link| path.with_file_name(&link[1])));
        } else {
            targets.extend(citation.find_iter(&text).map(|page| project.join(page.as_str())));
        }
    }
    assert!(targets.contains(&project.join("docs/fangate/game/../../../src/hero.rs")));
    targets.retain(|target| !target.exists());
    assert_eq!(targets, [] as [PathBuf; 0]);
}

#[test]
fn a_bad_name_is_refused_with_its_cause() {
    let folder = tempdir().unwrap();
    let too_long = "a".repeat(65);
    for (name, cause) in [
        ("My Game", "a-z"),
        ("3d", "start with a letter"),
        ("spiel\u{1b}[2J", "spiel\\u{1b}[2J"),
        (&too_long, "up to 64"),
        ("match", "keyword"),
        ("gen", "keyword"),
        ("std", "reserves"),
        ("proc-macro", "reserves"),
        ("deps", "reserves"),
        ("serde-json", "a crate of that name"),
        ("fangate_map", "a crate of that name"),
        ("missing/dunes", "there is no folder"),
    ] {
        assert_fails(new(folder.path(), &[name]), &[cause]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn nothing_that_exists_is_overwritten() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("used")).unwrap();
    fs::write(path("used/Cargo.toml"), "mine").unwrap();
    fs::write(path("file"), "mine").unwrap();
    std::os::unix::fs::symlink("nowhere", path("link")).unwrap();
    for name in ["used", "used/", "file", "link", "."] {
        assert_fails(new(folder.path(), &[name]), &[name, "exists"]);
    }
    assert_eq!(files(folder.path()).len(), 3);
    assert!(texts(folder.path()).all(|(_, text)| text == "mine"));
}

#[test]
fn the_source_can_be_a_folder_or_a_git_url() {
    let folder = tempdir().unwrap();
    std::os::unix::fs::symlink(REPOSITORY, folder.path().join("clone")).unwrap();
    printed(new(folder.path(), &["near", "--source", "clone"]));
    let path = dependency_on_fangate(&folder.path().join("near"))["path"].clone();
    assert_eq!(path.as_str().unwrap(), format!("{REPOSITORY}/mapserver/server"));

    let url = "ssh://git@example.com/fangate.git";
    printed(new(folder.path(), &["far", "--source", url, "--revision", "v1"]));
    let dependency = dependency_on_fangate(&folder.path().join("far"));
    assert_eq!((dependency["git"].as_str(), dependency["rev"].as_str()), (Some(url), Some("v1")));
}

#[test]
fn a_bad_source_is_refused_without_showing_its_password() {
    let folder = tempdir().unwrap();
    for (source, cause) in [
        (".", "not Fangate's source"),
        ("git@example.com:fangate.git", "ssh://"),
        ("https://ada:secret@example.com/fangate", "credential helper"),
        ("https://ada:secret@/", "not a valid URL"),
        ("https://example.com/fangate#main", "--revision"),
        ("ftp://example.com/fangate", "https://"),
    ] {
        let output = new(folder.path(), &["dunes", "--source", source]);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("secret"));
        assert_fails(output, &[cause]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
