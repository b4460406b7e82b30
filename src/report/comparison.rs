//! Two runs side by side, and whether the difference is more than chance.
//!
//! A percentile has changed if its confidence intervals in the two runs lie apart by more than the tolerance. The
//! intervals come from the ranks alone, so they assume no distribution.

use serde::Serialize;

use super::render::page::{Block, Cell, Listing, Row, Tone};
use super::statistics::at_rank;
use crate::base::text::{percent, readable};
use crate::diagnose::dataset::Dataset;
use crate::diagnose::endpoints::{EndpointFacts, side_by_side};
use crate::diagnose::verdict::Charge;
use crate::measure::{Distribution, Outcome, Percentile, Percentiles, Summary, Tally};

const COMPARED: [Percentile; 3] = [Percentile::P50, Percentile::P90, Percentile::P99];
/// The chance of calling any part worse when nothing has changed.
const FALSE_ALARMS: f64 = 0.01;
/// Two runs on one machine differ by this many seconds for no reason.
const NOISE: f64 = 0.0002;
/// A part is busy if it had more than one in this many of the baseline's requests.
const BUSY_ONE_IN: u64 = 10;
const NAMED_IN_VERDICT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Worse,
    Better,
    Same,
    TooFew,
    New,
    Gone,
}

#[derive(Serialize)]
struct Part {
    kind: &'static str,
    name: String,
    result: Change,
    /// What has changed that way, such as `p99 from 35 ms to 70 ms`.
    changes: Vec<String>,
    baseline_count: u64,
    count: u64,
    baseline: Percentiles,
    honest: Percentiles,
}

#[derive(Serialize)]
pub struct Comparison {
    tolerance: f64,
    /// The names of the baseline's sources.
    baseline: Vec<String>,
    pub worse: bool,
    #[serde(skip)]
    charge: Charge,
    parts: Vec<Part>,
}

/// A part's kind and its name.
type PartName = (&'static str, String);

fn summaries(dataset: &Dataset, endpoints: Vec<EndpointFacts>) -> Vec<(PartName, Summary)> {
    let mut all = vec![(("all", "all".to_owned()), dataset.total())];
    for (name, route) in dataset.routes.iter().filter(|_| dataset.routes.len() > 1) {
        all.push((("route", name.clone()), route.summary.clone()));
    }
    for each in endpoints {
        all.push((("endpoint", each.name), each.summary.to_summary()));
    }
    all
}

impl Comparison {
    /// `tolerance` is the share by which a figure may pass the baseline's.
    pub fn of(baseline: &Dataset, current: &Dataset, tolerance: f64) -> Self {
        let mut pairs = indexmap::IndexMap::<PartName, [Summary; 2]>::new();
        let [before, now] = side_by_side([&baseline.endpoints, &current.endpoints]);
        for (index, dataset, endpoints) in [(1, current, now), (0, baseline, before)] {
            for (key, summary) in summaries(dataset, endpoints) {
                pairs.entry(key).or_default()[index] = summary;
            }
        }
        pairs.retain(|_, sides| sides.iter().any(|side| side.honest.count() > 0));
        // Each figure that is compared is one more chance of a false alarm, so z grows with their number.
        // It is solved from the bound exp(-z²/2) / 2 on the tail of a normal distribution.
        let tries = pairs.len().max(1) * (COMPARED.len() + 1);
        let charge = Charge(current.charge(&current.total()).0.or(baseline.charge(&baseline.total()).0));
        let test = Test { charge, z: (2.0 * (tries as f64 / (2.0 * FALSE_ALARMS)).ln()).sqrt(), tolerance };
        let mut parts: Vec<Part> =
            pairs.into_iter().map(|(key, [before, now])| test.part(key, &before, &now)).collect();
        parts.sort_by_key(|part| (part.kind != "all", part.result));
        let baseline = baseline.sources.iter().map(|source| source.name.clone()).collect();
        Comparison {
            tolerance,
            baseline,
            charge,
            worse: parts.iter().any(|part| part.result == Change::Worse),
            parts,
        }
    }

    /// A release that answers 404 to an endpoint would otherwise just look quick.
    fn busy_part_that_is_gone(&self) -> Option<&Part> {
        let least = self.parts.first()?.baseline_count / BUSY_ONE_IN;
        self.parts.iter().find(|part| part.result == Change::Gone && part.baseline_count > least)
    }

    pub fn sentence(&self) -> String {
        let worse: Vec<&Part> = self.parts.iter().filter(|part| part.result == Change::Worse).collect();
        if let Some(gone) = self.busy_part_that_is_gone().filter(|_| worse.is_empty()) {
            return format!(
                "Nothing is surely worse, but the runs are not alike: {} has no requests any more.",
                gone.name
            );
        }
        if worse.is_empty() {
            return match self.parts.first().map(|all| all.result) {
                Some(Change::Better) => "It is better than the baseline.".to_owned(),
                Some(Change::Same) => format!(
                    "Nothing is surely worse than the baseline by more than {}.",
                    percent(self.tolerance)
                ),
                _ => "There are too few requests to compare with the baseline.".to_owned(),
            };
        }
        let mut named: Vec<String> = worse
            .iter()
            .take(NAMED_IN_VERDICT)
            .map(|part| format!("{} ({})", readable(&part.name), part.changes.join(", ")))
            .collect();
        if worse.len() > named.len() {
            named.push(format!("and {} more", worse.len() - named.len()));
        }
        format!("Worse than the baseline: {}.", named.join("; "))
    }

    pub fn verdict(&self) -> Block {
        let is_known = self.parts.first().is_some_and(|all| all.result <= Change::Same)
            && self.busy_part_that_is_gone().is_none();
        let tone = if self.worse {
            Tone::Bad
        } else if is_known {
            Tone::Good
        } else {
            Tone::Neutral
        };
        Block::Verdict(tone, format!("{} The baseline is {}.", self.sentence(), self.baseline.join(", ")))
    }

    pub fn table(&self) -> Block {
        let row = |part: &Part| {
            let times = |percentile: Percentile| {
                let times = [part.baseline, part.honest].map(|side| side.get(percentile));
                times.map(|seconds| {
                    Cell::number(
                        seconds.map_or("-".to_owned(), |seconds| self.charge.show(seconds)),
                        seconds.unwrap_or(0.0),
                    )
                })
            };
            let name =
                if part.kind == "route" { format!("route {}", part.name) } else { readable(&part.name) };
            let result = match part.result {
                Change::Worse => "worse",
                Change::Better => "better",
                Change::Same => "no sure change",
                Change::TooFew => "too few",
                Change::New => "new",
                Change::Gone => "gone",
            };
            let mut cells = vec![Cell::text(&name), Cell::count(part.count)];
            cells.extend(times(Percentile::P50));
            cells.extend(times(Percentile::P99));
            cells.push(Cell::text(result));
            Row { link: None, cells }
        };
        Block::Listing(Listing {
            header: &["part", "requests", "p50 before", "p50", "p99 before", "p99", "result"],
            minor: &["requests", "p50 before", "p50"],
            rows: self.parts.iter().map(row).collect(),
            whole: self.parts.len(),
        })
    }
}

struct Test {
    charge: Charge,
    /// How many standard errors a difference must have.
    z: f64,
    tolerance: f64,
}

impl Test {
    fn part(&self, (kind, name): PartName, before: &Summary, now: &Summary) -> Part {
        let baseline = Percentiles::of(&before.honest);
        let honest = Percentiles::of(&now.honest);
        let mut found: Vec<(Change, String)> = Vec::new();
        for percentile in COMPARED {
            let [from, to] =
                [baseline, honest].map(|side| self.charge.show(side.get(percentile).unwrap_or(0.0)));
            let words = format!("p{} from {from} to {to}", percentile.label());
            found.push((self.times(&before.honest, &now.honest, percentile), words));
        }
        found.extend(self.failures(&before.tally, &now.tally));
        let result = match (before.honest.count(), now.honest.count()) {
            (0, _) => Change::New,
            (_, 0) => Change::Gone,
            _ => found.iter().map(|(change, _)| *change).min().unwrap_or(Change::TooFew),
        };
        let changes = found.into_iter().filter(|(change, _)| *change == result && result < Change::Same);
        Part {
            kind,
            name,
            result,
            changes: changes.map(|(_, words)| words).collect(),
            baseline_count: before.honest.count(),
            count: now.honest.count(),
            baseline,
            honest,
        }
    }

    fn times(&self, before: &Distribution, now: &Distribution, percentile: Percentile) -> Change {
        let [before, now] = [before, now].map(|times| self.interval(times, percentile));
        let is_above = |[low, _]: [f64; 2], [_, high]: [f64; 2]| low > high * (1.0 + self.tolerance) + NOISE;
        if is_above(now, before) {
            Change::Worse
        } else if is_above(before, now) {
            Change::Better
        } else if before[1].is_finite() && now[1].is_finite() {
            Change::Same
        } else {
            Change::TooFew
        }
    }

    /// The interval reaches z/√2 standard errors to each side, because two such intervals just touch when the
    /// difference between the runs is z standard errors.
    fn interval(&self, times: &Distribution, percentile: Percentile) -> [f64; 2] {
        let rank = times.count() as f64 * percentile.share();
        let spread = self.z * (rank * (1.0 - percentile.share()) / 2.0).sqrt();
        let low = at_rank(times, (rank - spread).floor() as u64);
        let high = at_rank(times, ((rank + spread).ceil() + 1.0) as u64);
        [low.unwrap_or(0.0), high.unwrap_or(f64::INFINITY)]
    }

    /// Failures below 1% move no percentile, so their share is compared too.
    fn failures(&self, before: &Tally, now: &Tally) -> Option<(Change, String)> {
        let failed = |tally: &Tally| {
            tally.count_any(&[Outcome::Error, Outcome::Timeout, Outcome::Shed, Outcome::Rejected]) as f64
        };
        let [all_before, all_now] = [before, now].map(|tally| tally.requests() as f64);
        let [from, to] = [failed(before) / all_before, failed(now) / all_now];
        let pooled = (failed(before) + failed(now)) / (all_before + all_now);
        let margin = self.z * (pooled * (1.0 - pooled) * (1.0 / all_before + 1.0 / all_now)).sqrt();
        // With few failures the normal curve misleads, so the higher share is counted with one failure fewer.
        let is_above =
            |high: f64, low: f64, all: f64| high - 1.0 / all > low * (1.0 + self.tolerance) + margin;
        let change = if is_above(to, from, all_now) {
            Change::Worse
        } else if is_above(from, to, all_before) {
            Change::Better
        } else {
            return None;
        };
        Some((change, format!("failures from {} to {}", percent(from), percent(to))))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::diagnose::dataset::Source;

    /// `time` turns a long-tailed time in milliseconds into a request's, or into `None` for a failure.
    fn run(seed: u64, requests: usize, time: impl Fn(f64, &mut Rng) -> Option<f64>) -> Dataset {
        let mut random = Rng::with_seed(seed);
        let mut source = Source::default();
        for _ in 0..requests {
            let millis = time(20.0 / (1.0 - random.f64()).sqrt(), &mut random);
            let nanos = (millis.unwrap_or(60e3) * 1e6) as u64;
            source
                .summary
                .record(&Tally::of_time(millis.map_or(Outcome::Error, |_| Outcome::Ok), nanos), Some(nanos));
        }
        let mut dataset = Dataset::default();
        dataset.sources.push(source);
        dataset
    }

    fn result(requests: usize, tolerance: f64, time: impl Fn(f64, &mut Rng) -> Option<f64>) -> Change {
        Comparison::of(&run(1, requests, |time, _| Some(time)), &run(2, requests, time), tolerance).parts[0]
            .result
    }

    #[test]
    fn chance_alone_is_hardly_ever_worse_even_without_a_tolerance() {
        for requests in [5, 40, 2000] {
            let same = |seed| run(seed, requests, |time, random| (random.f64() > 0.003).then_some(time));
            let alarms =
                (0..200).filter(|seed| Comparison::of(&same(*seed), &same(seed + 999), 0.0).worse).count();
            assert!(alarms <= 2, "{alarms} of 200, with {requests} requests");
        }
    }

    #[test]
    fn a_slower_middle_a_slower_tail_and_new_failures_are_worse() {
        assert_eq!(result(300, 0.1, |time, _| Some(1.5 * time)), Change::Worse);
        assert_eq!(
            result(5000, 0.1, |time, random| Some(if random.f64() < 0.03 { 900.0 } else { time })),
            Change::Worse
        );
        assert_eq!(result(9000, 0.1, |time, random| (random.f64() > 0.004).then_some(time)), Change::Worse);
        assert_eq!(result(300, 0.1, |time, _| Some(time / 2.0)), Change::Better);
        assert_eq!(result(9000, 0.6, |time, _| Some(1.5 * time)), Change::Same);
        assert_eq!(result(3, 0.1, |time, _| Some(9.0 * time)), Change::TooFew);
    }
}
