//! The requests that a ramp sends, each with its endpoint.

use anyhow::Result;
use indexmap::IndexSet;

use crate::base::text::{count, percent};
use crate::diagnose::requests::endpoint_name;
use crate::measure::{Endpoints, Method, OTHER, Sighting};
use crate::proxy::upstream::client::Order;
use crate::report::sources::Mix;

const MAX_ENDPOINTS: usize = 500;

pub struct Plan {
    orders: Vec<(Order, usize)>,
    /// This is empty for a single request.
    pub endpoints: Vec<String>,
    /// What of a file is not sent.
    pub left_out: Option<String>,
}

impl Plan {
    pub fn single(order: Order) -> Self {
        Plan { orders: vec![(order, 0)], endpoints: Vec::new(), left_out: None }
    }

    /// The path of `base` goes before each of the mix, and its body with all methods but GET and HEAD.
    pub fn of_mix(mix: Mix, base: &Order) -> Result<Self> {
        let method_of = |method: &http::Method| Method::from_label(method.as_str()).unwrap_or(Method::Other);
        let mut learner = Endpoints::default();
        for (method, target) in &mix.requests {
            learner.teach(
                0,
                Sighting {
                    method: method_of(method),
                    path: target.path(),
                    operation: None,
                    is_grpc: false,
                    route: 0,
                },
            );
        }
        let templates = learner.templates();
        let mut endpoints = IndexSet::new();
        let mut orders = Vec::new();
        for (method, target) in &mix.requests {
            let name = endpoint_name(method_of(method).label(), &templates.whole(target.path(), false), None);
            let name = if endpoints.len() < MAX_ENDPOINTS || endpoints.contains(&name) {
                name
            } else {
                OTHER.to_owned()
            };
            let order = Order {
                method: method.clone(),
                target: format!("{}{target}", base.target.path().trim_end_matches('/')).parse()?,
                body: if matches!(*method, http::Method::GET | http::Method::HEAD) {
                    Default::default()
                } else {
                    base.body.clone()
                },
            };
            orders.push((order, endpoints.insert_full(name).0));
        }
        Ok(Plan { orders, endpoints: endpoints.into_iter().collect(), left_out: left_out(&mix) })
    }

    pub fn draw(&self, random: &mut fastrand::Rng) -> (Order, usize) {
        self.orders[random.usize(..self.orders.len())].clone()
    }
}

fn left_out(mix: &Mix) -> Option<String> {
    let reasons = [
        (mix.of_other_methods, "for their method, which --methods would change"),
        (mix.unsendable, "for a target that cannot be sent"),
    ];
    let told = reasons.into_iter().filter(|(requests, _)| *requests > 0);
    let parts: Vec<String> = told
        .map(|(requests, why)| format!("{} {why}", percent(requests as f64 / mix.count as f64)))
        .collect();
    (!parts.is_empty()).then(|| {
        format!("Some of the file's {} requests are left out: {}.", count(mix.count), parts.join(", and "))
    })
}
