//! What happens on the maps of one process, on four workers that take turns in an order which the seed fixes.

use fangate_map::world::backend::{Attachment, LinkId};

use crate::support::*;

const SEEDS: u64 = 12;

fn one_process(town: &Content, crypt: &Content, seed: u64) -> Play {
    let mut settings = Settings::default();
    settings.linger = std::time::Duration::ZERO;
    let catalog = town.catalog(&settings);
    let builder = World::builder(town.clone()).rules(Game).settings(settings);
    let builder = builder.workers(4).interleaved().seed(seed);
    Play { stage: Stage::with_maps(builder, vec![crypt.clone()]).unwrap(), catalog }
}

fn for_each_seed(story: impl Fn(&mut Play, u64)) {
    let [town, crypt] = [TOWN, CRYPT].map(|map| content(COMMON, map).unwrap());
    for seed in 0..SEEDS {
        story(&mut one_process(&town, &crypt, seed), seed);
    }
}

#[test]
fn a_kill_brings_a_level_that_others_see_and_two_who_grab_its_loot_get_one_item() {
    for_each_seed(|play, _| {
        let [ada, bob] = play.login(["ada", "bob"]);
        play.kill_wolf(ada);
        let id = play.stage.client(ada).view.own_id().unwrap();
        assert_eq!((play.hero(ada).level(), play.hero(bob).level()), (2, 1));
        assert_eq!(play.stage.client(bob).view.ghost(id).unwrap().public, [2]);
        play.stage.run(15 * SECOND);
        let bag = play.seen(bob, "loot_bag")[0];
        assert_eq!(play.stage.client(bob).view.ghost(bag).unwrap().public, b"pelt");
        play.ask(bob, Request::PickUp(bag));
        assert_eq!(play.refusals(bob), [Refusal::NothingThere]);
        play.walk(bob, [67.0, 50.0]);
        for player in [ada, bob, ada, bob] {
            play.send(player, Request::PickUp(bag));
        }
        play.stage.run(SECOND);
        assert_eq!(play.has(ada, "pelt") + play.has(bob, "pelt"), 1);
        assert_eq!(play.seen(ada, "loot_bag"), [0; 0]);
    });
}

#[test]
fn fresh_loot_is_seen_and_taken_only_by_the_killer() {
    for_each_seed(|play, _| {
        let [ada, bob] = play.login(["ada", "bob"]);
        play.walk(bob, [67.0, 50.0]);
        play.kill_wolf(ada);
        let bag = play.seen(ada, "loot_bag")[0];
        let is_bag = |it| matches!(it, ToClient::Spawn { id, .. } if id == bag);
        assert!(!play.stage.client(bob).messages().any(is_bag));
        for player in [bob, ada] {
            play.ask(player, Request::PickUp(bag));
        }
        assert_eq!(play.refusals(bob), [Refusal::NothingThere]);
        assert_eq!((play.has(ada, "pelt"), play.has(bob, "pelt")), (1, 0));
    });
}

#[test]
fn a_ranger_in_stealth_walks_up_to_the_lich_which_fights_only_once_it_is_shot() {
    for_each_seed(|play, _| {
        let ada = play.stage.login_with("ada", "town", r#"{"class": "ranger"}"#);
        let [bob] = play.login(["bob"]);
        play.form_party([ada, bob], ["ada", "bob"]);
        let cast = |play: &mut Play, player, skill| {
            let skill = play.catalog.skill(skill).unwrap();
            play.stage.send(player, ToServer::Cast { skill, aim: Vec3::X });
            play.stage.run(SECOND);
        };
        play.walk(ada, [42.0, 50.0]);
        cast(play, ada, "vanish");
        assert_eq!(play.seen(bob, "ranger").len(), 1);
        let ada = play.enter_crypt(ada);
        play.walk(ada, [26.0, 10.0]);
        play.stage.run(2 * SECOND);
        let lich = play.seen(ada, "lich")[0];
        let place = |play: &mut Play| {
            play.stage.client(ada).view.ghost(lich).unwrap().motion.unpack().position
        };
        assert_eq!(place(play).x, 32.0);
        cast(play, ada, "volley");
        play.stage.run(SECOND / 2);
        assert!(place(play).x < 31.0);
        assert_eq!(play.stage.client(ada).view.own().unwrap().condition.statuses, [0; 0]);
    });
}

#[test]
fn a_vendor_deals_only_nearby_and_only_for_what_the_player_has() {
    for_each_seed(|play, _| {
        let [ada] = play.login(["ada"]);
        play.ask(ada, Request::Buy("potion".into()));
        play.walk(ada, [50.0, 55.0]);
        play.ask(ada, Request::Buy("crown".into()));
        play.ask(ada, Request::Sell("pelt".into()));
        assert_eq!(play.refusals(ada), [Refusal::NothingThere, Refusal::Other, Refusal::Other]);
        play.ask(ada, Request::Buy("potion".into()));
        play.ask(ada, Request::Buy("potion".into()));
        play.ask(ada, Request::Sell("potion".into()));
        play.ask(ada, Request::Drink("potion".into()));
        assert_eq!(play.hero(ada).inventory, Goods::of("gold", 55));
    });
}

#[test]
fn a_vendor_nearby_tells_its_prices() {
    for_each_seed(|play, _| {
        let [ada] = play.login(["ada"]);
        play.ask(ada, Request::Prices);
        assert_eq!(play.refusals(ada), [Refusal::NothingThere]);
        play.walk(ada, [50.0, 55.0]);
        play.ask(ada, Request::Prices);
        let Some(Notice::Prices(prices)) = play.notices(ada).pop() else { panic!("no prices") };
        assert_eq!(prices.count("potion"), 30);
    });
}

#[test]
fn a_sword_adds_its_damage_to_a_blow() {
    for_each_seed(|play, _| {
        let [ada, bob] = play.login(["ada", "bob"]);
        play.form_party([ada, bob], ["ada", "bob"]);
        play.walk(ada, [50.0, 55.0]);
        play.ask(ada, Request::Buy("sword".into()));
        let ada = play.enter_crypt(ada);
        play.walk(ada, [29.0, 10.0]);
        let lich = play.seen(ada, "lich")[0];
        play.cleave(ada, lich);
        assert_eq!(play.stage.client(ada).view.ghost(lich).unwrap().health, 3000 - 200 - 25);
    });
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    None,
    Logout,
    Portal,
    Death,
}

#[test]
fn a_trade_neither_makes_nor_loses_whatever_befalls_the_partner_at_whichever_step() {
    const PIT: &str = r#"
        creatures.pit = { kind = "deployable", faction = "monsters", skill = "fall", notice = 0.3, cylinders = [{ radius = 0.1, height = 0.1 }] }
        skills.fall = { times = [{ at = "17ms", damage = 9999, max_targets = 1, volume = { shape = "cylinder", radius = 0.1, height = 2 } }] }
        objects = [{ creature = "pit", at = [50, 51] }]
        portals = [{ at = [49, 50], radius = 0.5, to = "crypt" }]
        map = { name = "town", size = [100, 100], player = "knight" }
    "#;
    let [town, crypt] = [PIT, CRYPT].map(|map| content(COMMON, map).unwrap());
    let mut outcomes = std::collections::BTreeSet::new();
    for mishap in [Mishap::None, Mishap::Logout, Mishap::Portal, Mishap::Death] {
        for seed in 0..80 {
            let mut play = one_process(&town, &crypt, seed);
            let mut players = play.login(["ada", "bob"]);
            play.form_party(players, ["ada", "bob"]);
            let offer = Offer {
                from: "ada".into(),
                give: Goods::of("gold", 70),
                want: Goods::of("gold", 20),
            };
            let unlucky = (seed / 10 % 2) as usize;
            let mut is_present = [true; 2];
            for tick in 0..40 {
                if tick == 2 && is_present[0] {
                    play.send(
                        players[0],
                        Request::Offer {
                            to: "bob".into(),
                            give: offer.give.clone(),
                            want: offer.want.clone(),
                        },
                    );
                }
                if tick == 5 && is_present[1] {
                    play.send(players[1], Request::Accept(offer.clone()));
                }
                match mishap {
                    _ if tick != seed % 10 => {}
                    Mishap::None => {}
                    Mishap::Logout => {
                        play.stage.logout(players[unlucky]);
                        is_present[unlucky] = false;
                    }
                    Mishap::Portal => play.step(players[unlucky], [49.0, 50.0]),
                    Mishap::Death => play.stage.send_move(
                        players[unlucky],
                        Motion::at_rest(Vec3::new(50.0, 51.0, 0.0), 0.0),
                    ),
                }
                play.stage.run(1);
                if is_present[unlucky] && play.stage.client(players[unlucky]).transfer.is_some() {
                    players[unlucky] = play.stage.follow_transfer(players[unlucky]).unwrap();
                }
            }
            if !is_present[unlucky] {
                [players[unlucky]] = play.login([["ada", "bob"][unlucky]]);
            }
            if matches!(mishap, Mishap::Death) {
                assert_eq!(play.stage.stats().deaths, 1);
            }
            let gold = players.map(|player| play.has(player, "gold"));
            let expected = if play.stage.stats().commits == 1 { [50, 150] } else { [100, 100] };
            assert_eq!(gold, expected, "{mishap:?}, seed {seed}");
            outcomes.insert((mishap as u8, gold));
        }
    }
    assert!(
        outcomes.len() >= 6 && !outcomes.contains(&(Mishap::None as u8, [100, 100])),
        "{outcomes:?}"
    );
}

#[test]
fn a_trade_needs_the_goods_and_the_very_terms_that_were_offered() {
    for_each_seed(|play, _| {
        let [ada, bob] = play.login(["ada", "bob"]);
        let offer =
            Offer { from: "ada".into(), give: Goods::of("crown", 1), want: Goods::of("gold", 20) };
        for to in ["nobody", "bob"] {
            play.ask(
                ada,
                Request::Offer {
                    to: to.into(),
                    give: offer.give.clone(),
                    want: offer.want.clone(),
                },
            );
        }
        assert!(
            play.notices(ada).contains(&Notice::TradeFailed("the other player is not here".into()))
        );
        play.ask(bob, Request::Accept(Offer { want: Goods::default(), ..offer.clone() }));
        assert_eq!(play.refusals(bob), [Refusal::Other]);
        play.ask(bob, Request::Accept(offer));
        assert!(
            play.notices(bob)
                .contains(&Notice::TradeFailed("a party cannot give its share".into()))
        );
        assert_eq!([play.hero(ada), play.hero(bob)], [Hero::default(), Hero::default()]);
    });
}

#[test]
fn a_party_shares_experience_across_maps_and_takes_in_only_the_invited() {
    for_each_seed(|play, _| {
        let [ada, bob, eve] = play.login(["ada", "bob", "eve"]);
        play.form_party([ada, bob], ["ada", "bob"]);
        play.ask(eve, Request::Join("ada".into()));
        let bob = play.enter_crypt(bob);
        play.kill_wolf(ada);
        assert_eq!([ada, bob, eve].map(|player| play.hero(player).experience), [60, 60, 0]);
        play.stage.logout(bob);
        play.stage.run(SECOND);
        assert_eq!(play.notices(ada).pop(), Some(Notice::Party(vec!["ada".into()])));
    });
}

#[test]
fn each_party_has_a_crypt_of_its_own_whose_boss_has_two_phases() {
    for_each_seed(|play, _| {
        let [ada, bob, cy, di, loner] = play.login(["ada", "bob", "cy", "di", "loner"]);
        play.form_party([ada, bob], ["ada", "bob"]);
        play.form_party([cy, di], ["cy", "di"]);
        play.walk(loner, PORTAL);
        assert!(play.refusals(loner).contains(&Refusal::PortalClosed));
        let [ada, bob, cy] = [ada, bob, cy].map(|player| play.enter_crypt(player));
        assert_eq!([ada, cy].map(|player| play.seen(player, "knight").len()), [2, 1]);
        play.walk(ada, [29.0, 10.0]);
        let lich = play.seen(ada, "lich")[0];
        for _ in 0..7 {
            play.cleave(ada, lich);
        }
        assert_eq!(play.seen(bob, "skeleton"), [0; 0]);
        play.cleave(ada, lich);
        assert_eq!(play.seen(bob, "skeleton").len(), 3);
        let ghost = play.stage.client(bob).view.ghost(lich).unwrap();
        assert_eq!((ghost.health, &ghost.public[..]), (1500, &[2][..]));
        play.stage.run(5 * SECOND);
        let nova = play.catalog.skill("nova").unwrap();
        let is_nova = |it: ToClient| matches!(it, ToClient::Event { event: Event::Casting { skill, .. }, .. } if skill == nova);
        assert!(play.stage.client(bob).messages().any(is_nova));
        let other_lich = play.seen(cy, "lich")[0];
        assert_eq!(play.stage.client(cy).view.ghost(other_lich).unwrap().health, 3000);
        assert!(!play.stage.client(cy).messages().any(is_nova));
    });
}

#[test]
fn a_token_chooses_the_name_and_the_class() {
    for_each_seed(|play, _| {
        let mut ada = Attachment::new(play.stage.new_handle(LinkId::new(1)), "user-1");
        ada.data = r#"{"name": "Ada", "class": "ranger"}"#.into();
        let ada = play.stage.attach(ada);
        play.stage.run(5);
        let own = play.stage.client(ada).view.own().unwrap();
        assert_eq!(own.name, "Ada");
        assert_eq!(play.catalog.creatures[usize::from(own.archetype)].display_name, "Ranger");
    });
}

#[test]
fn a_mistake_in_the_games_tables_has_its_file_and_line() {
    for (right, wrong, cause) in [
        ("\"pelt\", chance", "\"pelf\", chance", "there is no item \"pelf\""),
        ("heals = 400", "heal = 400", "`heal`"),
    ] {
        let line = 1 + COMMON.lines().position(|line| line.contains(right)).unwrap();
        let error = content(&COMMON.replace(right, wrong), TOWN).unwrap_err().to_string();
        assert!(error.contains(&format!("common.toml:{line}")) && error.contains(cause), "{error}");
    }
}
