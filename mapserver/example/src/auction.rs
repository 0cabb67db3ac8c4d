//! An auction house with fixed prices. It is one service for the whole realm. Goods and gold reach it in
//! letters and leave it in parcels, so the seller may be offline when its lot sells.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use fangate_map::{Actor, Address, Mail, Portable, ReturnCause, Scope, Service, ServiceContext};
use serde::{Deserialize, Serialize};

use crate::messages::{Failure, Lot, Notice};
use crate::parcel::{self, Parcel};
use crate::{Goods, Hero};

pub const SERVICE: &str = "auction";
const MAX_LOTS: usize = 1000;
const LOTS_PER_PAGE: usize = 50;
const LOT_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A letter from a player to the house. Each carries goods.
#[derive(Serialize, Deserialize)]
enum Order {
    List { item: String, count: u64, price: u64 },
    Buy { lot: u64, price: u64 },
}

impl Portable for Order {
    const KIND: &str = "auction order";
}

impl Order {
    fn goods(&self) -> Goods {
        match self {
            Self::List { item, count, .. } => Goods::of(item, *count),
            Self::Buy { price, .. } => Goods::of("gold", *price),
        }
    }

    fn send(&self, hero: &mut Hero, player: &mut Actor) -> Result<(), Failure> {
        parcel::send_goods(hero, player, Address::service(SERVICE), &self.goods(), self)
    }
}

/// A note that asks for the lots whose numbers are above this one.
#[derive(Serialize, Deserialize)]
struct Browse(u64);

impl Portable for Browse {
    const KIND: &str = "auction browse";
}

/// The house's timer.
struct Sweep;

pub fn list(
    hero: &mut Hero,
    player: &mut Actor,
    item: String,
    count: u64,
    price: u64,
) -> Result<(), Failure> {
    Order::List { item, count, price }.send(hero, player)
}

pub fn buy(hero: &mut Hero, player: &mut Actor, lot: u64, price: u64) -> Result<(), Failure> {
    Order::Buy { lot, price }.send(hero, player)
}

pub fn browse(player: &mut Actor, after: u64) -> Result<(), Failure> {
    Ok(player.tell(Address::service(SERVICE), &Browse(after))?)
}

/// The house sends an order back if it is full, or somebody else was quicker to buy.
pub fn take_back(hero: &mut Hero, me: &mut Actor, mail: &Mail) {
    if let Some(order) = mail.read::<Order>() {
        hero.gain(me, &order.goods());
        Notice::Failed(Failure::NotAllowed).send(me);
    }
}

#[derive(Serialize, Deserialize)]
struct Listing {
    lot: Lot,
    seller: Address,
    ends: SystemTime,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AuctionHouse {
    last_number: u64,
    listings: BTreeMap<u64, Listing>,
    /// Parcels that found a full mailbox. Each sweep sends them again.
    undelivered: Vec<(Address, Parcel)>,
}

impl Service for AuctionHouse {
    fangate_map::saved_with_serde!(Self);

    fn scope(&self) -> Scope {
        Scope::Realm
    }

    fn start(&mut self, cx: &mut ServiceContext) {
        self.sweep(cx);
    }

    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        let sender = mail.sender().clone();
        if let Some(order) = mail.read::<Order>() {
            return self.obey(cx, sender, order).ok_or(mail);
        }
        if let Some(Browse(after)) = mail.read() {
            let listings = self.listings.range(after.saturating_add(1)..).take(LOTS_PER_PAGE);
            Notice::Lots(listings.map(|(_, it)| it.lot.clone()).collect()).send_to(cx, &sender);
            return Ok(());
        }
        mail.open::<Sweep>().map(|Sweep| self.sweep(cx))
    }

    fn returned(&mut self, cx: &mut ServiceContext, mail: Mail) {
        let Some(parcel) = mail.read::<Parcel>() else { return };
        if mail.return_cause() == Some(ReturnCause::Unknown) {
            let _ = cx.realm().audit(&format!("a deleted character forfeits {:?}", parcel.goods.0));
        } else {
            self.undelivered.push((mail.recipient().clone(), parcel));
        }
    }
}

impl AuctionHouse {
    /// `None` if the order is refused, and nothing has changed.
    fn obey(&mut self, cx: &mut ServiceContext, sender: Address, order: Order) -> Option<()> {
        match order {
            Order::List { item, count, price } => {
                if count == 0 || self.listings.len() + self.undelivered.len() >= MAX_LOTS {
                    return None;
                }
                self.last_number += 1;
                let lot = Lot { number: self.last_number, item, count, price };
                Notice::Listed(lot.clone()).send_to(cx, &sender);
                let ends = cx.date() + LOT_LIFETIME;
                self.listings.insert(lot.number, Listing { lot, seller: sender, ends });
            }
            Order::Buy { lot, price } => {
                self.listings.get(&lot).filter(|listing| listing.lot.price == price)?;
                let Listing { lot, seller, .. } = self.listings.remove(&lot)?;
                deliver(cx, &sender, &parcel_of("Bought", Goods::of(&lot.item, lot.count)));
                deliver(cx, &seller, &parcel_of("Sold", Goods::of("gold", price)));
            }
        }
        Some(())
    }

    /// A timer does not move with its service, so each lot keeps the date at which it ends.
    fn sweep(&mut self, cx: &mut ServiceContext) {
        let now = cx.date();
        for (_, Listing { lot, seller, .. }) in self.listings.extract_if(.., |_, it| it.ends <= now)
        {
            deliver(cx, &seller, &parcel_of("Unsold", Goods::of(&lot.item, lot.count)));
        }
        for (to, parcel) in self.undelivered.drain(..) {
            deliver(cx, &to, &parcel);
        }
        cx.gauge("auction_lots", self.listings.len() as f64);
        assert!(cx.set_timer(SWEEP_INTERVAL, Sweep).is_ok(), "it is the only timer");
    }
}

fn parcel_of(text: &str, goods: Goods) -> Parcel {
    Parcel { from: "The auction house".into(), text: text.into(), goods }
}

fn deliver(cx: &mut ServiceContext, to: &Address, parcel: &Parcel) {
    cx.send_letter(to, parcel).expect("a service has room for a thousand small letters");
}
