//! Remembers what has been said of incidents, so that each is told when it begins, when its cause changes, and when it ends.

use super::course::Baseline;
use super::incident::Incident;
use super::kind::Kind;
use super::stretches::SHORTEST_CALM;

/// An incident is told once it is this many seconds old, since its first moments seldom show its cause.
const SETTLING_SECONDS: i64 = 4;
/// Another cause is told once it has been found so many times in a row.
const LOOKS_AT_A_CHANGE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum News {
    Began,
    Changed,
    Ended,
}

#[derive(Debug)]
struct Told {
    /// As it was last seen.
    incident: Incident,
    /// The kind and the dependency that were told.
    cause: (Kind, Option<String>),
    looks_at_another: u8,
}

#[derive(Debug, Default)]
pub struct Announcer {
    open: Vec<Told>,
    /// All that had ended by this second has been told.
    told_until: i64,
    baseline: Option<Baseline>,
}

fn is_same(a: &Incident, b: &Incident) -> bool {
    a.began.max(b.began) < a.span().end.min(b.span().end)
        && (a.is_from_start == b.is_from_start || a.kind == b.kind)
}

impl Announcer {
    /// `found` has all incidents of the last minutes.
    pub fn update(&mut self, mut found: Vec<Incident>, now: i64) -> Vec<(News, Incident)> {
        let mut news = Vec::new();
        for mut told in std::mem::take(&mut self.open) {
            let same = found.iter().enumerate().filter(|(_, each)| is_same(each, &told.incident));
            let nearest =
                same.min_by_key(|(_, each)| (each.began - told.incident.began).abs()).map(|(index, _)| index);
            let is_gone = nearest.is_none();
            match nearest {
                Some(index) => told.incident = Incident { began: told.incident.began, ..found.remove(index) },
                None => told.incident.ended = told.incident.ended.or(Some(told.incident.lately.1)),
            }
            let cause = (told.incident.kind, told.incident.cause.dependency.clone());
            told.looks_at_another = if cause == told.cause { 0 } else { told.looks_at_another + 1 };
            if let Some(ended) = told.incident.ended.filter(|ended| is_gone || now >= ended + SHORTEST_CALM) {
                self.told_until = self.told_until.max(ended);
                news.push((News::Ended, told.incident));
                continue;
            }
            if told.looks_at_another >= LOOKS_AT_A_CHANGE {
                news.push((News::Changed, told.incident.clone()));
                told = Told { cause, looks_at_another: 0, ..told };
            }
            self.open.push(told);
        }
        let is_new = |each: &Incident| {
            now >= each.began + SETTLING_SECONDS && each.ended.is_none_or(|_| each.began >= self.told_until)
        };
        for incident in found.into_iter().filter(is_new) {
            news.push((News::Began, incident.clone()));
            let cause = (incident.kind, incident.cause.dependency.clone());
            self.open.push(Told { incident, cause, looks_at_another: 0 });
        }
        self.keep_baseline();
        news
    }

    /// The calm time is taken once, so that it neither slides away nor learns from the incident.
    fn keep_baseline(&mut self) {
        let first = self
            .open
            .iter()
            .map(|told| &told.incident)
            .filter(|each| each.calm.is_some())
            .min_by_key(|each| each.began);
        let earlier = self.baseline.as_ref().map(|kept| kept.calm.clone());
        self.baseline =
            first.and_then(|each| Some(Baseline { began: each.began, calm: earlier.or(each.calm.clone())? }));
    }

    pub fn is_quiet(&self) -> bool {
        self.open.is_empty()
    }

    pub fn open_kinds(&self) -> Vec<Kind> {
        self.open.iter().filter(|told| told.incident.ended.is_none()).map(|told| told.cause.0).collect()
    }

    pub fn baseline(&self) -> Option<Baseline> {
        self.baseline.clone()
    }
}
