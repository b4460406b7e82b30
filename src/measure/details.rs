//! What is known of endpoints and of single requests. A scrape needs none of it.

use super::endpoints::{Endpoint, Endpoints, Figures, Templates};
use super::identity::{Identity, sighting};
use super::notable::NotableRequest;
use super::open::InFlight;
use super::visits::Group;

#[derive(Debug)]
pub struct OpenDetail {
    pub route: usize,
    pub identity: Option<Identity>,
    pub request: InFlight,
}

/// A copy from the ledger, which need not be held while the templates are worked out.
#[derive(Debug, Default)]
pub struct Details {
    pub in_flight: Vec<OpenDetail>,
    pub notable: Vec<NotableRequest>,
    pub(super) endpoints: Option<Endpoints>,
    pub(super) step: u64,
}

impl Details {
    /// The endpoints, with the requests in flight at their age. This is `None` where they are switched off.
    pub fn endpoints(&self) -> Option<(Vec<Endpoint>, Templates)> {
        let mut endpoints = self.endpoints.clone()?;
        for open in &self.in_flight {
            let request = sighting(open.identity.as_ref(), open.route);
            endpoints.record(self.step, request, false, Figures::InFlight(&open.request));
        }
        Some(endpoints.finish(self.step))
    }

    /// What the admin port may call each of these groups. `routes` has the routes' names.
    pub fn names(&self, groups: &[Group], routes: &[String]) -> Vec<String> {
        let endpoints = self.endpoints().map(|(endpoints, _)| endpoints);
        let name = |group: &Group| match &endpoints {
            Some(endpoints) => {
                let endpoint = endpoints.iter().find(|endpoint| endpoint.group == Some(*group))?;
                Some(format!("{} {}", endpoint.method.label(), endpoint.template))
            }
            None => routes.get(usize::from(*group)).map(|name| format!("the route \"{name}\"")),
        };
        groups.iter().filter_map(name).collect()
    }
}
