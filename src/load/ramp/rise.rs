//! Explains why latency rose during a ramp, from what the sidecar saw.

use super::step::Step;
use crate::base::text::{percent, three_digits, time};

/// Latency has risen if the last step's mean is at least this many times the first step's.
const RISE: f64 = 1.25;

/// Names the figure that accounts for most of the rise in mean latency, from the first step to the last.
pub fn what_rose(steps: &[Step]) -> Option<String> {
    let first = steps.first()?;
    let last = steps.last()?;
    let low = first.sidecar.as_ref()?;
    let high = last.sidecar.as_ref()?;
    let rise = (last.mean? >= RISE * first.mean?).then_some(last.mean? - first.mean?)?;
    // By Little's Law, a mean number waiting is a mean wait for each request.
    let added = |before: f64, after: f64| {
        after * high.seconds / last.count as f64 - before * low.seconds / first.count as f64
    };
    let change = |before: f64, after: f64| {
        format!("from {} to {} requests", three_digits(before), three_digits(after))
    };
    let inside =
        if steps.iter().any(|step| step.sidecar.as_ref().is_some_and(|each| each.estimates.is_some())) {
            "the service's hidden queue"
        } else {
            "the time inside the service"
        };
    let mut causes = vec![(
        added(low.at_service, high.at_service),
        format!("{inside}, {} there", change(low.at_service, high.at_service)),
    )];
    causes.extend(high.queued_by_pool.iter().map(|(pool, queued)| {
        let before = low.queued_by_pool.get(pool).copied().unwrap_or(0.0);
        (added(before, *queued), format!("the queue of the pool \"{pool}\", {}", change(before, *queued)))
    }));
    let ahead = if high.stalled_share > low.stalled_share + 0.01 {
        format!("the proxy's stalls, to {} of the time", percent(high.stalled_share))
    } else if high.accept_drops > low.accept_drops {
        "the connections dropped at an accept queue".to_owned()
    } else {
        "the wait ahead of the sidecar's pools: in the generator, the network or a busy proxy".to_owned()
    };
    causes.push((rise - causes.iter().map(|(added, _)| added).sum::<f64>(), ahead));
    let (added, cause) = causes.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!(
        "What rose with latency is {cause}. It accounts for {} of the {} that the mean rose.",
        time(added.min(rise)),
        time(rise)
    ))
}
