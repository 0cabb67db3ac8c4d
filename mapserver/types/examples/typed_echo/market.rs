//! The benchmark's exchange: a search, which some lots answer. It exists typed and packed by hand, and both
//! forms make and check the same values.

use std::cell::RefCell;
use std::error::Error;
use std::time::Instant;

use fangate_map::messages::codec::{Reader, Writer};
use fangate_map::messages::typed::{decode_request, encode};
use fangate_map::messages::{DecodeError, Refusal};
use fangate_map::world::backend::{Attachment, Bytes, Event, Handle, LinkId};
use fangate_map::world::{Content, Source, World};
use fangate_map::{Actor, ClientMessage, Rules, ServerMessage};
use serde::{Deserialize, Serialize};

const RAW_KIND: u32 = 100;
const PER_TICK: u32 = 200;
const TICKS: u32 = 500;
const ROUNDS: u32 = 9;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Cancel,
    Search { item: String, lots: u32, price: u64 },
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    Cancelled,
    Lots(Vec<Lot>),
}

#[derive(Serialize, Deserialize)]
pub struct Lot {
    number: u64,
    item: String,
    count: u32,
    price: u64,
}

impl ClientMessage for Request {
    const KIND: u32 = 101;
}

impl ServerMessage for Notice {
    const KIND: u32 = 101;
}

fn find(item: &str, lots: u32, price: u64) -> Vec<Lot> {
    let lot = |index| Lot { number: 70_000 + u64::from(index), item: item.into(), count: 3, price };
    (0..lots.min(100)).map(lot).collect()
}

pub fn answer(player: &mut Actor, kind: u32, payload: &[u8]) -> Result<(), Refusal> {
    if kind == RAW_KIND {
        return answer_by_hand(player, payload).map_err(|_| Refusal::Malformed);
    }
    match decode_request(kind, payload)? {
        Request::Cancel => player.notify(&Notice::Cancelled),
        Request::Search { item, lots, price } => {
            player.notify(&Notice::Lots(find(&item, lots, price)))
        }
    }
    Ok(())
}

fn answer_by_hand(player: &mut Actor, payload: &[u8]) -> Result<(), DecodeError> {
    thread_local! {
        static BUFFER: RefCell<Vec<u8>> = RefCell::default();
    }
    let mut reader = Reader::new(payload);
    let lots = find(reader.text(255)?, reader.u32()?, reader.u64()?);
    BUFFER.with_borrow_mut(|buffer| {
        let mut writer = Writer::new(buffer);
        for lot in &lots {
            writer.u64(lot.number).text(&lot.item).u32(lot.count).u64(lot.price);
        }
        player.send(RAW_KIND, buffer);
    });
    Ok(())
}

/// Times a world from a link's event to the commands for that link.
pub fn measure(rules: impl Rules) -> Result<(), Box<dyn Error>> {
    let map = "map = { name = 'market', size = [50, 50], player = 'adventurer' }";
    let bestiary = Source::builtin("builtin:bestiary").ok_or("no bestiary")?;
    let content = Content::parse(&[bestiary, Source::new("map", map)])?;
    let mut world = World::builder(content).rules(rules).build()?;
    let handle = Handle::new(LinkId::new(1), 1);
    world.handle(Event::Attached(Box::new(Attachment::new(handle, "ada"))));
    for _ in 0..10 {
        world.tick();
    }
    for lots in [1, 20] {
        let mut raw = Vec::new();
        Writer::new(&mut raw).text("potion").u32(lots).u64(1200);
        let typed = encode(&Request::Search { item: "potion".into(), lots, price: 1200 });
        let forms = [(RAW_KIND, Bytes::from(raw)), (Request::KIND, Bytes::from(typed))];
        let mut best = [f64::INFINITY; 2];
        for _ in 0..ROUNDS {
            for (best, (kind, payload)) in best.iter_mut().zip(&forms) {
                let start = Instant::now();
                for _ in 0..TICKS {
                    for _ in 0..PER_TICK {
                        world.handle(Event::Message {
                            handle,
                            kind: *kind,
                            payload: payload.clone(),
                        });
                    }
                    let commands = world.tick();
                    assert!(
                        commands.encoded(handle.link()).len() > (PER_TICK * lots * 15) as usize,
                        "the rules did not answer"
                    );
                    commands.clear();
                }
                *best = best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(TICKS * PER_TICK));
            }
        }
        let [raw, typed] = best;
        println!(
            "Rust, {lots} lots: raw {raw:.0} ns, typed {typed:.0} ns, ratio {:.2}",
            typed / raw
        );
    }
    Ok(())
}
