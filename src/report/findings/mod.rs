//! What the figures say is wrong, and what to do about it. docs/report.md lists the conditions.

mod finding;
mod history;
mod outcomes;
#[cfg(test)]
mod tests;
mod waiting;

pub use self::finding::{Finding, FindingKind};
use super::dataset::{Dataset, Objective};

/// Gives the worst finding first. `objective` judges what has no route of its own.
pub fn find(dataset: &Dataset, objective: Objective) -> Vec<Finding> {
    let mut found = waiting::find(dataset);
    // Where waiting explains a rise or a spike, the rise or the spike is no news.
    let explained = !found.is_empty();
    let history = history::find(&dataset.timeline, objective);
    found.extend(history.into_iter().filter(|each| !explained || each.kind == FindingKind::SlowerService));
    found.extend(outcomes::find(dataset));
    found.sort_by(|a, b| b.harm.total_cmp(&a.harm));
    found
}
