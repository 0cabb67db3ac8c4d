//! Finds the highest level of load that holds, in few steps.

use anyhow::Result;

/// A search ends when a level that holds and one that fails are this close.
const RESOLUTION: f64 = 1.06;
const LONGEST_STRIDE: f64 = 2.0;

/// The highest level from 1 to `highest` that `holds`, or 0 if none does.
///
/// Strides begin short if `start` is thought to be near the answer, and lengthen while they keep
/// going one way.
pub(crate) fn search(
    start: u32,
    is_near: bool,
    highest: u32,
    mut holds: impl FnMut(u32) -> Result<bool>,
) -> Result<u32> {
    let mut stride = if is_near { RESOLUTION } else { LONGEST_STRIDE };
    let mut held = 0;
    let mut failed = None;
    let mut level = start.clamp(1, highest);
    loop {
        if holds(level)? {
            held = level;
        } else {
            failed = Some(level);
        }
        let ceiling = failed.map_or(highest, |failed| failed - 1);
        if held == ceiling || failed.is_some() && f64::from(ceiling) <= f64::from(held) * RESOLUTION
        {
            return Ok(held);
        }
        let next = match failed.map(f64::from) {
            None => f64::from(held) * stride,
            Some(failed) if held == 0 => (failed / stride).ceil(),
            Some(failed) => (f64::from(held) * failed).sqrt().round(),
        };
        level = (next as u32).clamp(held + 1, ceiling);
        stride = (stride * stride).min(LONGEST_STRIDE);
    }
}

/// Returns the median item by `key`, or the lower of the two in the middle.
pub(crate) fn median<T>(mut items: Vec<T>, key: impl Fn(&T) -> f64) -> T {
    items.sort_by(|a, b| key(a).total_cmp(&key(b)));
    items.swap_remove((items.len() - 1) / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(start: u32, is_near: bool, capacity: u32) -> (u32, u32) {
        let mut steps = 0;
        let holds = |level| {
            steps += 1;
            Ok(level <= capacity)
        };
        (search(start, is_near, 5000, holds).unwrap(), steps)
    }

    #[test]
    fn it_finds_every_capacity_from_anywhere() {
        for capacity in 0..=5000 {
            for (start, is_near) in [(1, false), (400, false), (400, true), (9000, true)] {
                let (found, steps) = run(start, is_near, capacity);
                assert!(found <= capacity && f64::from(capacity) <= f64::from(found) * RESOLUTION);
                assert!(steps <= 20, "{steps} steps from {start} to {capacity}");
            }
        }
    }

    #[test]
    fn a_good_guess_is_confirmed_in_two_steps() {
        assert_eq!(run(1000, true, 1020), (1000, 2));
    }
}
