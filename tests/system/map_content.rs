//! `fangate map --check` on content files that are large, or saved as people save them.

use std::fmt::Write;

use tempfile::TempDir;

use crate::support::fangate;

/// Checks `text` beside the default map. Says whether it passed, and gives the lines of the error.
fn check(text: &str) -> (bool, Vec<String>) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("mine.toml"), text).unwrap();
    let mut command = fangate();
    command.current_dir(folder.path()).args(["map", "--check", "--gateways", "unix:none"]);
    command.args(["--content", "builtin:bestiary,builtin:oman,mine.toml"]);
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    let error = error.replace(&format!("{}/", folder.path().display()), "");
    (output.status.success(), error.lines().map(str::to_owned).collect())
}

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    let mut text = String::new();
    for number in 0..count {
        writeln!(text, "{}", line(number)).unwrap();
    }
    text
}

#[test]
fn a_name_that_40_000_objects_misspell_is_one_mistake() {
    let text = repeated(40_000, |_| "[[objects]]\ncreature = 'jakal'\nat = [1, 1]".into());
    let (passed, lines) = check(&text);
    assert_eq!((passed, lines.len()), (false, 2));
    assert_eq!(
        lines[1],
        "mine.toml:2: objects[0].creature: unknown creature \"jakal\"; did you mean \"jackal\"? \
         (and 39999 more times, the last on line 119999)"
    );
}

#[test]
fn too_many_creature_types_are_one_mistake_however_often_they_are_used() {
    let camera = "{ kind = 'camera', cylinders = [{ radius = 1, height = 1 }] }";
    let types = repeated(20_000, |number| format!("creatures.c{number} = {camera}"));
    let uses =
        repeated(100, |number| format!("[[objects]]\ncreature = 'c99{number}'\nat = [1, 1]"));
    let (passed, lines) = check(&(types + &uses));
    assert_eq!((passed, lines.len()), (false, 2));
    assert!(lines[1].contains("there can be at most 16000 creatures, found 200"), "{lines:?}");
}

#[test]
fn a_hundred_different_mistakes_are_printed_and_the_rest_counted() {
    let text = repeated(5000, |number| format!("[[objects]]\ncreature = 'x{number}'\nat = [1, 1]"));
    let (passed, lines) = check(&text);
    assert_eq!((passed, lines.len()), (false, 102));
    assert_eq!(lines[0], "error: the content has 5000 mistakes:");
    assert_eq!(lines[101], "and 4900 more; mend these to see them");
}

#[test]
fn a_space_or_a_quote_that_only_looks_right_is_named() {
    for (line, code) in [
        ("creature\u{a0}= 'jackal'", "U+00A0"),
        ("creature =\u{a0}'jackal'", "U+00A0"),
        ("creature = 'jackal\u{a0}'", "U+00A0"),
        ("creature = “jackal”", "U+201C"),
        ("creature = ‘jackal’", "U+2018"),
        ("creature = \"jackal”", "U+201D"),
    ] {
        let (passed, lines) = check(&format!("[[objects]]\nat = [1, 1]\n{line}\n"));
        let is_named = lines[1].starts_with("mine.toml:3: ") && lines[1].contains(code);
        assert!(!passed && is_named, "{line}: {lines:?}");
    }
}

#[test]
fn every_duration_may_be_hours_or_days() {
    let text = r#"
        spawners = [{ creature = "titan", at = [1, 1], respawn = "6h" }]
        creatures.titan = { kind = "npc", health = 1, speed = 0, corpse = "2h", cylinders = [{ radius = 1, height = 1 }] }
        creatures.shrine = { kind = "deployable", skill = "bless", notice = 1, lifetime = "7days", cylinders = [{ radius = 1, height = 1 }] }
        skills.bless = { cooldown = "1year", times = [{ at = "90m", status = "blessed" }] }
        statuses.blessed = { duration = "24h", every = "2h" }
    "#;
    assert_eq!(check(text), (true, vec![]));
    let (passed, lines) = check(&text.replace("6h", "2years"));
    assert!(!passed && lines[1].contains("expected a duration of at most a year"), "{lines:?}");
}
