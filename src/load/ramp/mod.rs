//! The result of `truetail ramp`. Its JSON is also the format of a baseline: fields may be added, never changed.

mod plan;
mod rise;
mod sidecar;
mod step;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::plan::Plan;
pub use self::sidecar::Readings;
pub use self::step::{Step, StepRecorder};
use crate::base::text::{count, percent, readable, three_digits, time, time_or_dash};
use crate::diagnose::verdict::{Charge, Objective};
use crate::measure::Percentile;
use crate::report::render::blocks::cells;
use crate::report::render::charts::{Chart, Line, Mark, Unit};
use crate::report::render::page::{Block, Page, Tone};

const VERSION: u32 = 1;
const ENDPOINTS_SHOWN: usize = 10;
/// A difference below this is the machine's noise, whatever its share.
const NOISE_SECONDS: f64 = 0.002;
/// A step is worse than the baseline if its share of 2xx fell by more than this, since other answers can be quick too.
const SUCCESS_SHARE_TOLERANCE: f64 = 0.05;

#[derive(Debug, Serialize, Deserialize)]
pub struct Ramp {
    version: u32,
    url: String,
    hold: f64,
    objective: Objective,
    pub steps: Vec<Step>,
    knee: Option<f64>,
    predicted_knee: Option<f64>,
    what_rose: Option<String>,
    pub interrupted: bool,
    comparison: Vec<Comparison>,
    /// Why the first step has not tested the service at all.
    pub failure: Option<String>,
    gives_way: Option<GivesWay>,
    /// What of `--requests` was not sent.
    pub left_out: Option<String>,
}

/// The endpoint of a mix that is the first to miss the objective, and at which rate.
#[derive(Debug, Serialize, Deserialize)]
struct GivesWay {
    endpoint: String,
    offered: f64,
}

/// One rate, now and in the baseline. Times are the honest p99.
#[derive(Debug, Serialize, Deserialize)]
struct Comparison {
    offered: f64,
    before: Option<f64>,
    now: Option<f64>,
    worse: bool,
}

impl Ramp {
    pub fn new(url: String, hold: f64, objective: Objective, steps: Vec<Step>, interrupted: bool) -> Self {
        let failure = steps.first().and_then(Step::failure);
        let good = steps.iter().take_while(|step| step.met && step.complete).count();
        let gives_way = steps.iter().filter(|_| failure.is_none()).find_map(|step| {
            Some(GivesWay { endpoint: step.weakest(objective)?.name.clone(), offered: step.offered })
        });
        // An estimate from before the knee is preferred, because only that is a prediction.
        let estimate = steps[..good]
            .iter()
            .rev()
            .chain(&steps[good..])
            .find_map(|step| step.sidecar.as_ref()?.estimates.as_ref()?.model());
        Ramp {
            version: VERSION,
            url,
            hold,
            objective,
            knee: steps[..good].last().map(|step| step.offered),
            predicted_knee: estimate.and_then(|model| model.knee(objective.seconds, objective.ratio)),
            what_rose: rise::what_rose(&steps),
            steps,
            interrupted,
            comparison: Vec::new(),
            failure,
            gives_way,
            left_out: None,
        }
    }

    pub fn parse(json: &str) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_str(json).context("it is not the JSON of a ramp")?;
        let version = value["version"]
            .as_u64()
            .filter(|_| value["steps"].is_array())
            .context("it is not the JSON of a ramp")?;
        ensure!(version <= VERSION.into(), "it is of version {version}, which needs a newer truetail");
        serde_json::from_str(json).context("it is damaged")
    }

    pub fn step_at(&self, rate: f64) -> Option<&Step> {
        self.steps.iter().find(|step| step.offered == rate && step.complete)
    }

    /// Past the baseline's knee, times depend on how long the queue grew, so only the steps that it met can be worse.
    pub fn compare(&mut self, baseline: &Ramp, rates: &[f64], tolerance: f64) {
        let p99 = |step: &Step| step.honest.get(Percentile::P99);
        let compare = |offered: &f64| {
            let old = baseline.step_at(*offered);
            let new = self.step_at(*offered);
            let before = old.and_then(p99);
            let now = new.and_then(p99);
            let is_slower =
                before.zip(now).is_some_and(|(before, now)| now > before * (1.0 + tolerance) + NOISE_SECONDS);
            let is_worse = |old: &Step, new: &Step| {
                is_slower || !new.met || new.success_share() < old.success_share() - SUCCESS_SHARE_TOLERANCE
            };
            let worse =
                old.is_some_and(|old| old.met && new.map_or(!self.interrupted, |new| is_worse(old, new)));
            Comparison { offered: *offered, before, now, worse }
        };
        self.comparison = rates.iter().map(compare).collect();
    }

    pub fn is_worse(&self) -> bool {
        self.comparison.iter().any(|each| each.worse)
    }

    pub fn page(&self) -> Page {
        let header = ["offered", "achieved", "p50", "p95", "p99", "p99.9", "max", "unserved", "L / λW", ""];
        let mut blocks = vec![Block::Heading("Summary"), self.verdict()];
        blocks.push(Block::Text(format!(
            "{}, {} a step. Times are honest, and run from when each request was due.",
            self.url,
            time(self.hold)
        )));
        blocks.extend([Block::table(&header, self.steps.iter().map(row)), Block::Charts(self.charts())]);
        blocks.extend(self.endpoint_blocks());
        let readings: Vec<[String; 7]> =
            self.steps.iter().filter_map(|step| Some(step.sidecar.as_ref()?.cells(step.offered))).collect();
        if !readings.is_empty() {
            let header = [
                "offered",
                "at the service",
                "queued",
                "utilisation",
                "stalled",
                "throttled",
                "accept drops",
            ];
            blocks.extend([Block::Heading("The sidecar's view"), Block::table(&header, readings)]);
            let measured = self.knee.map_or("none was measured".to_owned(), |knee| {
                format!("the highest step that met it is {knee}")
            });
            let knees = match self.predicted_knee {
                Some(knee) => format!("The sidecar predicts that the objective holds up to {} requests a second; {measured}.", three_digits(knee)),
                None => "The sidecar predicts no knee: that takes 20 s of traffic in which requests queue inside the service.".to_owned(),
            };
            blocks.push(Block::List(self.what_rose.iter().cloned().chain([knees]).collect()));
        }
        if !self.comparison.is_empty() {
            blocks.extend([
                Block::Heading("Against the baseline"),
                Block::table(
                    &["offered", "p99 before", "p99 now", "change", ""],
                    self.comparison.iter().map(Comparison::row),
                ),
            ]);
        }
        blocks.extend([Block::Heading("Limitations"), Block::List(self.limitations())]);
        Page { title: "truetail ramp", blocks }
    }

    fn endpoint_blocks(&self) -> Vec<Block> {
        let chosen = self
            .gives_way
            .as_ref()
            .and_then(|first| self.steps.iter().find(|step| step.offered == first.offered));
        let Some(step) = chosen.or(self.steps.last()).filter(|step| !step.endpoints.is_empty()) else {
            return Vec::new();
        };
        let rows = step.endpoints.iter().take(ENDPOINTS_SHOWN).map(|each| {
            let [p50, p99] =
                [Percentile::P50, Percentile::P99].map(|which| time_or_dash(each.served.get(which)));
            [readable(&each.name), count(each.count), count(each.misses), p50, p99]
        });
        vec![
            Block::Heading("Endpoints"),
            Block::Text(format!("At {} requests a second, worst first:", step.offered)),
            Block::table(&["endpoint", "requests", "misses", "served p50", "served p99"], rows),
        ]
    }

    fn verdict(&self) -> Block {
        if let Some(failure) = &self.failure {
            return Block::Verdict(Tone::Bad, format!("The test failed: {failure}."));
        }
        let objective = self.objective;
        let missed = self.steps.iter().find(|step| step.complete && !step.met);
        let cut = if self.interrupted { " The ramp was interrupted." } else { "" };
        let (tone, words) = match (self.knee, missed) {
            (Some(knee), Some(missed)) => (
                Tone::Neutral,
                format!(
                    "The knee is at {knee} requests a second: {objective} holds there. At {}, {}.",
                    missed.offered,
                    missed.shortfall(objective)
                ),
            ),
            (Some(knee), None) => (
                Tone::Good,
                format!(
                    "Every whole step met {objective}, so the knee is at {knee} requests a second or above."
                ),
            ),
            (None, Some(missed)) => (
                Tone::Bad,
                format!(
                    "There is no knee for {objective}: already at {} requests a second, {}.",
                    missed.offered,
                    missed.shortfall(objective)
                ),
            ),
            (None, None) => (Tone::Neutral, "No step was completed.".to_owned()),
        };
        let worse = if self.is_worse() { "It is worse than the baseline. " } else { "" };
        let weakest = self.gives_way.as_ref().map_or(String::new(), |first| {
            format!(" {} gives way first, at {}.", readable(&first.endpoint), first.offered)
        });
        Block::Verdict(
            if self.is_worse() { Tone::Bad } else { tone },
            format!("{worse}{words}{weakest}{cut}"),
        )
    }

    fn limitations(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.left_out.clone());
        for step in &self.steps {
            let at = format!("At {}", step.offered);
            let lag = time(step.generator_lag_p99.unwrap_or(0.0));
            if step.generator_behind {
                notes.push(format!(
                    "{at}, the generator itself fell behind (p99 {lag} late), which is part of the times."
                ));
            }
            if !step.littles_law.steady {
                notes.push(format!("{at}, Little's Law does not hold: a queue was still growing, and a longer step would be worse."));
            }
            let odd = step
                .endings
                .iter()
                .filter(|(ending, _)| !ending.starts_with('2'))
                .map(|(ending, count)| format!("{ending} ({count})"));
            let odd = odd.collect::<Vec<String>>().join(", ");
            notes.extend((!odd.is_empty()).then(|| format!("{at}, these were no 2xx: {odd}.")));
        }
        notes.push("~ marks a percentile with fewer than 10 samples above it. L / λW is the mean in flight, measured and by Little's Law.".to_owned());
        notes
    }

    fn charts(&self) -> Vec<Chart> {
        let line = |name, colour, value: &dyn Fn(&Step) -> Option<f64>| Line {
            name,
            colour,
            values: self.steps.iter().map(value).collect(),
        };
        let chart = |title, y: Unit, lines: Vec<Line>, objective: Option<Mark>| {
            let knees = [
                self.knee.map(|at| Mark::rate(at, "knee", "text")),
                self.predicted_knee.map(|at| Mark::rate(at, "predicted knee", "muted")),
            ];
            let xs = self.steps.iter().map(|step| step.offered).collect();
            let marks = knees.into_iter().flatten().chain(objective).collect();
            Chart { title, x: Unit::Rate, y, xs, lines, marks, cells: Vec::new(), incidents: Vec::new() }
        };
        let times = vec![
            line("p50", "served", &|step| step.honest.get(Percentile::P50)),
            line("p99", "honest", &|step| step.honest.get(Percentile::P99)),
        ];
        let rates = vec![
            line("offered", "muted", &|step| Some(step.offered)),
            line("achieved", "served", &|step| Some(step.achieved)),
        ];
        vec![
            chart("Latency against load", Unit::Seconds, times, Some(Mark::objective(self.objective))),
            chart("Throughput against load", Unit::Rate, rates, None),
        ]
    }
}

fn row(step: &Step) -> Vec<String> {
    let little = format!(
        "{} / {}",
        three_digits(step.littles_law.measured_in_flight),
        three_digits(step.littles_law.predicted_in_flight)
    );
    let verdict = if !step.complete {
        "cut short"
    } else if step.met {
        "met"
    } else {
        "missed"
    };
    let rates = [step.offered.to_string(), three_digits(step.achieved)];
    rates
        .into_iter()
        .chain(cells(&step.honest, step.count, Charge::default()))
        .chain([percent(step.unserved_share), little, verdict.to_owned()])
        .collect()
}

impl Comparison {
    fn row(&self) -> [String; 5] {
        let shown = |seconds: Option<f64>| seconds.map_or("not run".to_owned(), time);
        let change = self
            .before
            .zip(self.now)
            .map_or("-".to_owned(), |(before, now)| format!("{:+.0}%", 100.0 * (now / before - 1.0)));
        [
            self.offered.to_string(),
            shown(self.before),
            shown(self.now),
            change,
            (if self.worse { "worse" } else { "" }).to_owned(),
        ]
    }
}
