//! Which faults make up each round. Each lane deals from a shuffled deck, so every fault comes up before any comes
//! up again, and one that did not fire goes back under its deck.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Fault, Lane};

/// A fault's companions can keep it from firing, so after this many misses it gets rounds to itself.
const TRIES_IN_COMPANY: u32 = 2;
/// After this many misses, the run no longer waits for it.
const TRIES: u32 = 6;
/// How often a lane is in a round, once every fault has fired.
const LANE_SHARE: f64 = 0.6;
/// How often a lane that has done its part is in a round, while others have not.
const IDLE_LANE_SHARE: f64 = 0.25;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub tried: u32,
    pub fired: u32,
}

pub struct Schedule {
    rng: StdRng,
    decks: [Vec<Fault>; Lane::ALL.len()],
    pub tallies: BTreeMap<Fault, Tally>,
}

impl Schedule {
    /// There must be at least one fault.
    pub fn new(faults: &[Fault], rng: StdRng) -> Self {
        Self {
            rng,
            decks: Default::default(),
            tallies: faults.iter().map(|&fault| (fault, Tally::default())).collect(),
        }
    }

    /// The faults that have not fired, and still may.
    fn owed(&self) -> impl Iterator<Item = (Fault, Tally)> {
        let owed = self.tallies.iter().filter(|(_, tally)| tally.fired == 0 && tally.tried < TRIES);
        owed.map(|(&fault, &tally)| (fault, tally))
    }

    pub fn owes_a_fault(&self) -> bool {
        self.owed().next().is_some()
    }

    pub fn next_round(&mut self) -> Vec<Fault> {
        if let Some((fault, _)) = self.owed().find(|(_, tally)| tally.tried >= TRIES_IN_COMPANY) {
            return vec![fault];
        }
        // Lanes take part in proportion to what they owe, so that they all finish in the fewest rounds.
        let owed = Lane::ALL.map(|lane| self.owed().filter(|(fault, _)| fault.occupies(lane)).count() as f64);
        let most = owed.into_iter().fold(0.0, f64::max);
        let mut round: Vec<Fault> = Vec::new();
        while round.is_empty() {
            for (lane, owed) in Lane::ALL.into_iter().zip(owed) {
                let share = if most > 0.0 { (1.25 * owed / most).clamp(IDLE_LANE_SHARE, 1.0) } else { LANE_SHARE };
                if self.rng.random_bool(share) && !round.iter().any(|fault| fault.occupies(lane)) {
                    round.extend(self.deal(lane));
                }
            }
        }
        round
    }

    fn deal(&mut self, lane: Lane) -> Option<Fault> {
        let deck = &mut self.decks[lane as usize];
        if deck.is_empty() {
            deck.extend(self.tallies.keys().filter(|fault| fault.lane() == lane));
            deck.shuffle(&mut self.rng);
        }
        deck.pop()
    }

    pub fn record(&mut self, fault: Fault, fired: bool) {
        let tally = self.tallies.entry(fault).or_default();
        tally.tried += 1;
        tally.fired += u32::from(fired);
        if tally.fired == 0 && tally.tried < TRIES_IN_COMPANY {
            self.decks[fault.lane() as usize].insert(0, fault);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn rounds(seed: u64, fires: impl Fn(Fault, &[Fault]) -> bool) -> (Vec<Vec<Fault>>, Schedule) {
        let (mut rounds, mut schedule) = (Vec::new(), Schedule::new(Fault::all(), StdRng::seed_from_u64(seed)));
        while schedule.owes_a_fault() {
            let round = schedule.next_round();
            round.iter().for_each(|&fault| schedule.record(fault, fires(fault, &round)));
            rounds.push(round);
        }
        (rounds, schedule)
    }

    #[test]
    fn every_fault_comes_up_soon_and_no_lane_is_shared() {
        for seed in 0..200 {
            let (rounds, schedule) = rounds(seed, |_, _| true);
            assert!(rounds.len() <= 18, "seed {seed} takes {} rounds", rounds.len());
            assert!(schedule.tallies.values().all(|tally| tally.fired > 0));
            for (round, lane) in rounds.iter().flat_map(|round| Lane::ALL.map(|lane| (round, lane))) {
                assert!(round.iter().filter(|fault| fault.occupies(lane)).count() <= 1, "{round:?}");
            }
        }
    }

    #[test]
    fn the_seed_decides() {
        assert_eq!(rounds(1, |_, _| true).0, rounds(1, |_, _| true).0);
        assert_ne!(rounds(1, |_, _| true).0, rounds(2, |_, _| true).0);
    }

    #[test]
    fn a_fault_that_misses_is_tried_alone_and_then_given_up() {
        let (_, shy) = rounds(1, |fault, round| fault != Fault::Snapshot || round.len() == 1);
        assert_eq!(shy.tallies[&Fault::Snapshot].fired, 1);
        let (_, broken) = rounds(1, |fault, _| fault != Fault::Snapshot);
        assert_eq!(broken.tallies[&Fault::Snapshot].tried, TRIES);
    }
}
