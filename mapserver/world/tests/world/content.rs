//! Every mistake in content is reported with its file, line and cause.

use crate::support::*;

fn mistakes(text: &str) -> Vec<String> {
    let builtin = Source::builtin_names().take(2).filter_map(Source::builtin);
    let sources: Vec<_> = builtin.chain([Source::new("mine.toml", text)]).collect();
    Content::parse(&sources).unwrap_err().problems().iter().map(Problem::to_string).collect()
}

#[test]
fn one_run_reports_every_mistake() {
    let text = r#"[creatures.ogre]
kind = "npc"
health = 900
speed = nan
skills = ["bitte"]
cylinders = [{ radius = -1, height = 3 }]
notise = 4

[[skills.stomp.times]]
at = "300ms"
around = "struck"
volume = { shape = "cone", length = 2, radius = 1, start = 3 }
[[skills.stomp.times]]
at = "200ms"
launch = "jackal"
[[skills.stomp.times]]
at = 5

[[spawners]]
creature = "ogre"
at = [10, 900]
[[objects]]
at = [1, 2, 3]
[statuses.fury]
"#;
    let expected = [
        "4: creatures.ogre.speed: expected a number from 0 to 63.75, found nan",
        r#"5: creatures.ogre.skills[0]: unknown skill "bitte"; did you mean "bite"?"#,
        "6: creatures.ogre.cylinders[0].radius: expected a number from 0.01 to 500, found -1",
        r#"7: creatures.ogre.notise: unknown key; did you mean "notice"?"#,
        r#"9: skills.stomp.times[0]: `around = "struck"` needs an earlier time with a volume"#,
        "12: skills.stomp.times[0].volume.start: expected a number from 0 to 2, found 3",
        "14: skills.stomp.times[1].at: times are out of order: 200ms is not later than 300ms",
        r#"15: skills.stomp.times[1].launch: "jackal" is of kind npc, but deployable or grenade or missile is needed here"#,
        r#"17: skills.stomp.times[2].at: expected a duration of at most a year, such as "50ms", "2s" or "6h", found 5"#,
        "21: spawners[0].at[1]: expected a number from 0 to 400, found 900",
        "22: objects[0]: `creature` is missing",
        "23: objects[0].at: expected 2 entries, found 3",
        "24: statuses.fury: an earlier file defines this too; rename or remove one",
    ];
    assert_eq!(mistakes(text), expected.map(|it| format!("mine.toml:{it}")));
}

#[test]
fn syntax_errors_a_second_map_and_a_missing_map_are_reported() {
    assert!(mistakes("\n[skills\n")[0].starts_with("mine.toml:2: "));
    assert_eq!(mistakes("[map]"), ["mine.toml:1: map: an earlier file has a [map] table too"]);
    let error = Content::parse(&[Source::new("empty.toml", "")]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the content has 1 mistake:\nempty.toml:1: no content file has a [map] table"
    );
}

#[test]
fn both_built_in_maps_run() {
    for map in ["builtin:oman", "builtin:basra"] {
        let content =
            Content::parse(&["builtin:bestiary", map].map(|it| Source::builtin(it).unwrap()))
                .unwrap();
        let population = content.population();
        let mut world = World::builder(content).build().unwrap();
        for _ in 0..3 {
            world.tick();
        }
        assert_eq!(world.creatures() as usize, population);
    }
}

/// Each value of the built-in content in turn becomes a wrong one. It is reported, or it runs.
#[test]
fn no_wrong_value_causes_a_panic() {
    let [bestiary, oman] =
        ["builtin:bestiary", "builtin:oman"].map(|it| Source::builtin(it).unwrap());
    let text = format!("{}\n{}", oman.text(), bestiary.text());
    let mut random = fastrand::Rng::with_seed(1);
    for (start, _) in text.match_indices("= ").step_by(3) {
        let rest = &text[start + 2..];
        let Some(end) = rest.find([',', '\n', ' ']).filter(|_| !rest.starts_with(['[', '{']))
        else {
            continue;
        };
        let wrong =
            random.choice(["0", "-1", "1e30", "\"0s\"", "\"\"", "[]", "{}", "\"turret\""]).unwrap();
        let changed = format!("{}{wrong}{}", &text[..start + 2], &rest[end..]);
        if let Ok(content) = Content::parse(&[Source::new("changed", changed)]) {
            let mut world = World::builder(content).build().unwrap();
            for _ in 0..20 {
                world.tick();
            }
        }
    }
}

#[test]
fn the_example_in_the_manual_has_no_mistake() {
    let manual = include_str!("../../../../docs/game/content.md");
    let example = manual.split("```toml").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_eq!(Game::new(example).all("ogre").len(), 2);
}

#[test]
fn each_skill_and_status_is_found_by_name_whatever_the_order_in_the_files() {
    const NAMES: [&str; 6] = ["zap", "Zap", "hex-10", "hex-9", "_first", "a.b"];
    struct Seeker;
    impl Rules for Seeker {
        type State = ();

        fn read_content(&self, keys: &mut GameKeys) {
            for name in NAMES {
                assert!(keys.has_skill(name) && keys.has_status(name), "{name}");
            }
            assert!(!keys.has_skill("hex") && !keys.has_status("hex"));
        }
    }
    let own = NAMES.map(|name| {
        let skill = format!("skills.'{name}'.times = [{{ at = '1s' }}]");
        Source::new(name, format!("{skill}\nstatuses.'{name}'.duration = '1s'"))
    });
    let builtin = Source::builtin_names().take(2).filter_map(Source::builtin);
    Content::parse_for(&Seeker, &Vec::from_iter(builtin.chain(own))).unwrap();
}
