//! Runs a game's bots on the swarm. Each bot's rounds are one future, which is polled once in each of
//! its turns, so nothing has to wake it.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Instant;

use fangate_swarm::{Behaviour, Outbox};

use super::session::{Session, Shared};
use super::tally::Tally;
use super::{Bot, NewCharacter, Player};
use crate::messages::{ToClient, ToServer, Violation};

pub(super) struct Team {
    members: Vec<Member>,
    shared: Rc<RefCell<Shared>>,
    route: &'static str,
    new_character: fn(u32) -> NewCharacter,
}

struct Member {
    number: u32,
    session: Rc<RefCell<Session>>,
    /// The future that plays the bot's rounds, or `None` once all are played.
    rounds: Option<Pin<Box<dyn Future<Output = ()>>>>,
    entry: Entry,
}

/// What a bot has to do next, to get into the world.
enum Entry {
    CheckRoute,
    Choose { id: String },
    Create,
    GiveUp { cause: String },
    Wait,
}

async fn play_rounds(mut bot: impl Bot, mut player: Player, rounds: u64) {
    for _ in 0..rounds {
        let outcome = bot.play(&mut player).await;
        player.shared.borrow_mut().tally.count_round(outcome);
        player.next_turn().await;
    }
}

impl Team {
    /// The bots are numbered from `first`. Without `rounds` they play for ever.
    pub fn new<B: Bot>(bots: Vec<B>, first: u32, rounds: Option<u64>) -> Self {
        let shared = Rc::new(RefCell::new(Shared::default()));
        let member = |(number, bot)| {
            let session = Rc::new(RefCell::new(Session::new(Instant::now())));
            let player = Player::new(number, session.clone(), shared.clone());
            let rounds = Box::pin(play_rounds(bot, player, rounds.unwrap_or(u64::MAX)));
            Member { number, session, rounds: Some(rounds), entry: Entry::CheckRoute }
        };
        let members = (first..).zip(bots).map(member).collect();
        Self { members, shared, route: B::ROUTE, new_character: B::new_character }
    }

    pub fn has_finished(&self, bot: usize) -> bool {
        self.members[bot].rounds.is_none()
    }

    pub fn into_tally(self) -> Tally {
        self.shared.take().tally
    }
}

impl Behaviour for Team {
    const OUTLASTS_ITS_MAP: bool = true;

    fn hear(&mut self, bot: usize, message: &ToClient, now: Instant) -> Result<(), Violation> {
        let member = &mut self.members[bot];
        match message {
            ToClient::Characters(list) => {
                let first = list.characters.first();
                member.entry =
                    first.map_or(Entry::Create, |it| Entry::Choose { id: it.id.clone() });
            }
            ToClient::SelectionRefused { reason, detail, .. } => {
                let cause = format!("the selection screen refused a bot as {reason:?}: {detail:?}");
                member.entry = Entry::GiveUp { cause };
            }
            _ => {}
        }
        member.session.borrow_mut().hear(message, now, &mut self.shared.borrow_mut())
    }

    fn hear_game(&mut self, bot: usize, kind: u32, payload: &[u8], now: Instant) {
        let tally = &mut self.shared.borrow_mut().tally;
        self.members[bot].session.borrow_mut().hear_game(kind, payload, now, tally);
    }

    fn enter(&mut self, bot: usize, outbox: &mut Outbox) {
        let member = &mut self.members[bot];
        let route = self.route;
        match std::mem::replace(&mut member.entry, Entry::Wait) {
            Entry::CheckRoute => match outbox.is_route_up() {
                None => outbox.lose(format_args!("a bot's token has no route {route:?}")),
                Some(false) => outbox.lose(format_args!(
                    "the route {route:?} of a bot's token leads to no map that is running"
                )),
                Some(true) => {}
            },
            Entry::Choose { id } => outbox.send(ToServer::ChooseCharacter(&id)),
            Entry::Create => {
                let NewCharacter { name, class, options } = &(self.new_character)(member.number);
                outbox.send(ToServer::CreateCharacter { name, class, options });
            }
            Entry::GiveUp { cause } => outbox.lose(cause),
            Entry::Wait => {}
        }
    }

    fn act(&mut self, bot: usize, due: Instant, outbox: &mut Outbox) {
        let Member { session, rounds, .. } = &mut self.members[bot];
        if session.borrow_mut().begin_turn(due) {
            let context = &mut Context::from_waker(Waker::noop());
            rounds.take_if(|rounds| rounds.as_mut().poll(context).is_ready());
        }
        session.borrow_mut().end_turn(outbox);
    }
}
