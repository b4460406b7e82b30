//! Tells a caller who was impatient from one whom the service was never going to answer.
//!
//! One leaver says nothing. But where many leave after waiting longer than the route's answers take, or while it
//! answers nobody, their deadline is all that ends a hang.

use std::collections::VecDeque;

use crate::base::time::{MILLISECOND, Nanos, SECOND};

const REMEMBERED: usize = 512;
/// No caller sets a deadline this short, so one who leaves sooner has changed its mind.
const SHORTEST_DEADLINE: Nanos = 10 * MILLISECOND;
const FEWEST_LEAVERS: usize = 6;
/// Among those who waited this long, there must be so many leavers for each caller who got an answer.
const LEAVERS_PER_ANSWER: usize = 4;
/// A run of leavers with no answer between them is an outage if it lasts this long, and is this improbable.
const SHORTEST_RUN: Nanos = SECOND;
const CHANCE_OF_RUN: f64 = 1e-6;

#[derive(Clone, Copy)]
struct Ending {
    micros: u32,
    has_left: bool,
}

/// How one route's latest requests ended.
#[derive(Default)]
pub struct RecentEndings {
    endings: VecDeque<Ending>,
    /// When the first caller left since the last answer.
    run_began: Option<Nanos>,
}

impl RecentEndings {
    pub fn note_answer(&mut self, waited: Nanos) {
        self.run_began = None;
        self.push(waited, false);
    }

    /// Notes a caller who left after waiting this long, and says whether it looks unserved.
    #[cold]
    pub fn note_leaver(&mut self, waited: Nanos, now: Nanos) -> bool {
        if waited < SHORTEST_DEADLINE {
            return false;
        }
        self.push(waited, true);
        let run_began = *self.run_began.get_or_insert(now);
        let peers = self.leavers_after_about(micros(waited));
        let answers =
            self.endings.iter().filter(|each| !each.has_left && each.micros > micros(waited)).count();
        let outwaits_answers = peers >= LEAVERS_PER_ANSWER * answers;
        let is_in_outage = now.saturating_sub(run_began) >= SHORTEST_RUN && self.is_run_improbable();
        peers >= FEWEST_LEAVERS && (outwaits_answers || is_in_outage)
    }

    fn push(&mut self, waited: Nanos, has_left: bool) {
        if self.endings.len() == REMEMBERED {
            self.endings.pop_front();
        }
        self.endings.push_back(Ending { micros: micros(waited), has_left });
    }

    /// Callers with one deadline leave at slightly different times. Those with a far longer one are no evidence
    /// that this caller had a deadline at all.
    fn leavers_after_about(&self, waited: u32) -> usize {
        let about = waited / 3 * 2..=(waited / 2).saturating_mul(3);
        self.endings.iter().filter(|each| each.has_left && about.contains(&each.micros)).count()
    }

    fn is_run_improbable(&self) -> bool {
        let run = self.endings.iter().rev().take_while(|each| each.has_left).count();
        let earlier = self.endings.len() - run;
        let earlier_leavers = self.endings.iter().take(earlier).filter(|each| each.has_left).count();
        // This is Laplace's rule of succession, which never gives a share of 0.
        let usual_share = (earlier_leavers + 1) as f64 / (earlier + 2) as f64;
        run >= FEWEST_LEAVERS && usual_share.powi(run as i32) < CHANCE_OF_RUN
    }
}

fn micros(time: Nanos) -> u32 {
    u32::try_from(time / 1000).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Plays 100 requests a second. `request` gives the milliseconds that the service needs, and those that the
    /// caller waits. The result is how many left, and how many of those looked unserved.
    fn play(count: u64, mut request: impl FnMut(u64, &mut Rng) -> (u64, u64)) -> (u64, u64) {
        let mut random = Rng::with_seed(12);
        let mut recent = RecentEndings::default();
        let mut left = 0;
        let mut unserved = 0;
        for index in 0..count {
            let (work, patience) = request(index, &mut random);
            if work <= patience {
                recent.note_answer(work * MILLISECOND);
            } else {
                left += 1;
                unserved += u64::from(recent.note_leaver(patience * MILLISECOND, index * 10 * MILLISECOND));
            }
        }
        (left, unserved)
    }

    #[test]
    fn a_search_box_that_cancels_a_third_of_its_calls_is_impatient() {
        let (left, unserved) = play(30_000, |_, random| {
            (random.u64(20..200), if random.u8(..2) == 0 { random.u64(10..150) } else { u64::MAX })
        });
        assert!(left > 9000 && unserved < 30, "{unserved} of {left}");
    }

    #[test]
    fn a_third_that_hangs_until_its_deadline_is_unserved() {
        let (left, unserved) = play(3000, |index, random| {
            (if index % 3 == 0 { 9000 } else { random.u64(20..200) }, random.u64(248..255))
        });
        assert!(left == 1000 && unserved >= 990, "{unserved} of {left}");
    }

    #[test]
    fn callers_who_leave_while_nobody_is_answered_are_unserved_however_soon() {
        let (left, unserved) =
            play(2000, |index, _| if index < 1000 { (300, u64::MAX) } else { (9000, 100) });
        assert!(left == 1000 && unserved >= 895, "{unserved} of {left}");
    }

    #[test]
    fn a_caller_who_leaves_at_once_is_not_one_of_those_with_a_deadline() {
        let patience = |index| if index % 100 == 99 { 50 } else { 400 };
        assert_eq!(play(300, |index, _| (9000, patience(index))), (300, 292));
    }

    #[test]
    fn a_few_leavers_say_nothing() {
        assert_eq!(play(2000, |index, _| (if index % 400 == 0 { 9000 } else { 5 }, 250)), (5, 0));
    }
}
