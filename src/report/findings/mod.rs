//! What the figures say is wrong, and what to do about it. docs/report.md lists the conditions.

mod history;
mod outcomes;
#[cfg(test)]
mod tests;
mod waiting;

use serde::Serialize;

use super::dataset::{Dataset, Objective};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    SaturatedPool,
    SlowRoute,
    HiddenQueue,
    StalledProxy,
    Shedding,
    CallersGivingUp,
    FailingService,
    Rejections,
    HangingRequests,
    SlowerService,
    RisingTrend,
    Spike,
    RecurringSpikes,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub claim: String,
    pub evidence: String,
    pub cause: String,
    pub impact: String,
    pub action: String,
    /// `high` where it was measured directly, and `medium` or `low` where it was inferred.
    pub confidence: &'static str,
    /// Roughly what share of requests suffers, with an unserved one counting double.
    #[serde(skip)]
    harm: f64,
}

/// Worst first. `objective` judges what has no route of its own.
pub fn find(dataset: &Dataset, objective: Objective) -> Vec<Finding> {
    let mut found = waiting::find(dataset);
    // Where waiting explains a rise or a spike, the rise or the spike is no news.
    let explained = !found.is_empty();
    let history = history::find(&dataset.timeline, objective);
    found.extend(history.into_iter().filter(|each| !explained || each.kind == Kind::SlowerService));
    found.extend(outcomes::find(dataset));
    found.sort_by(|a, b| b.harm.total_cmp(&a.harm));
    found
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
