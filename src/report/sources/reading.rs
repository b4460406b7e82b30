//! One source while it is being read, whatever its kind.

use anyhow::Result;
use indexmap::IndexSet;

use super::options::Options;
use super::{course, snapshot};
use crate::base::time::{Nanos, from_seconds, seconds};
use crate::diagnose::callers;
use crate::diagnose::dataset::{Dataset, Source};
use crate::diagnose::incidents::{Course, Instance, Names, Step};
use crate::diagnose::verdict::Objective;
use crate::formats::snapshot::Document;
use crate::measure::arrivals::{Arrivals, Belonging, EndedRequest};
use crate::measure::{Judgement, Outcome, TIMELINE_LENGTH, Tally, honest_time};

/// A source that is being read.
pub struct Reading<'a> {
    pub dataset: &'a mut Dataset,
    pub source: Source,
    pub options: &'a Options,
    /// A source of single requests fills these, in which routes go by their index in `routes`.
    pub arrivals: Arrivals,
    pub routes: IndexSet<String>,
    pub has_endpoints: bool,
    /// Any other fills this.
    pub course: Course,
}

impl<'a> Reading<'a> {
    pub fn new(dataset: &'a mut Dataset, name: &str, options: &'a Options) -> Self {
        let source = Source::named(name);
        Reading {
            dataset,
            source,
            options,
            arrivals: Arrivals::default(),
            routes: IndexSet::new(),
            has_endpoints: false,
            course: Course::default(),
        }
    }

    /// The objective of requests that have none of their own.
    pub fn objective(&self) -> Objective {
        self.options.objective.unwrap_or(Objective::USUAL)
    }

    /// Judges a request that another program has timed, and of which only these two things are known.
    pub fn judge(&self, outcome: Outcome, time: Nanos) -> Judgement {
        let honest = honest_time(outcome, time, self.options.timeout);
        let is_late = time > from_seconds(self.objective().seconds);
        let is_missed = honest.is_some() && (outcome != Outcome::Ok || is_late);
        Judgement { honest, is_missed, ..Judgement::default() }
    }

    /// Adds the source to the dataset.
    pub fn finish(mut self) {
        if self.arrivals.steps().next().is_some() {
            let routes: Vec<String> = std::mem::take(&mut self.routes).into_iter().collect();
            let endpoints = if self.has_endpoints { self.dataset.endpoints.of_logs() } else { Vec::new() };
            self.course = Course::of(&self.arrivals, &Names { routes: &routes, endpoints: &endpoints }, 0);
            callers::merge(&mut self.dataset.callers, &callers::of(&self.arrivals));
        } else if self.course.steps.is_empty() && self.source.summary.honest.count() > 0 {
            self.course.add(0, &Step::of_summary(&self.source.summary, Some(self.objective().seconds)));
            self.dataset.lacks_times = true;
        }
        let incidents =
            self.dataset.incidents_in(&self.course, self.source.estimate.as_ref(), self.options.objective);
        self.source.instance = Instance::new(&self.course, incidents, self.source.instance.process);
        self.dataset.course.merge(&self.course);
        self.dataset.sources.push(self.source);
    }

    /// A load tester's sample.
    pub fn sample(&mut self, second: Option<i64>, time: Nanos, outcome: Outcome) -> Result<()> {
        if !self.options.period.contains(second)? {
            return Ok(());
        }
        self.dataset.note_charge(seconds(self.options.timeout));
        let judgement = &self.judge(outcome, time);
        let tally = &Tally::of_time(outcome, time);
        self.dataset.record(&mut self.source, second, tally, judgement.honest);
        if let Some(second) = second {
            let request = EndedRequest {
                tally,
                judgement,
                objective: from_seconds(self.objective().seconds),
                reason: None,
                code: None,
                belonging: Belonging::default(),
            };
            // Load testers differ in whether they stamp the start or the end. It is taken for the start.
            self.arrivals.add(from_seconds(second as f64 + 0.5).saturating_add(time), &request);
        }
        Ok(())
    }

    pub fn snapshot(&mut self, document: &Document) -> Result<()> {
        if let Some(sentence) = &document.withheld {
            self.note(sentence);
            self.dataset.withheld.get_or_insert_with(|| format!("{}: {sentence}", self.source.name));
        }
        let from = document.time - document.longest_window_seconds();
        // The time before the first request does not matter.
        let first = document.timeline.first().map_or(from as i64, |first| first.start);
        let began = if document.time - from <= seconds(TIMELINE_LENGTH) { first } else { from as i64 };
        let period = &self.options.period;
        if period.contains(Some(began))? && period.contains(Some(document.time as i64))? {
            snapshot::add(self.dataset, &mut self.source, document, self.options.window)?;
        } else {
            snapshot::add_part(self.dataset, &mut self.source, document, &self.options.period)?;
        }
        self.course = course::of(document, self.options)?;
        self.source.instance.process = Some(document.started);
        Ok(())
    }

    pub fn note(&mut self, limitation: &str) {
        self.dataset.limitations.insert(format!("{}: {limitation}", self.source.name));
    }
}
