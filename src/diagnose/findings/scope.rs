//! The requests that are judged together, so that a busy route cannot hide a quiet one's trouble.

use crate::diagnose::dataset::Dataset;
use crate::diagnose::verdict::Objective;
use crate::measure::Summary;

/// One route, or all requests where the sources have no routes.
pub struct Scope<'a> {
    /// This is `None` where there is nothing to tell it from.
    pub route: Option<&'a str>,
    pub objective: Objective,
    pub summary: &'a Summary,
    pub in_flight: u64,
}

impl<'a> Scope<'a> {
    pub fn all(dataset: &'a Dataset, total: &'a Summary, given: Option<Objective>) -> Vec<Self> {
        if dataset.routes.is_empty() || dataset.unrouted().ended() > 0 {
            let objective = given.unwrap_or(Objective::USUAL);
            return vec![Scope { route: None, objective, summary: total, in_flight: dataset.in_flight() }];
        }
        let scopes = dataset.routes.iter().map(|(name, route)| Scope {
            route: (dataset.routes.len() > 1).then_some(name.as_str()),
            objective: given.unwrap_or(route.objective),
            summary: &route.summary,
            in_flight: route.in_flight,
        });
        scopes.collect()
    }

    /// Words to end a claim with, which name the route. `others` is how many more routes the claim is true of.
    fn place(&self, others: usize) -> String {
        match (self.route, others) {
            (None, _) => String::new(),
            (Some(name), 0) => format!(" on the route \"{name}\""),
            (Some(name), others) => format!(" on the route \"{name}\" and {others} more"),
        }
    }
}

/// The scope with the most requests that `count` finds, that number, and the words that name it.
pub fn worst<'a, 'b>(
    scopes: &'b [Scope<'a>],
    count: impl Fn(&Scope<'a>) -> Option<u64>,
) -> Option<(&'b Scope<'a>, u64, String)> {
    let hit: Vec<(&Scope<'a>, u64)> =
        scopes.iter().filter_map(|scope| Some((scope, count(scope)?))).collect();
    let (scope, most) = *hit.iter().max_by_key(|(_, count)| *count)?;
    Some((scope, most, scope.place(hit.len() - 1)))
}
