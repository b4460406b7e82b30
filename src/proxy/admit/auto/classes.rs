//! A pool's endpoints, and which of them share the bottleneck. Only those are looked at for an overload, and limited.
//!
//! Anybody can invent endpoints, so there is a bounded number of *classes*. The endpoints without one share the first.

use std::collections::VecDeque;

use super::onset::{self, KEPT_PERIODS, LEAST_BACKLOG, Overload, Period, first_time};
use super::usual::Usual;
use crate::base::time::{Nanos, SECOND, seconds};

const MAX_CLASSES: usize = 128;
pub const SHARED: ClassId = 0;
/// When room is short, an idle class is kept for this long for each request that it has had, up to so many.
const KEPT_FOR_A_REQUEST: Nanos = 5 * SECOND;
const MOST_REQUESTS: u64 = 60;
/// Each time that a class is limited again, it must be well for twice as many blocks to be let off, up to this power.
const MOST_RELAPSES: u32 = 6;
/// The present rates are taken over so many periods.
const LATEST_PERIODS: usize = 4;

pub type ClassId = usize;

#[derive(Debug, Default)]
pub struct Class {
    pub is_limited: bool,
    pub inside: usize,
    pub queued: usize,
    /// The slots taken in this generation and in the one before. Older ones have been written off.
    pub counted: [usize; 2],
    pub usual: Usual,
    pub present: Period,
    /// Its periods with requests, by their number.
    past: VecDeque<(u64, Period)>,
    requests: u64,
    seen_at: Nanos,
    relapses: u32,
    good_blocks: u32,
}

/// The classes that have just come under a limit.
pub struct Newcomers {
    pub has_backlog: bool,
    /// How many they need for what the service answers of them.
    pub slots: f64,
}

#[derive(Debug)]
pub struct Classes {
    all: Vec<Class>,
    /// The endpoint of each class. Those that are free have none, and neither has the shared one.
    endpoints: Vec<Option<u64>>,
    free: Vec<ClassId>,
    /// The lengths of the latest periods, and the number of the present one.
    lengths: VecDeque<f64>,
    period: u64,
    period_began: Option<Nanos>,
}

impl Default for Classes {
    fn default() -> Self {
        Classes {
            all: vec![Class { usual: Usual::unknown(), ..Class::default() }],
            endpoints: vec![None],
            free: Vec::new(),
            lengths: VecDeque::new(),
            period: 0,
            period_began: None,
        }
    }
}

impl std::ops::Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        &self.all[id]
    }
}

impl std::ops::IndexMut<ClassId> for Classes {
    fn index_mut(&mut self, id: ClassId) -> &mut Class {
        &mut self.all[id]
    }
}

impl Class {
    fn limit(&mut self) {
        self.is_limited = true;
        self.good_blocks = 0;
        self.usual.begin_limit();
    }

    fn latest(&self, present: u64) -> Period {
        let latest =
            self.past.iter().rev().take_while(|(number, _)| number + LATEST_PERIODS as u64 >= present);
        latest.fold(Period::default(), |sum, (_, period)| sum.then(period))
    }

    fn asked(&self) -> usize {
        self.counted[0] + self.counted[1] + self.queued
    }

    fn is_stale(&self, now: Nanos) -> bool {
        self.inside + self.queued == 0
            && now > self.seen_at + KEPT_FOR_A_REQUEST * self.requests.min(MOST_REQUESTS)
    }
}

impl Classes {
    pub fn find(&mut self, endpoint: u64) -> ClassId {
        self.known(endpoint).unwrap_or_else(|| self.add(endpoint))
    }

    pub fn is_limited(&self, endpoint: u64) -> bool {
        self.all[self.known(endpoint).unwrap_or(SHARED)].is_limited
    }

    fn known(&self, endpoint: u64) -> Option<ClassId> {
        self.endpoints.iter().position(|each| *each == Some(endpoint))
    }

    #[cold]
    fn add(&mut self, endpoint: u64) -> ClassId {
        if self.all.len() < MAX_CLASSES {
            self.free.push(self.all.len());
            self.all.push(Class::default());
            self.endpoints.push(None);
        }
        // A request that had lent its slot may have come back to a class that was freed meanwhile.
        let is_empty = |id: &mut ClassId| self.all[*id].inside + self.all[*id].queued == 0;
        let Some(id) = self.free.pop_if(is_empty) else { return SHARED };
        self.endpoints[id] = Some(endpoint);
        self.all[id] = Class { seen_at: self.period_began.unwrap_or(0), requests: 1, ..Class::default() };
        // A flood of new endpoints must not get past the limit by taking turns in the free classes.
        if self.all[SHARED].is_limited {
            self.all[id].usual = Usual::unknown();
            self.all[id].is_limited = true;
        }
        id
    }

    pub fn limited(&self) -> impl Iterator<Item = &Class> {
        self.all.iter().filter(|class| class.is_limited)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Class> {
        self.all.iter_mut()
    }

    /// Begins afresh, with every class under the limit or none.
    pub fn reset(&mut self, is_limited: bool) {
        self.lengths.clear();
        for class in &mut self.all {
            class.is_limited = is_limited;
            class.relapses = 0;
            class.past.clear();
        }
    }

    /// Ends the present period if it is due, and says whether it was.
    pub fn end_period(&mut self, objective: Nanos, now: Nanos) -> bool {
        let elapsed = now.saturating_sub(*self.period_began.get_or_insert(now));
        let is_due = elapsed >= onset::period_length(objective);
        if is_due {
            self.add_period(seconds(elapsed), objective, now);
        }
        is_due
    }

    #[inline(never)]
    fn add_period(&mut self, length: f64, objective: Nanos, now: Nanos) {
        self.period_began = Some(now);
        if self.lengths.len() == KEPT_PERIODS {
            self.lengths.pop_front();
        }
        self.lengths.push_back(length);
        self.period += 1;
        let first = self.period - self.lengths.len() as u64;
        let is_full = self.all.len() == MAX_CLASSES;
        let is_delayed = |class: &Class| class.is_limited && class.usual.is_delayed(objective);
        let delayed = self.all.iter().filter(|class| is_delayed(class)).count();
        for (id, class) in self.all.iter_mut().enumerate() {
            let period = Period { length, inside: class.inside as f64, ..std::mem::take(&mut class.present) };
            while class.past.pop_front_if(|(number, _)| *number < first).is_some() {}
            if period.arrivals + period.answers + period.inside > 0.0 {
                class.past.push_back((self.period - 1, period));
                class.requests += period.arrivals as u64;
                class.seen_at = now;
            }
            let do_others_wait = delayed > usize::from(is_delayed(class));
            match class.usual.end_period(&period, objective, now) {
                Some(block) if !class.is_limited => class.usual.learn(&block, objective),
                // It answers as it always does while others wait, so it does not use what is full.
                Some(block) if do_others_wait && class.usual.is_as_usual(&block, objective) => {
                    class.good_blocks += 1;
                    class.is_limited = class.good_blocks < 1 << class.relapses.min(MOST_RELAPSES);
                    class.relapses += u32::from(!class.is_limited);
                }
                Some(_) => class.good_blocks = 0,
                None => {}
            }
            if is_full && class.is_stale(now) && self.endpoints[id].take().is_some() {
                *class = Class::default();
                self.free.push(id);
            }
        }
    }

    /// Judges the classes that suffer together, as if they were the pool's only requests.
    pub fn find_overload(&self, objective: Nanos, now: Nanos) -> Option<Overload> {
        let suffers = |class: &&Class| class.usual.suffers(class.inside, objective, now);
        let suffering: Vec<&Class> = self.all.iter().filter(suffers).collect();
        suffering.first()?;
        let first = self.period - self.lengths.len() as u64;
        let mut periods: Vec<Period> = self.lengths.iter().map(|length| Period::of_length(*length)).collect();
        for (number, period) in suffering.iter().flat_map(|class| &class.past) {
            periods[(number - first) as usize].add_beside(period);
        }
        let overload = onset::find(&periods, objective)?;
        // Slow endpoints may have a larger share of the requests than they had before.
        let (mut requests, mut time) = (0.0, 0.0);
        for class in suffering {
            let arrivals = class.usual.time().map_or(0.0, |_| class.latest(self.period).arrivals);
            requests += arrivals;
            time += arrivals * class.usual.time().unwrap_or(0.0);
        }
        Some(Overload { earlier_time: overload.earlier_time.max(time / requests.max(1.0)), ..overload })
    }

    /// Puts the classes that suffer under the limit. While a backlog drains, one late request shows that a class stands in
    /// it. Later they must have built another, since any endpoint has a few late requests now and then.
    pub fn limit_sufferers(&mut self, is_drained: bool, objective: Nanos, now: Nanos) -> Newcomers {
        let is_flooded = self.all[SHARED].usual.suffers(self.all[SHARED].inside, objective, now);
        let suffers = |class: &Class| {
            let is_of_flood = is_flooded && class.usual.is_unanswered();
            let is_waiting = class.inside > 0 && class.usual.has_left_one_waiting(objective, now);
            let waits = !is_drained && (is_of_flood || is_waiting);
            !class.is_limited && (waits || class.usual.suffers(class.inside, objective, now))
        };
        let inside: usize = self.all.iter().filter(|class| suffers(class)).map(|class| class.inside).sum();
        let mut newcomers = Newcomers { has_backlog: inside as f64 >= LEAST_BACKLOG, slots: 0.0 };
        let length: f64 = self.lengths.iter().rev().take(LATEST_PERIODS).sum();
        for class in
            self.all.iter_mut().filter(|class| suffers(class) && (newcomers.has_backlog || !is_drained))
        {
            class.limit();
            let rate = class.latest(self.period).answers / length;
            newcomers.slots += rate * first_time(class.usual.time().unwrap_or(0.0), objective);
        }
        newcomers
    }

    /// If this class is slow by nature and quick ones are under the limit too, gives how many slots the slow ones have asked for.
    pub fn slow_beside_quick(&self, id: ClassId, objective: Nanos) -> Option<usize> {
        let is_slow = |class: &&Class| class.usual.objective(objective) > objective;
        let is_mixed = is_slow(&&self.all[id]) && self.limited().any(|class| !is_slow(&class));
        is_mixed.then(|| self.limited().filter(is_slow).map(|class| class.inside + class.queued).sum())
    }

    /// This class's share of the work that the limited ones have asked for. `otherwise` stands in for an unknown time.
    pub fn share_of(&self, id: ClassId, otherwise: f64) -> f64 {
        let work = |class: &Class, more: usize| {
            (class.asked() + more) as f64 * class.usual.time().unwrap_or(otherwise)
        };
        let own = work(&self.all[id], 1);
        let others = self.limited().map(|class| work(class, 0)).sum::<f64>() - work(&self.all[id], 0);
        own / (own + others).max(f64::MIN_POSITIVE)
    }
}
