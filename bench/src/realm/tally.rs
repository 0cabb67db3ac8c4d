//! Counts the letters that a record has sent and taken, so that the stored records can be checked.

use serde::{Deserialize, Serialize};

/// A count of letters. The sum of their mixed ids shows a lost letter even if another was doubled.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Count {
    pub letters: u64,
    pub checksum: u64,
}

impl Count {
    pub fn note(&mut self, id: u64) {
        self.add(Self { letters: 1, checksum: fastrand::Rng::with_seed(id).u64(..) });
    }

    fn add(&mut self, other: Self) {
        self.letters += other.letters;
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub sent: Count,
    /// A letter that has come back counts as taken by its sender.
    pub taken: Count,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.sent.add(other.sent);
        self.taken.add(other.taken);
    }

    /// The fewest lost letters that explain the tally of a whole realm.
    pub fn lost(&self) -> u64 {
        self.sent.letters.saturating_sub(self.taken.letters) + self.exchanged()
    }

    /// The fewest doubled letters that explain it.
    pub fn doubled(&self) -> u64 {
        self.taken.letters.saturating_sub(self.sent.letters) + self.exchanged()
    }

    /// 1 if as many letters were taken as were sent, but other ones.
    fn exchanged(&self) -> u64 {
        u64::from(self.sent.letters == self.taken.letters && self.sent != self.taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(sent: &[u64], taken: &[u64]) -> (u64, u64) {
        let mut tally = Tally::default();
        sent.iter().for_each(|id| tally.sent.note(*id));
        taken.iter().for_each(|id| tally.taken.note(*id));
        (tally.lost(), tally.doubled())
    }

    #[test]
    fn letters_may_be_taken_in_any_order() {
        assert_eq!(faults(&[1, 2, 3], &[3, 1, 2]), (0, 0));
    }

    #[test]
    fn a_doubled_letter_does_not_hide_a_lost_one() {
        assert_eq!(faults(&[1, 2, 3], &[2, 2, 2]), (1, 1));
    }
}
