//! Usage over time, in the same steps as the requests' windows and timeline.

use std::collections::VecDeque;

use super::usage::Usage;
use crate::base::time::Nanos;
use crate::measure::route_stats::{TIMELINE_LENGTH, TIMELINE_STEP};
use crate::measure::window::{STEPS, step_of};

#[derive(Clone, Debug)]
struct Steps {
    step: Nanos,
    count: u64,
    /// Only the steps that have anything, with their numbers, oldest first.
    kept: VecDeque<(u64, Usage)>,
}

impl Steps {
    fn add(&mut self, now: Nanos, usage: &Usage) {
        let number = now / self.step;
        while self.kept.pop_front_if(|(old, _)| *old + self.count < number).is_some() {}
        match self.kept.back_mut() {
            Some((last, sum)) if *last >= number => *sum += usage,
            _ => self.kept.push_back((number, *usage)),
        }
    }

    fn covered(&self, now: Nanos) -> impl Iterator<Item = &(u64, Usage)> {
        self.kept.iter().filter(move |(number, _)| number + self.count >= now / self.step)
    }

    fn sum(&self, now: Nanos) -> Usage {
        self.covered(now).map(|(_, usage)| usage).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Series {
    windows: Vec<Steps>,
    timeline: Steps,
}

impl Series {
    pub fn new(windows: &[Nanos]) -> Self {
        let steps = |step: Nanos, count: u64| Steps { step, count, kept: VecDeque::new() };
        Series {
            windows: windows.iter().map(|length| steps(step_of(*length), STEPS)).collect(),
            timeline: steps(TIMELINE_STEP, TIMELINE_LENGTH / TIMELINE_STEP),
        }
    }

    pub fn add(&mut self, now: Nanos, usage: &Usage) {
        if !usage.is_empty() {
            self.windows.iter_mut().chain([&mut self.timeline]).for_each(|steps| steps.add(now, usage));
        }
    }

    pub fn windows(&self, now: Nanos) -> impl Iterator<Item = Usage> {
        self.windows.iter().map(move |steps| steps.sum(now))
    }

    pub fn longest_window(&self, now: Nanos) -> Usage {
        self.windows.last().map(|steps| steps.sum(now)).unwrap_or_default()
    }

    /// Each step with its start.
    pub fn timeline(&self, now: Nanos) -> Vec<(Nanos, Usage)> {
        self.timeline.covered(now).map(|(number, usage)| (number * TIMELINE_STEP, *usage)).collect()
    }
}
