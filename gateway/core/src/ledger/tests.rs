//! Several ledgers around a model of NATS that delays, loses, stops and forgets, on clocks that
//! differ. One user logs in, moves and leaves at random.

use fastrand::Rng;

use smol_str::SmolStr;

use super::queue::MAX_URGENT;
use super::*;
use crate::{Outcome, Query, UserRecord};

const GATEWAYS: usize = 3;
const REFRESH: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum Weather {
    /// Every query is answered in time, but gateways die.
    Fair,
    Foul,
}

enum Flight {
    Query(usize, u64, Query),
    News(usize, ClusterNews),
}

#[derive(Default)]
struct Gateway {
    ledger: Ledger,
    /// Its client's rank and map, once that is let in.
    client: Option<(Rank, SmolStr)>,
    is_claiming: bool,
    moving_to: Option<SmolStr>,
    /// Counts its starts, so that mail for an earlier process is lost.
    life: u64,
}

struct World {
    rng: Rng,
    weather: Weather,
    now: Moment,
    limits: Arc<Limits>,
    user: Arc<str>,
    gateways: [Gateway; GATEWAYS],
    record: Option<(UserRecord, usize)>,
    revision: u64,
    flights: Vec<(u64, Flight)>,
    /// The maps on which the next login may look for the character.
    whereabouts: Vec<SmolStr>,
    serial: u16,
    /// The newest login that nothing but another login has ended.
    has_a_keeper: bool,
}

fn plan(address: &str, last_up: Option<Moment>) -> Vec<RoutePlan> {
    vec![RoutePlan { address: address.into(), last_up, ..RoutePlan::from_token("world", "start") }]
}

impl World {
    fn new(seed: u64, weather: Weather) -> Self {
        let mut limits = Limits::for_tests(1);
        limits.route_memory = Duration::from_secs(1 << 20);
        let patience = if weather == Weather::Fair { 1 << 20 } else { 1 };
        limits.nats_timeout = Some(Duration::from_secs(patience));
        let mut world = Self {
            rng: Rng::with_seed(seed),
            weather,
            now: Moment::START,
            limits: limits.into(),
            user: "ann".into(),
            gateways: Default::default(),
            record: None,
            revision: 0,
            flights: Vec::new(),
            whereabouts: vec!["start".into()],
            serial: 0,
            has_a_keeper: false,
        };
        world.bring_nats_up();
        world
    }

    fn bring_nats_up(&mut self) {
        for index in 0..GATEWAYS {
            self.tell(index, ClusterNews::Up(REFRESH));
        }
    }

    fn tell(&mut self, index: usize, news: ClusterNews) {
        self.gateways[index].ledger.handle_news(self.now, news, &self.limits);
        self.follow(index);
    }

    fn send(&mut self, flight: Flight) {
        let (Flight::Query(index, ..) | Flight::News(index, _)) = flight;
        self.flights.push((self.gateways[index].life, flight));
    }

    fn stir(&mut self) {
        let index = self.rng.usize(..GATEWAYS);
        let is_foul = self.weather == Weather::Foul;
        self.serial += 1;
        let gateway = &mut self.gateways[index];
        match (self.rng.u8(..100), &gateway.client) {
            (0..12, None) if !gateway.is_claiming => {
                let skewed = self.now.since(Moment::START).as_millis() as u64 + 900 * index as u64;
                let address = ([192, 0, 2, 1], self.serial).into();
                let rank = Rank { login_time_ms: skewed, address };
                gateway.ledger.claim(self.now, &self.user, rank, plan("start", None), &self.limits);
                gateway.is_claiming = true;
                self.has_a_keeper = true;
            }
            (0..12, Some(_)) if gateway.moving_to.is_none() => {
                let address: SmolStr = format!("map-{}", self.serial).into();
                gateway.moving_to = Some(address.clone());
                let transfer = Some(AcceptedTransfer { worker: 0, link: 0, handle: 0 });
                let change = RouteChange {
                    user: self.user.clone(),
                    plan: plan(&address, None).remove(0),
                    transfer,
                };
                gateway.ledger.reroute(self.now, change, &self.limits);
            }
            (12, Some(_)) if gateway.moving_to.is_none() => {
                self.has_a_keeper = false;
                self.close(index);
            }
            (12, None) if gateway.is_claiming => {
                self.has_a_keeper = false;
                self.close(index);
            }
            (13, _) => {
                // The source has discarded its copy, so either end of a transfer is right.
                self.whereabouts.extend(gateway.moving_to.take());
                *gateway = Gateway { life: gateway.life + 1, ..Gateway::default() };
                self.has_a_keeper = false;
                self.tell(index, ClusterNews::Up(REFRESH));
            }
            (14..17, _) if is_foul => self.tell(index, ClusterNews::Down),
            (17..22, _) if is_foul => self.tell(index, ClusterNews::Up(REFRESH)),
            (22, _) if is_foul => self.record = None,
            _ => self.land(is_foul),
        }
        self.pass_time(20);
    }

    fn pass_time(&mut self, most_ms: u64) {
        self.now += Duration::from_millis(self.rng.u64(..most_ms));
        for index in 0..GATEWAYS {
            self.gateways[index].ledger.advance(self.now, &self.limits);
            self.follow(index);
        }
    }

    fn close(&mut self, index: usize) {
        let gateway = &mut self.gateways[index];
        self.whereabouts.extend(gateway.moving_to.take());
        let routes = match gateway.client.take() {
            Some((_, map)) => plan(&map, Some(self.now)),
            None => gateway.ledger.routes_of(&self.user),
        };
        gateway.is_claiming = false;
        gateway.ledger.leave(self.now, &self.user, routes, &self.limits);
    }

    fn follow(&mut self, index: usize) {
        while let Some(action) = self.gateways[index].ledger.poll_action() {
            let gateway = &mut self.gateways[index];
            match action {
                LedgerAction::Admit(_, rank, routes) => {
                    let map = routes[0].address.clone();
                    gateway.client = Some((rank, map.clone()));
                    gateway.is_claiming = false;
                    if self.weather == Weather::Fair {
                        assert!(self.whereabouts.contains(&map), "a second character on {map}");
                        assert_eq!(self.clients(), 1, "two clients are in at once");
                    }
                    self.whereabouts = vec![map];
                }
                LedgerAction::Commit(_) => {
                    let map = gateway.moving_to.take().expect("a commit has its transfer");
                    gateway.client.as_mut().expect("a commit has its client").1 = map.clone();
                    self.whereabouts = vec![map];
                }
                LedgerAction::Replace(_) => self.close(index),
                LedgerAction::Post(ClusterMail::Query(query_id, _, query)) => {
                    self.send(Flight::Query(index, query_id, query))
                }
                LedgerAction::Post(ClusterMail::Evicted(reply, routes)) => {
                    let numbers: Vec<u64> = reply.split(' ').flat_map(str::parse).collect();
                    let news = ClusterNews::Outcome(numbers[2], Outcome::Evicted(routes));
                    self.flights.push((numbers[1], Flight::News(numbers[0] as usize, news)));
                }
                LedgerAction::Post(other) => panic!("unexpected {other:?}"),
            }
        }
        self.gateways[index].ledger.check_invariants();
    }

    /// Delivers any one thing that is under way.
    fn land(&mut self, may_lose: bool) {
        if self.flights.is_empty() {
            return;
        }
        let (life, flight) = self.flights.swap_remove(self.rng.usize(..self.flights.len()));
        let (Flight::Query(index, ..) | Flight::News(index, _)) = flight;
        if life != self.gateways[index].life {
            return;
        }
        let is_lost = may_lose && self.rng.u8(..8) == 0;
        let (query_id, query) = match flight {
            Flight::News(_, news) => return self.tell(index, news),
            Flight::Query(_, query_id, query) => (query_id, query),
        };
        let revision = self.record.as_ref().map_or(0, |_| self.revision);
        let outcome = match query {
            Query::Evict(..) if is_lost => Outcome::Evicted(None),
            Query::Evict(rival, rank) => {
                let reply = format!("{index} {life} {query_id}").into();
                let news = ClusterNews::Evict(self.user.clone(), rank, reply);
                return self.tell(rival.parse().unwrap(), news);
            }
            Query::Read => {
                let (found, writer) = self.record.clone().unzip();
                let writer = writer.filter(|&it| it != index).map(|it| it.to_string().into());
                Outcome::Read(revision, found, writer)
            }
            Query::Write(_, expected) if expected != revision => Outcome::Conflict,
            Query::Write(record, _) => {
                self.record = Some((record, index));
                self.revision += 1;
                Outcome::Written(self.revision)
            }
        };
        let outcome = if is_lost { Outcome::Failed } else { outcome };
        self.send(Flight::News(index, ClusterNews::Outcome(query_id, outcome)));
    }

    fn clients(&self) -> usize {
        self.gateways.iter().filter(|gateway| gateway.client.is_some()).count()
    }

    /// Lets the weather clear, and two refreshes go by.
    fn settle(&mut self) {
        if self.weather == Weather::Foul {
            self.bring_nats_up();
        }
        let end = self.now + REFRESH * 3;
        while self.now < end || !self.flights.is_empty() {
            self.land(false);
            self.pass_time(50);
        }
    }
}

fn run(weather: Weather, check: fn(&World)) {
    for seed in 0..1000 {
        let outcome = std::panic::catch_unwind(|| {
            let mut world = World::new(seed, weather);
            for _ in 0..world.rng.usize(20..400) {
                world.stir();
            }
            world.settle();
            assert!(world.clients() <= 1, "two clients stay");
            for (index, gateway) in world.gateways.iter().enumerate() {
                assert!(!gateway.is_claiming && gateway.moving_to.is_none(), "somebody waits");
                assert_eq!(gateway.ledger.entries.len(), usize::from(gateway.client.is_some()));
                if let Some((rank, map)) = &gateway.client {
                    let (record, writer) = world.record.as_ref().expect("the record is back");
                    assert_eq!(
                        (record.rank, &record.routes[0].address, *writer),
                        (*rank, map, index)
                    );
                }
            }
            check(&world);
        });
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}

#[test]
fn while_nats_answers_one_client_is_in_and_finds_its_character() {
    run(Weather::Fair, |world| {
        assert!(!world.has_a_keeper || world.clients() == 1, "the logins have ended each other");
    });
}

#[test]
fn after_outages_at_most_one_client_stays_and_its_record_is_mended() {
    run(Weather::Foul, |_| {});
}

/// A ledger that is up, with a claim for each of `count` users.
fn with_claims(count: usize) -> (Ledger, Limits) {
    let limits = Limits { nats_timeout: Some(Duration::from_secs(1)), ..Limits::for_tests(1) };
    let mut ledger = Ledger::default();
    ledger.handle_news(Moment::START, ClusterNews::Up(REFRESH), &limits);
    for user in 0..count {
        ledger.claim(
            Moment::START,
            &user.to_string().into(),
            rank(9),
            plan("start", None),
            &limits,
        );
    }
    (ledger, limits)
}

fn rank(login_time_ms: u64) -> Rank {
    Rank { login_time_ms, address: ([192, 0, 2, 1], 1).into() }
}

#[test]
fn a_gateway_that_never_answers_keeps_nobody_from_its_routes() {
    let (mut ledger, limits) = with_claims(4 * MAX_URGENT);
    let origin = RoutePlan::from_token("world", "start").origin;
    let last =
        LastRoute { name: "world".into(), address: "basra".into(), age: Duration::ZERO, origin };
    let found = UserRecord { rank: rank(9), is_online: true, routes: vec![last] };
    let now = Moment::START;
    let deadline = now + Duration::from_secs(1);
    assert_eq!(ledger.advance(now, &limits), deadline);
    while let Some(LedgerAction::Post(ClusterMail::Query(query_id, _, query))) =
        ledger.actions.pop_front()
    {
        if let Query::Read = query {
            let outcome = Outcome::Read(1, Some(found.clone()), Some("silent".into()));
            ledger.handle_news(now, ClusterNews::Outcome(query_id, outcome), &limits);
            ledger.advance(now, &limits);
        }
    }
    ledger.advance(deadline, &limits);
    let is_right = |action: &&LedgerAction| matches!(action, LedgerAction::Admit(_, it, routes) if *it == rank(10) && &*routes[0].address == "basra");
    assert_eq!(ledger.actions.iter().filter(is_right).count(), 4 * MAX_URGENT);
    assert_eq!(ledger.unrecorded, 4 * MAX_URGENT as u64);
}

#[test]
fn a_claim_that_is_given_up_before_its_read_leaves_the_record_alone() {
    let (mut ledger, limits) = with_claims(1);
    ledger.leave(Moment::START, &"0".into(), plan("start", None), &limits);
    ledger.advance(Moment::START + REFRESH, &limits);
    assert!(ledger.actions.is_empty() && ledger.entries.is_empty());
}
