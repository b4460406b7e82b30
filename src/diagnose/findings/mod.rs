//! What the figures say is wrong, and what to do about it. docs/report.md lists the conditions.

mod culprits;
mod finding;
mod history;
mod inside;
mod long_polls;
mod misses;
mod outage;
mod outcomes;
mod reasons;
mod scope;
#[cfg(test)]
mod tests;
mod waiting;

pub use self::finding::{Finding, FindingKind};
use self::scope::Scope;
use crate::diagnose::dataset::Dataset;
use crate::diagnose::verdict::Objective;
use crate::measure::Outcome;

/// Gives the worst finding first. An objective that is `given` stands in for those of the routes.
pub fn find(dataset: &Dataset, given: Option<Objective>) -> Vec<Finding> {
    let total = dataset.total();
    let scopes = Scope::all(dataset, &total, given);
    let objective = given.or(dataset.busiest_objective()).unwrap_or(Objective::USUAL);

    let mut found = waiting::find(dataset);
    let is_waiting = !found.is_empty();
    // Where something else explains the slow requests, it is no news that they rose or came in spikes.
    let mut change = history::find(&dataset.timeline, objective)
        .filter(|change| !is_waiting || change.kind == FindingKind::SlowerService);
    let is_spike =
        |change: &mut Finding| matches!(change.kind, FindingKind::Spike | FindingKind::RecurringSpikes);
    let transfers = misses::long_transfers(&scopes);
    // An overload is slow until the automatic limit is set, and it is not over for that.
    let is_overloaded =
        dataset.pools.values().any(|pool| pool.is_automatic) && total.tally.count(Outcome::Shed) > 0;
    change.take_if(|change| is_spike(change) && (is_overloaded || !transfers.is_empty()));
    if !is_waiting
        && change.as_ref().is_none_or(|change| change.kind == FindingKind::Spike)
        && let Some(steady) = misses::steady(&scopes, &dataset.timeline, given.is_none())
    {
        change = Some(steady);
    }
    found.extend(change);
    found.extend(transfers);
    found.extend(outcomes::find(dataset, &scopes));
    found.extend(outage::service_down(dataset));
    found.extend(outage::hang(dataset));
    culprits::name(&mut found, dataset, given);
    found.sort_by(|a, b| b.harm.total_cmp(&a.harm));
    found
}
