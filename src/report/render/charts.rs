//! Charts as data, which web/charts.js draws.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::time::MICROSECOND;
use crate::diagnose::capacity::Estimate;
use crate::diagnose::findings::Finding;
use crate::diagnose::verdict::{Charge, Objective, Timeline, WALL_CLOCK_FROM};
use crate::measure::Summary;
use crate::report::statistics;

const CURVE_POINTS: u32 = 120;
const HEAT_ROWS_PER_DOUBLING: f64 = 2.0;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Rate,
    /// A percentile, as -log10 of the share above it.
    Nines,
    Clock,
    SinceStart,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub name: &'static str,
    /// A colour of the style sheet.
    pub colour: &'static str,
    pub values: Vec<Option<f64>>,
}

/// A rule across the chart, at an x or at a y.
#[derive(Debug, Serialize)]
pub struct Mark {
    axis: char,
    at: f64,
    label: &'static str,
    colour: &'static str,
}

impl Mark {
    pub fn objective(objective: Objective) -> Self {
        Mark { axis: 'y', at: objective.seconds, label: "objective", colour: "bad" }
    }

    fn of_honest_view(objective: Objective, charge: Charge) -> Vec<Self> {
        let unserved = charge.0.map(|at| Mark { axis: 'y', at, label: "unserved", colour: "muted" });
        [Mark::objective(objective)].into_iter().chain(unserved).collect()
    }

    pub fn rate(at: f64, label: &'static str, colour: &'static str) -> Self {
        Mark { axis: 'x', at, label, colour }
    }
}

#[derive(Debug, Serialize)]
pub struct Chart {
    pub title: &'static str,
    pub x: Unit,
    pub y: Unit,
    pub xs: Vec<f64>,
    pub lines: Vec<Line>,
    pub marks: Vec<Mark>,
    /// Each cell of a heat map: its left, right, bottom, top and count.
    pub cells: Vec<(i64, i64, f64, f64, u64)>,
    /// The start and the end of each incident.
    pub incidents: Vec<(i64, i64)>,
}

/// The curve goes as far into the tail as the samples reach.
pub fn percentile_curve(summary: &Summary, objective: Objective, charge: Charge) -> Option<Chart> {
    let reach = (summary.honest.count().checked_ilog10()? + 1).clamp(2, 6);
    let xs: Vec<f64> =
        (0..=CURVE_POINTS).map(|index| f64::from(index * reach) / f64::from(CURVE_POINTS)).collect();
    let lines = [("served", &summary.served), ("honest", &summary.honest)].map(|(name, times)| {
        let rank =
            |nines: &f64| ((1.0 - 10f64.powf(-nines)) * times.count() as f64 - 1e-6).ceil().max(1.0) as u64;
        let values = xs.iter().map(|nines| statistics::at_rank(times, rank(nines))).collect();
        Line { name, colour: name, values }
    });
    Some(Chart {
        title: "Percentiles",
        x: Unit::Nines,
        y: Unit::Seconds,
        xs,
        lines: lines.into(),
        marks: Mark::of_honest_view(objective, charge),
        cells: Vec::new(),
        incidents: Vec::new(),
    })
}

/// The map shows the honest view. `until` extends it to the present.
pub fn heat_map(
    timeline: &Timeline,
    objective: Objective,
    charge: Charge,
    findings: &[Finding],
    until: Option<i64>,
) -> Option<Chart> {
    let mut cells = Vec::new();
    for (start, summary) in timeline.intervals.iter().filter(|_| timeline.has_one_clock()) {
        let mut rows = BTreeMap::<i32, u64>::new();
        for (time, count) in summary.honest.iter() {
            let row = rows
                .entry(((time.max(MICROSECOND) as f64).log2() * HEAT_ROWS_PER_DOUBLING - 1e-3).floor() as i32)
                .or_default();
            *row = row.saturating_add(count);
        }
        let edge = |row: i32| (f64::from(row) / HEAT_ROWS_PER_DOUBLING).exp2() / 1e9;
        cells.extend(
            rows.into_iter()
                .map(|(row, count)| (*start, start + timeline.step, edge(row), edge(row + 1), count)),
        );
    }
    let from = cells.first()?.0;
    let to = cells.last()?.1.max(until.unwrap_or(i64::MIN));
    let span = |finding: &Finding| {
        Some((finding.incident.began?.max(from), finding.incident.ended.unwrap_or(to).min(to)))
    };
    Some(Chart {
        title: "Latency over time",
        x: if from >= WALL_CLOCK_FROM { Unit::Clock } else { Unit::SinceStart },
        y: Unit::Seconds,
        xs: until.map_or([from, to], |now| [from.min(now - 60), to.max(now)]).map(|each| each as f64).into(),
        lines: Vec::new(),
        marks: Mark::of_honest_view(objective, charge),
        cells,
        incidents: findings.iter().filter_map(span).filter(|(began, ended)| began < ended).collect(),
    })
}

pub fn capacity_curve(estimate: &Estimate) -> Option<Chart> {
    let model = estimate.model()?;
    let objective = Objective { seconds: estimate.objective_seconds, ratio: estimate.objective_ratio };
    // Closer together towards the capacity, where the curve bends.
    let xs: Vec<f64> = (0..32)
        .map(|index| model.capacity * (1.0 - 0.99 * (1.0 - f64::from(index) / 31.0).powi(2) - 0.01))
        .collect();
    let line = |name, colour, time: &dyn Fn(f64) -> f64| Line {
        name,
        colour,
        values: xs.iter().map(|rate| Some(time(*rate))).collect(),
    };
    let lines = vec![
        line("predicted mean", "served", &|rate| model.mean_time(rate)),
        line("predicted tail", "honest", &|rate| model.percentile(rate, objective.ratio.min(0.9999))),
    ];
    let mut marks =
        vec![Mark::objective(objective), Mark::rate(estimate.offered_rps, "you are here", "text")];
    marks.extend(estimate.knee_rps.map(|knee| Mark::rate(knee.value, "knee", "bad")));
    Some(Chart {
        title: "Latency against load",
        x: Unit::Rate,
        y: Unit::Seconds,
        xs,
        lines,
        marks,
        cells: Vec::new(),
        incidents: Vec::new(),
    })
}
