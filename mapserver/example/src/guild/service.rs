//! One guild, with its members, its chat and its bank.

use std::collections::VecDeque;

use fangate_map::{Address, Call, CallResult, Mail, Portable, Service, ServiceContext, json};
use serde::{Deserialize, Serialize};

use super::{Membership, Note, Order};
use crate::Goods;
use crate::messages::Notice;
use crate::parcel::Parcel;
use crate::support::Gift;

const MAX_MEMBERS: usize = 200;
/// A further invitation takes the place of the oldest.
const MAX_INVITATIONS: usize = 50;

#[derive(Serialize, Deserialize)]
struct Member {
    address: Address,
    name: String,
}

/// A guild without members is one that nobody has founded, or that has ended.
#[derive(Default, Serialize, Deserialize)]
pub struct Guild {
    name: String,
    /// In the order in which they joined. The first is the leader.
    members: Vec<Member>,
    invited: VecDeque<Address>,
    bank: Goods,
}

impl Service for Guild {
    fangate_map::saved_with_serde!(Self);

    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        let sender = mail.sender().clone();
        let outcome = match mail.read::<Order>() {
            Some(order) => self.obey(cx, sender, order),
            None => mail.read::<Note>().and_then(|note| self.hear(cx, &sender, note)),
        };
        outcome.ok_or(mail)
    }

    fn call(&mut self, cx: &mut ServiceContext, call: &Call) -> CallResult {
        match call.name() {
            _ if self.members.is_empty() => Err("there is no such guild".into()),
            "refund" => {
                self.bank.add(&call.arguments::<Gift>()?.goods()?);
                self.send_to_all(cx, &self.roster());
                Ok(json!({ "bank": self.bank }))
            }
            _ => Err(call.unknown(&["refund"])),
        }
    }

    fn returned(&mut self, cx: &mut ServiceContext, mail: Mail) {
        if let Some(parcel) = mail.read::<Parcel>() {
            self.bank.add(&parcel.goods);
        } else if let Some(Membership::Began(_)) = mail.read() {
            self.remove(cx, mail.recipient());
        }
    }
}

impl Guild {
    /// `None` if the order is refused, and nothing has changed.
    fn obey(&mut self, cx: &mut ServiceContext, sender: Address, order: Order) -> Option<()> {
        let seniority = self.members.iter().position(|member| member.address == sender);
        let is_member = seniority.is_some();
        let is_leader = seniority == Some(0);
        let may_join =
            !is_member && self.invited.contains(&sender) && self.members.len() < MAX_MEMBERS;
        match order {
            Order::Found { guild, name } if self.members.is_empty() => {
                self.name = guild;
                self.admit(cx, Member { address: sender, name });
            }
            Order::Join { name } if may_join => self.admit(cx, Member { address: sender, name }),
            Order::Invite(guest) if is_member => self.invite(cx, guest),
            Order::Expel(member) if is_leader && self.member(&member).is_some() => {
                self.remove(cx, &member);
            }
            Order::Leave => self.remove(cx, &sender),
            Order::Deposit(goods) if is_member => {
                self.bank.add(&goods);
                self.roster().send_to(cx, &sender);
            }
            Order::Withdraw(goods) if is_member && self.bank.has(&goods) => {
                self.pay_out(cx, &sender, goods);
                self.roster().send_to(cx, &sender);
            }
            _ => return None,
        }
        Some(())
    }

    /// `None` if the sender is no member.
    fn hear(&mut self, cx: &mut ServiceContext, sender: &Address, note: Note) -> Option<()> {
        let member = self.member(sender)?;
        match note {
            Note::Say(text) => {
                let line = Notice::GuildChat { from: member.name.clone(), text };
                self.send_to_all(cx, &line);
            }
            Note::Report { name } => {
                member.name = name;
                self.roster().send_to(cx, sender);
            }
        }
        Some(())
    }

    /// The guild addresses those who are members now, so one who was expelled hears no further line.
    fn send_to_all(&self, cx: &mut ServiceContext, notice: &Notice) {
        for member in &self.members {
            notice.send_to(cx, &member.address);
        }
    }

    fn member(&mut self, address: &Address) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.address == *address)
    }

    fn roster(&self) -> Notice {
        let members = self.members.iter().map(|member| member.name.clone()).collect();
        Notice::Guild { name: self.name.clone(), members, bank: self.bank.clone() }
    }

    fn invite(&mut self, cx: &mut ServiceContext, guest: Address) {
        Notice::GuildInvitation(self.name.clone()).send_to(cx, &guest);
        self.invited.push_front(guest);
        self.invited.truncate(MAX_INVITATIONS);
    }

    fn admit(&mut self, cx: &mut ServiceContext, member: Member) {
        self.invited.retain(|guest| *guest != member.address);
        let letter = Membership::Began(cx.key().to_owned());
        send_letter(cx, &member.address, &letter);
        self.members.push(member);
        self.send_to_all(cx, &self.roster());
    }

    /// The last member to go gets what is in the bank, and that ends the guild.
    fn remove(&mut self, cx: &mut ServiceContext, address: &Address) {
        let was_member = self.member(address).is_some();
        self.members.retain(|member| member.address != *address);
        if was_member && self.members.is_empty() {
            self.pay_out(cx, address, self.bank.clone());
            *self = Self::default();
        } else if was_member {
            self.send_to_all(cx, &self.roster());
        }
        let letter = Membership::Ended(cx.key().to_owned());
        send_letter(cx, address, &letter);
    }

    fn pay_out(&mut self, cx: &mut ServiceContext, to: &Address, goods: Goods) {
        if goods == Goods::default() {
            return;
        }
        self.bank.remove(&goods);
        let parcel = Parcel { from: self.name.clone(), text: "From the bank".into(), goods };
        send_letter(cx, to, &parcel);
    }
}

fn send_letter(cx: &mut ServiceContext, to: &Address, letter: &impl Portable) {
    cx.send_letter(to, letter).expect("a service has room for a few small letters");
}
