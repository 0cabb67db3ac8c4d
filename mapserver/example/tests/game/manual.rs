//! Each sample in the manual's pages below is code of this game or of its tests, so the tests run it.

use std::path::Path;

fn without_spaces(code: &str) -> String {
    code.split_whitespace().collect()
}

fn read_sources(folder: &Path) -> String {
    let read = |path: &Path| {
        if path.is_dir() { read_sources(path) } else { std::fs::read_to_string(path).unwrap() }
    };
    folder.read_dir().unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn each_sample_of_the_realm_page_is_in_the_game() {
    assert_samples_are_in_the_game(include_str!("../../../../docs/game/realm.md"));
}

#[test]
fn each_sample_of_the_bots_page_is_in_the_game() {
    assert_samples_are_in_the_game(include_str!("../../../../docs/game/bots.md"));
}

#[test]
fn each_sample_of_the_support_page_is_in_the_game() {
    assert_samples_are_in_the_game(include_str!("../../../../docs/operations/support.md"));
}

#[test]
fn each_sample_of_the_saved_format_page_is_in_the_game() {
    assert_samples_are_in_the_game(include_str!("../../../../docs/game/saved-format.md"));
}

#[test]
fn each_sample_of_the_store_page_is_in_the_game() {
    assert_samples_are_in_the_game(include_str!("../../../../docs/game/store.md"));
}

#[test]
fn each_sample_of_the_reload_page_is_in_the_game() {
    assert_samples_are_in_the_game(include_str!("../../../../docs/game/reload.md"));
}

fn assert_samples_are_in_the_game(page: &str) {
    let game = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = read_sources(&game.join("src")) + &read_sources(&game.join("tests"));
    let sources = without_spaces(&sources);
    let blocks = page.split("```rust").skip(1).flat_map(|it| it.split("```").next());
    // The rest of a block's first line holds attributes, such as `,ignore`.
    let samples = Vec::from_iter(blocks.map(|block| block.split_once('\n').unwrap().1));
    assert!(!samples.is_empty());
    // A blank line in a sample may stand for code that is left out.
    for part in samples.iter().flat_map(|sample| sample.split("\n\n")) {
        assert!(sources.contains(&without_spaces(part)), "the game does not have:\n{part}");
    }
}
