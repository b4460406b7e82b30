//! The controller behind `max_concurrency = "auto"`. It is pure: time is an argument, and it holds no request.
//!
//! [`classes`] decides whom a limit is for, [`onset`] when there is to be one, [`search`] how high, and [`calm`] when it goes
//! again. The controller hears only of the requests that are under its limit.

mod calm;
pub mod classes;
mod curve;
pub mod onset;
mod search;
mod usual;

use self::calm::Calm;
use self::classes::Newcomers;
use self::onset::{Overload, first_time};
use self::search::Search;
use super::change::{Change, Why};
use crate::base::time::{Nanos, SECOND, from_seconds, seconds};

/// A first limit under which the service gives less than this share of its replies is too low.
const TOO_FEW: f64 = 0.6;
/// That is judged once this many replies were to be expected.
const EXPECTED_REPLIES: f64 = 40.0;
/// If the first replies under the limit are no quicker than those in the backlog, nothing was full. The quickest
/// replies come first, so this is checked at every number of replies in this range.
const FIRST_REPLIES: std::ops::Range<usize> = 12..48;
/// For this long after a limit proved to be a mistake, only a much larger backlog brings a new one.
const WARY_FOR: Nanos = 60 * SECOND;
const MUCH_LARGER: f64 = 2.0;
/// A silent service is offered new requests at intervals that double, up to this many times.
const MAX_DOUBLINGS: u32 = 3;

/// A reply that the service has finished.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub admitted: Nanos,
    /// How long the service took.
    pub time: Nanos,
    pub objective: Nanos,
}

/// The pool at one moment.
#[derive(Clone, Copy, Debug)]
pub struct PoolState {
    /// The requests that count against the limit.
    pub counted: usize,
    pub objective: Nanos,
}

/// Which requests should stop counting against the limit, because they are stuck and say nothing of the load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteOff {
    None,
    /// Those that were already inside at the last write-off.
    Old,
    All,
}

#[derive(Debug, Default)]
pub struct Controller {
    limiting: Option<Box<Limiting>>,
    /// When a limit last proved to be a mistake, and the backlog that led to it.
    mistake: Option<(Nanos, f64)>,
    last_change: Option<Change>,
}

#[derive(Debug)]
struct Limiting {
    began: Nanos,
    overload: Overload,
    search: Search,
    calm: Calm,
    stage: Stage,
    /// The replies and the arrivals since `counted_from`, while the first limit is in doubt.
    answers: f64,
    arrivals: f64,
    counted_from: Nanos,
    drained_at: Nanos,
    /// How many requests were admitted after `drained_at` and have been answered, and the sum of their times.
    first_replies: usize,
    first_times: f64,
    heard_at: Nanos,
    silences: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// No request has been answered that was admitted under the limit, so the backlog is still in the way.
    Draining,
    /// The first such request has just been answered, so what is left of the backlog is stuck.
    Drained,
    /// A full pool answers as fast under the first limit as without it. That is being checked.
    Checking,
    Searching,
}

impl Controller {
    /// The limit of this moment. It varies a little around that of `last_change`, and is never 0.
    pub fn limit(&self) -> Option<usize> {
        self.limiting.as_ref().map(|limiting| limiting.search.trial_limit())
    }

    /// Whether there is a limit, and the backlog that led to it has gone.
    pub fn is_drained(&self) -> bool {
        self.limiting.as_ref().is_some_and(|limiting| limiting.stage != Stage::Draining)
    }

    pub fn last_change(&self) -> Option<Change> {
        self.last_change
    }

    pub fn note_arrival(&mut self) {
        if let Some(limiting) = &mut self.limiting {
            limiting.arrivals += 1.0;
            limiting.calm.note_arrival();
        }
    }

    pub fn note_refusal(&mut self) {
        if let Some(limiting) = &mut self.limiting {
            limiting.calm.note_refusal();
            limiting.search.note_refusal();
        }
    }

    pub fn note_answer(&mut self, answer: Answer, now: Nanos) {
        let Some(limiting) = &mut self.limiting else { return };
        limiting.heard_at = now;
        limiting.silences = 0;
        limiting.calm.note_answer();
        limiting.answers += 1.0;
        if answer.admitted < limiting.began {
            return;
        }
        if answer.admitted >= limiting.drained_at && limiting.first_replies < FIRST_REPLIES.end {
            limiting.first_replies += 1;
            limiting.first_times += seconds(answer.time);
        }
        if limiting.stage == Stage::Draining {
            limiting.drained_at = now;
            limiting.stage = Stage::Drained;
        } else {
            limiting.search.note_answer(answer.time, answer.objective, now);
        }
    }

    /// Call this at every event. Between events nothing needs to happen.
    pub fn advance(&mut self, pool: PoolState, now: Nanos) -> WriteOff {
        let Some(limiting) = &mut self.limiting else { return WriteOff::None };
        if limiting.is_no_quicker(pool.objective) {
            return self.lift(Why::NoPool, now);
        }
        if limiting.calm.has_come(now) {
            return self.lift(Why::Over, now);
        }
        if limiting.ends_silence(pool, now) {
            return WriteOff::All;
        }
        let shortfall = limiting.shortfall(now);
        match (limiting.stage, shortfall) {
            // What is left of the backlog is not waiting its turn.
            (Stage::Draining, Some(_))
                if limiting.heard_at > limiting.began && pool.counted > limiting.search.trial_limit() =>
            {
                WriteOff::All
            }
            (Stage::Draining, _) => WriteOff::None,
            (Stage::Drained, _) => {
                limiting.stage = Stage::Checking;
                limiting.count_anew(now);
                limiting.search.restart(now);
                WriteOff::Old
            }
            (_, Some(factor))
                if factor * limiting.search.limit() as f64 >= limiting.overload.inside / 2.0 =>
            {
                self.lift(Why::NoPool, now)
            }
            (_, Some(factor)) => {
                limiting.search.scale(factor, now);
                self.note_move(Why::MoreThroughput, now);
                WriteOff::None
            }
            (_, None) => match limiting.search.advance(now) {
                None => WriteOff::None,
                Some(Why::NoPool) => self.lift(Why::NoPool, now),
                Some(why) => {
                    self.note_move(why, now);
                    WriteOff::Old
                }
            },
        }
    }

    fn note_move(&mut self, why: Why, now: Nanos) {
        let limit = self.limiting.as_ref().map(|limiting| limiting.search.limit());
        if self.last_change.is_none_or(|change| change.limit != limit) {
            self.last_change = Some(Change { at: now, limit, why });
        }
    }

    pub fn begin(&mut self, overload: Overload, objective: Nanos, now: Nanos) -> WriteOff {
        if self
            .mistake
            .is_some_and(|(at, inside)| now < at + WARY_FOR && overload.inside < MUCH_LARGER * inside)
        {
            return WriteOff::None;
        }
        let time = first_time(overload.earlier_time, objective);
        let search = Search::new(overload.rate * time, time, now);
        self.last_change = Some(Change { at: now, limit: Some(search.limit()), why: Why::Overload });
        self.limiting = Some(Box::new(Limiting::new(overload, search, now)));
        WriteOff::Old
    }

    /// Makes room for more endpoints. Until their backlog has drained, nothing says whether the limit helps.
    pub fn widen(&mut self, newcomers: &Newcomers, now: Nanos) {
        let Some(limiting) = self.limiting.as_mut().filter(|_| newcomers.slots > 0.0) else { return };
        limiting.search.scale(1.0 + newcomers.slots / limiting.search.limit() as f64, now);
        if newcomers.has_backlog {
            let search = Search::new(limiting.search.limit() as f64, seconds(limiting.search.time()), now);
            **limiting = Limiting::new(limiting.overload, search, now);
        }
        self.note_move(Why::MoreEndpoints, now);
    }

    fn lift(&mut self, why: Why, now: Nanos) -> WriteOff {
        let ended = self.limiting.take().filter(|_| why == Why::NoPool);
        self.mistake = ended.map(|limiting| (now, limiting.overload.inside));
        self.last_change = Some(Change { at: now, limit: None, why });
        WriteOff::None
    }
}

impl Limiting {
    fn new(overload: Overload, search: Search, now: Nanos) -> Self {
        Limiting {
            began: now,
            overload,
            search,
            calm: Calm::new(now),
            stage: Stage::Draining,
            answers: 0.0,
            arrivals: 0.0,
            counted_from: now,
            drained_at: Nanos::MAX,
            first_replies: 0,
            first_times: 0.0,
            heard_at: now,
            silences: 0,
        }
    }

    /// Replies that are still late must be at least twice as quick, since so few can be a little quicker by chance.
    fn is_no_quicker(&self, objective: Nanos) -> bool {
        let slow = seconds(objective).max(self.overload.time / 2.0).min(self.overload.time);
        FIRST_REPLIES.contains(&self.first_replies) && self.first_times >= self.first_replies as f64 * slow
    }

    fn count_anew(&mut self, now: Nanos) {
        self.answers = 0.0;
        self.arrivals = 0.0;
        self.counted_from = now;
    }

    /// By what factor the service has lately given fewer replies than without a limit, if that is beyond chance.
    fn shortfall(&mut self, now: Nanos) -> Option<f64> {
        let elapsed = now.saturating_sub(self.counted_from);
        let expected = self.overload.rate * seconds(elapsed);
        if self.stage == Stage::Searching || expected < EXPECTED_REPLIES || elapsed < 2 * self.search.time() {
            return None;
        }
        let share = self.answers.max(1.0) / expected;
        // After a burst there are few replies because there are few requests, which says nothing of the limit.
        let has_demand = self.arrivals >= TOO_FEW * expected || self.stage == Stage::Draining;
        self.count_anew(now);
        if !has_demand {
            return None;
        }
        if share >= TOO_FEW && self.stage == Stage::Checking {
            self.stage = Stage::Searching;
        }
        (share < TOO_FEW).then_some(1.0 / share)
    }

    /// Whether every slot has been held for so long, with no reply, that new requests should try their luck.
    fn ends_silence(&mut self, pool: PoolState, now: Nanos) -> bool {
        let usual_gap = from_seconds(1.0 / self.overload.rate);
        let patience = (2 * pool.objective).max(4 * self.search.time()).max(8 * usual_gap);
        if pool.counted < self.search.trial_limit() {
            self.heard_at = now;
        }
        if now < self.heard_at + (patience << self.silences) {
            return false;
        }
        self.heard_at = now;
        self.silences = (self.silences + 1).min(MAX_DOUBLINGS);
        self.search.restart(now);
        true
    }
}
