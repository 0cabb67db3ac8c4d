//! What the bots of `realm` and their rules say to each other.

/// From a bot: pays the user whom the payload names, with a commit.
pub(super) const PAY: u32 = 100;
/// From a bot: goes to the map that the payload names.
pub(super) const TRAVEL: u32 = 101;
/// To a bot: a commit of its own has happened.
pub(super) const PAID: u32 = 102;
/// To a bot: it has a character, on the map that the payload names.
pub(super) const ENTERED: u32 = 103;
/// To a bot: its character has come back from a save that was not the last of its stay.
pub(super) const ROLLED_BACK: u32 = 104;
/// From a bot: the bytes of [`answer`], and for a letter the name of its recipient.
pub(super) const REQUEST: u32 = 105;
/// To a bot: a request is carried out. For a letter it goes to the recipient.
pub(super) const ANSWERED: u32 = 106;
/// To a bot: another member of its party has spoken.
pub(super) const PARTY_CHAT: u32 = 107;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    /// Sends gold to another player.
    Letter,
    /// Sends gold to the guild, which confirms it.
    Deposit,
    /// Asks the guild to send gold.
    Withdraw,
    /// Speaks to the party.
    Say,
    /// Makes its gold its score, and asks for its rank.
    Rank,
}

impl Request {
    pub const ALL: [Self; 5] = [Self::Letter, Self::Deposit, Self::Withdraw, Self::Say, Self::Rank];
}

/// Names a request by its kind and its stamp.
pub(super) fn answer(request: Request, stamp: u64) -> Vec<u8> {
    [&[request as u8][..], &stamp.to_le_bytes()].concat()
}

/// Reads what [`answer`] has written, and also returns the bytes that follow.
pub(super) fn parse(payload: &[u8]) -> Option<(Request, u64, &[u8])> {
    let (request, rest) = payload.split_first()?;
    let (stamp, rest) = rest.split_first_chunk()?;
    Some((*Request::ALL.get(usize::from(*request))?, u64::from_le_bytes(*stamp), rest))
}
