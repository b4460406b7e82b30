//! Takes the service's pulse, looks for incidents in it, and logs them, so that their account outlives the process.

use std::cell::RefCell;

use tracing::{info, warn};

use crate::admin::export::{Observation, snapshot};
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::diagnose::findings;
use crate::diagnose::incidents::{
    self, Announcer, Baseline, Context, Incident, Kind, News, RouteShare, Setting,
};
use crate::diagnose::verdict::Objective;
use crate::formats::snapshot::Pool;
use crate::measure::arrivals::Quantities;
use crate::measure::pulse::{KernelLook, Load, Look, Pulse};
use crate::measure::{RouteSnapshot, TIMELINE_LENGTH};
use crate::sys::clock;
use crate::sys::runtime::tick;
use crate::sys::spare_time::SpareTime;

const BUSY_LOOKS: Nanos = 250 * MILLISECOND;
/// After this long without a request, the looks are further apart.
const QUIET_AFTER: Nanos = 10 * SECOND;
const QUIET_LOOKS: Nanos = SECOND;
const KERNEL_LOOKS: Nanos = SECOND;
const SEARCHES: Nanos = 2 * SECOND;
/// Work that takes long is followed by this many times its length without it, but at most by `LONGEST_REST`.
const REST: u64 = 100;
const LONGEST_REST: Nanos = 5 * SECOND;
/// No search is made unless so many requests have missed in each of these last times.
const WORTH_A_SEARCH: [(u64, Nanos); 2] = [(1, 30 * SECOND), (3, TIMELINE_LENGTH)];

/// The running proxy, as this watch sees it.
pub trait Watched {
    /// A look without the kernel's part.
    fn look(&self, now: Nanos) -> Look;

    async fn ask_kernel(&self) -> Option<KernelLook>;

    fn add_vitals(&self, vitals: &Quantities);

    fn misses_within(&self, time: Nanos) -> u64;

    fn observe_details(&self) -> Observation;
}

#[derive(Default)]
pub struct IncidentWatch {
    announcer: RefCell<Announcer>,
}

impl IncidentWatch {
    pub fn open_kinds(&self) -> Vec<Kind> {
        self.announcer.borrow().open_kinds()
    }

    pub fn baseline(&self) -> Option<Baseline> {
        self.announcer.borrow().baseline()
    }

    pub async fn run(&self, proxy: &impl Watched) {
        tokio::join!(take_pulse(proxy), self.keep_searching(proxy));
    }

    async fn keep_searching(&self, proxy: &impl Watched) {
        let spare_time = SpareTime::new();
        let mut has_failed = false;
        loop {
            let began = clock::now();
            let is_worth_it =
                WORTH_A_SEARCH.iter().all(|(misses, time)| proxy.misses_within(*time) >= *misses);
            if is_worth_it || !self.announcer.borrow().is_quiet() {
                let observation = proxy.observe_details();
                match spare_time.run(move |_| search(&observation)).await {
                    Ok((found, setting)) => self.announce(found, &setting),
                    Err(error) if !std::mem::replace(&mut has_failed, true) => {
                        warn!(%error, "cannot search the last minutes for trouble")
                    }
                    Err(_) => {}
                }
            }
            let rested = began + rest_after(began);
            tick(SEARCHES).await;
            while clock::now() < rested {
                tick(SEARCHES).await;
            }
        }
    }

    fn announce(&self, found: Vec<Incident>, setting: &Setting) {
        for (news, incident) in self.announcer.borrow_mut().update(found, setting.now.unwrap_or_default()) {
            let finding = findings::tell(&incident, &[], setting);
            let moment = |second: i64| jiff::Timestamp::from_second(second).ok().map(|at| at.to_string());
            macro_rules! log {
                ($level:ident, $event:literal) => {
                    $level!(
                        kind = finding.kind.label(),
                        began = moment(incident.began),
                        ended = incident.ended.and_then(moment),
                        endpoint = incident.endpoint,
                        dependency = incident.cause.dependency,
                        caller = incident.caller,
                        impact = finding.impact,
                        evidence = finding.evidence,
                        cause = finding.cause,
                        action = finding.action,
                        claim = finding.claim,
                        $event
                    )
                };
            }
            match news {
                News::Began => log!(warn, "an incident has begun"),
                News::Changed => log!(warn, "an incident has another cause"),
                News::Ended => log!(info, "an incident has ended"),
            }
        }
    }
}

/// This is the search of `report`, in the course that a snapshot would have. The rest of a snapshot is not made, since
/// with many routes it takes enough memory to have requests shed.
fn search(observation: &Observation) -> (Vec<Incident>, Setting) {
    let course = snapshot::course(observation);
    let share = |route: &RouteSnapshot| RouteShare {
        name: route.name.clone(),
        requests: route.recent_requests() as f64 + route.in_flight.len() as f64,
        budget: 1.0 - route.rules.objective_ratio,
    };
    let routes: Vec<RouteShare> = observation.snapshot.timed_routes().map(share).collect();
    let busiest = routes.iter().max_by(|a, b| a.requests.total_cmp(&b.requests));
    let budget = busiest.map_or(Objective::USUAL.budget(), |route| route.budget);
    let context = Context { routes: &routes, budget, estimate: observation.estimate.as_ref() };
    let pools = snapshot::pools(observation, None);
    let setting = Setting {
        now: course.until.map(|now| now as i64),
        has_times: true,
        has_automatic_limit: pools.iter().any(Pool::has_automatic_limit),
        has_fixed_limit: pools.iter().any(Pool::has_fixed_limit),
    };
    (incidents::find(&course, &context), setting)
}

async fn take_pulse(proxy: &impl Watched) {
    let mut pulse = Pulse::default();
    let (mut busy_at, mut kernel_due_at, mut kernel_rested_at) = (0, 0, 0);
    loop {
        let now = clock::now();
        let load: Load = proxy.look(now).load;
        if pulse.is_busy(&load) {
            busy_at = now;
        }
        let is_quiet = now > busy_at + QUIET_AFTER;
        // Only readings that are close together can show that a silent service has not run.
        let is_due = now >= if pulse.is_silent(&load) { kernel_rested_at } else { kernel_due_at };
        let mut kernel = None;
        if is_due && !is_quiet {
            kernel = proxy.ask_kernel().await;
            kernel_due_at = now + rest_after(now).max(KERNEL_LOOKS);
            kernel_rested_at = now + rest_after(now) / 10;
        }
        proxy.add_vitals(&pulse.add(Look { kernel, ..proxy.look(clock::now()) }));
        tick(if is_quiet { QUIET_LOOKS } else { BUSY_LOOKS }).await;
    }
}

fn rest_after(began: Nanos) -> Nanos {
    (REST * (clock::now() - began)).min(LONGEST_REST)
}
