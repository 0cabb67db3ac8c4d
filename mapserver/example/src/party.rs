//! Parties. A service has them, so they reach across the maps and instances of one process, and
//! outlast a deploy.

use std::collections::BTreeMap;

use fangate_map::{Actor, Address, Mail, Service, ServiceContext};
use serde::{Deserialize, Serialize};

use crate::State;
use crate::messages::Notice;

pub const SERVICE: &str = "parties";
const MAX_MEMBERS: usize = 5;

/// From a player to the service.
pub enum Order {
    /// Asks for [`News::Members`].
    Report,
    Invite(String),
    Join(String),
    Leave,
    /// The experience for a kill.
    Share(u32),
}

/// From the service to a player.
enum News {
    Invited(String),
    Members(Option<u64>, Vec<String>),
    Experience(u32),
}

pub fn order(player: &mut Actor, order: Order) {
    // It fails only past 1,024 letters in one tick.
    let _ = player.post(Address::service(SERVICE), order);
}

pub fn read(state: &mut State, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
    match mail.open()? {
        News::Invited(user) => Notice::Invited(user).send(me),
        News::Members(party, members) => {
            state.party = party;
            Notice::Party(members).send(me);
        }
        News::Experience(amount) => {
            state.hero.experience = state.hero.experience.saturating_add(amount);
            state.hero.show(me);
        }
    }
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
pub struct Parties {
    last_id: u64,
    members: BTreeMap<u64, Vec<String>>,
    party_of: BTreeMap<String, u64>,
    /// Whom each user has last invited.
    #[serde(skip)]
    invited: BTreeMap<String, String>,
}

impl Service for Parties {
    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        let Some(user) = mail.sender_user().map(str::to_owned) else { return Err(mail) };
        match mail.open()? {
            Order::Report => self.report(cx, &user),
            Order::Invite(guest) => {
                let _ = cx.post(Address::user(&guest), News::Invited(user.clone()));
                self.invited.insert(user, guest);
            }
            Order::Join(host) => self.join(cx, user, &host),
            Order::Leave => self.leave(cx, &user),
            Order::Share(amount) => {
                let members =
                    self.party_of.get(&user).map_or(vec![user], |id| self.members[id].clone());
                for member in &members {
                    let _ = cx.post(
                        Address::user(member),
                        News::Experience(amount / members.len() as u32),
                    );
                }
            }
        }
        Ok(())
    }

    fn save(&self) -> Option<Vec<u8>> {
        Some(serde_json::to_vec(self).expect("parties are plain data"))
    }

    fn load(&mut self, _: &mut ServiceContext, saved: &[u8]) -> Result<(), String> {
        *self = serde_json::from_slice(saved).map_err(|error| error.to_string())?;
        Ok(())
    }
}

impl Parties {
    fn join(&mut self, cx: &mut ServiceContext, guest: String, host: &str) {
        let is_full =
            self.party_of.get(host).is_some_and(|id| self.members[id].len() >= MAX_MEMBERS);
        if self.invited.get(host) != Some(&guest) || guest == host || is_full {
            return;
        }
        self.invited.remove(host);
        self.leave(cx, &guest);
        let id = *self.party_of.entry(host.to_owned()).or_insert_with(|| {
            self.last_id += 1;
            self.last_id
        });
        self.party_of.insert(guest.clone(), id);
        self.members.entry(id).or_insert_with(|| vec![host.to_owned()]).push(guest);
        self.report_to_all(cx, id);
    }

    fn leave(&mut self, cx: &mut ServiceContext, user: &str) {
        self.invited.remove(user);
        let Some(id) = self.party_of.remove(user) else { return };
        self.members.entry(id).or_default().retain(|member| member != user);
        self.report(cx, user);
        self.report_to_all(cx, id);
        if self.members[&id].is_empty() {
            self.members.remove(&id);
        }
    }

    fn report_to_all(&self, cx: &mut ServiceContext, id: u64) {
        for member in &self.members[&id] {
            self.report(cx, member);
        }
    }

    fn report(&self, cx: &mut ServiceContext, user: &str) {
        let id = self.party_of.get(user).copied();
        let members = id.map(|id| self.members[&id].clone()).unwrap_or_default();
        let _ = cx.post(Address::user(user), News::Members(id, members));
    }
}
