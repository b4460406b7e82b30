//! What is known of endpoints and of single requests. A scrape needs none of it.

use super::endpoints::{Ended, Endpoint, Endpoints, Figures, Templates};
use super::identity::{Identity, sighting};
use super::notable::NotableRequest;
use super::open::{InFlight, OpenStream};
use super::rules::Judgement;
use super::summary::Tally;
use super::visits::Group;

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
}

impl Details {
    /// The endpoints, with the requests in flight at their age. This is `None` where they are switched off.
    pub fn endpoints(&self) -> Option<(Vec<Endpoint>, Templates)> {
        let mut endpoints = self.endpoints.clone()?;
        for open in &self.in_flight {
            let request = sighting(open.identity.as_ref(), open.route);
            endpoints.record(self.step, request, false, Figures::InFlight(&open.request));
        }
        for StreamDetail { route, identity, stream, judgement } in &self.streams {
            let tally = &Tally::of_sample(&stream.sample);
            let so_far = Ended { at: stream.since, tally, judgement, stream: stream.sample.stream };
            endpoints.record(
                self.step,
                sighting(identity.as_ref(), *route),
                false,
                Figures::OpenStream(&so_far),
            );
        }
        Some(endpoints.finish(self.step))
    }

    /// What the admin port may call each of these groups. `routes` has the routes' names.
    pub fn names(&self, groups: &[Group], routes: &[String]) -> Vec<String> {
        let endpoints = self.endpoints().map(|(endpoints, _)| endpoints);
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
