//! A pool's endpoints, and which of them share the bottleneck. Only those are looked at for an overload, and limited.
//!
//! Anybody can invent endpoints, so there is a bounded number of *classes*. The endpoints without one share the first.

use std::collections::VecDeque;

use super::onset::{self, KEPT_PERIODS, Overload, Period};
use super::usual::Usual;
use crate::base::time::{Nanos, SECOND, seconds};

const MAX_CLASSES: usize = 128;
pub const SHARED: ClassId = 0;
/// When room is short, an idle class is kept for this long for each request that it has had, up to so many.
const KEPT_FOR_A_REQUEST: Nanos = 5 * SECOND;
const MOST_REQUESTS: u64 = 60;
/// Each time that a class is limited again, it must be well for twice as many blocks to be let off, up to this power.
const MOST_RELAPSES: u32 = 6;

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
    fn limit(&mut self, now: Nanos) {
        self.is_limited = true;
        self.good_blocks = 0;
        self.usual.begin_limit(now);
    }

    fn is_stale(&self, now: Nanos) -> bool {
        self.inside + self.queued == 0
            && now > self.seen_at + KEPT_FOR_A_REQUEST * self.requests.min(MOST_REQUESTS)
    }
}

impl Classes {
    pub fn find(&mut self, endpoint: u64) -> ClassId {
        self.endpoints.iter().position(|each| *each == Some(endpoint)).unwrap_or_else(|| self.add(endpoint))
    }

    #[cold]
    fn add(&mut self, endpoint: u64) -> ClassId {
        if self.all.len() < MAX_CLASSES {
            self.free.push(self.all.len());
            self.all.push(Class::default());
            self.endpoints.push(None);
        }
        let Some(id) = self.free.pop() else { return SHARED };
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
        let mut suffering =
            self.all.iter().filter(|class| class.usual.suffers(class.inside, objective, now)).peekable();
        suffering.peek()?;
        let first = self.period - self.lengths.len() as u64;
        let mut periods: Vec<Period> = self.lengths.iter().map(|length| Period::of_length(*length)).collect();
        for (number, period) in suffering.flat_map(|class| &class.past) {
            periods[(number - first) as usize].add_beside(period);
        }
        onset::find(&periods, objective)
    }

    /// Puts the classes that suffer under the limit, and gives how many requests the service has of them.
    pub fn limit_sufferers(&mut self, objective: Nanos, now: Nanos) -> usize {
        let mut inside = 0;
        for class in self
            .all
            .iter_mut()
            .filter(|class| !class.is_limited && class.usual.suffers(class.inside, objective, now))
        {
            class.limit(now);
            inside += class.inside;
        }
        inside
    }

    /// This class's share of the work that the limited ones have asked for. `otherwise` stands in for an unknown time.
    pub fn share_of(&self, id: ClassId, otherwise: f64) -> f64 {
        let work = |class: &Class, more: usize| {
            let requests = class.counted[0] + class.counted[1] + class.queued + more;
            requests as f64 * class.usual.time().unwrap_or(otherwise)
        };
        let own = work(&self.all[id], 1);
        let others = self.limited().map(|class| work(class, 0)).sum::<f64>() - work(&self.all[id], 0);
        own / (own + others).max(f64::MIN_POSITIVE)
    }
}
