//! The bundled game, written with nothing but [`Rules`]: a score, and chat across maps.

use fangate_map_messages::Refusal;
use fangate_map_messages::bundled::Bundled;
use fangate_map_messages::codec::{Reader, Writer};

use crate::{Actor, Arrival, CreatureId, Rules, Stats, Victim};

const WORLD_CHANNEL: &str = "world";

/// The rules that `fangate map` runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct BundledGame;

/// What the [`BundledGame`] keeps for a creature.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    points: u32,
    kills: u32,
    deaths: u32,
}

impl Score {
    fn show(&self, player: &mut Actor) {
        send(player, Bundled::score(self.points, self.kills, self.deaths));
    }
}

fn send(player: &mut Actor, message: Bundled) {
    let payload = &mut Vec::new();
    player.send(message.encode(payload), payload);
}

impl Rules for BundledGame {
    type State = Score;

    fn enter(&self, score: &mut Score, player: &mut Actor, _: Arrival) {
        player.join(WORLD_CHANNEL);
        score.show(player);
    }

    fn message(
        &self,
        _: &mut Score,
        player: &mut Actor,
        kind: u32,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        match Bundled::decode(kind, payload) {
            Ok(Bundled::Shout(text)) => {
                player.take_turn_to_speak()?;
                let payload = &mut Vec::new();
                let kind = Bundled::shouted(player.name(), text).encode(payload);
                player.announce(WORLD_CHANNEL, kind, payload);
            }
            Ok(Bundled::GetTotals) => {
                let Stats { link_bytes, delivered_bytes, .. } = *player.stats();
                send(player, Bundled::totals(player.players(), link_bytes, delivered_bytes));
            }
            _ => return Err(Refusal::Malformed),
        }
        Ok(())
    }

    fn death(&self, score: &mut Score, victim: &mut Actor, _: Option<CreatureId>) {
        score.deaths = score.deaths.saturating_add(1);
        score.show(victim);
    }

    fn kill(&self, score: &mut Score, killer: &mut Actor, victim: Victim) {
        score.points = score.points.saturating_add(victim.reward);
        score.kills = score.kills.saturating_add(1);
        score.show(killer);
    }

    fn save(&self, score: &Score) -> Vec<u8> {
        let mut saved = Vec::new();
        Writer::new(&mut saved).varint(score.points).varint(score.kills).varint(score.deaths);
        saved
    }

    fn load(&self, saved: &[u8]) -> Option<Score> {
        let mut input = Reader::new(saved);
        let mut next = || input.varint().ok();
        Some(Score { points: next()?, kills: next()?, deaths: next()? })
    }
}
