//! What is known of endpoints and of single requests. A scrape needs none of it.

use super::arrivals::{Arrivals, Belonging, EndedRequest};
use super::endpoints::{Ended, Endpoint, Endpoints, Figures, Templates};
use super::identity::{Identity, sighting};
use super::notable::NotableRequest;
use super::open::{InFlight, OpenStream};
use super::rules::Judgement;
use super::summary::Tally;
use super::visits::Group;
use crate::base::time::Nanos;

#[derive(Debug)]
pub struct OpenDetail {
    pub route: usize,
    pub identity: Option<Identity>,
    pub request: InFlight,
}

#[derive(Debug)]
pub(super) struct StreamDetail {
    pub route: usize,
    pub identity: Option<Identity>,
    pub stream: OpenStream,
    pub judgement: Judgement,
}

/// A copy from the ledger, which need not be held while the templates are worked out.
#[derive(Debug, Default)]
pub struct Details {
    pub in_flight: Vec<OpenDetail>,
    /// The open streams that began in the longest window.
    pub(super) streams: Vec<StreamDetail>,
    pub notable: Vec<NotableRequest>,
    pub(super) endpoints: Option<Endpoints>,
    pub(super) step: u64,
    pub(super) arrivals: Arrivals,
    pub(super) now: Nanos,
}

/// The details with the requests in flight among them, at their age.
pub struct Sorted {
    /// This is `None` where endpoints are switched off.
    pub endpoints: Option<(Vec<Endpoint>, Templates)>,
    pub arrivals: Arrivals,
}

impl Details {
    pub fn sort(&self) -> Sorted {
        let mut endpoints = self.endpoints.clone();
        let mut arrivals = self.arrivals.clone();
        for open in &self.in_flight {
            let request = sighting(open.identity.as_ref(), open.route);
            let figures = Figures::InFlight(&open.request);
            let belonging = Belonging {
                route: Some(open.route),
                endpoint: endpoints.as_mut().map(|all| all.record(self.step, request, false, figures)),
                caller: open.identity.as_ref().map(|identity| identity.caller),
            };
            arrivals.add_open(self.now, &open.request, belonging);
        }
        for StreamDetail { route, identity, stream, judgement } in &self.streams {
            let tally = &Tally::of_sample(&stream.sample);
            let so_far = Ended { at: stream.since, tally, judgement, stream: stream.sample.stream };
            let request = sighting(identity.as_ref(), *route);
            let belonging = Belonging {
                route: Some(*route),
                endpoint: endpoints
                    .as_mut()
                    .map(|all| all.record(self.step, request, false, Figures::OpenStream(&so_far))),
                caller: identity.as_ref().map(|identity| identity.caller),
            };
            let opened = EndedRequest { tally, judgement, objective: 0, reason: None, code: None, belonging };
            arrivals.add(stream.since, &opened);
        }
        Sorted { endpoints: endpoints.map(|all| all.finish(self.step)), arrivals }
    }

    /// What has been learnt of paths, with the requests in flight.
    pub fn templates(&self) -> Option<Templates> {
        self.sort().endpoints.map(|(_, templates)| templates)
    }

    /// What the admin port may call each of these groups. `routes` has the routes' names.
    pub fn names(&self, groups: &[Group], routes: &[String]) -> Vec<String> {
        let endpoints = self.sort().endpoints.map(|(endpoints, _)| endpoints);
        let name = |group: &Group| match &endpoints {
            Some(endpoints) => {
                let endpoint = endpoints.iter().find(|endpoint| endpoint.group == Some(*group))?;
                let operation = endpoint.operation.iter().map(|operation| format!(" {}", operation.label()));
                Some(format!(
                    "{} {}{}",
                    endpoint.method.label(),
                    endpoint.template,
                    operation.collect::<String>()
                ))
            }
            None => routes.get(usize::from(*group)).map(|name| format!("the route \"{name}\"")),
        };
        groups.iter().filter_map(name).collect()
    }
}
