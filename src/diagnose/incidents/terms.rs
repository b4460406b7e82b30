//! A request's time as a sum of measured terms, in the calm time and during an incident.

use serde::Serialize;

use super::course::Period;
use crate::measure::arrivals::Quantity;
use crate::measure::dependencies::{Sum, Usage};

/// The CPU counts as measured if it was for this share of the time.
const LEAST_WATCHED: f64 = 0.25;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Front,
    Kernel,
    Queue,
    Paused,
    AcceptQueue,
    Cpu,
    CoreWait,
    Dependency(String),
    /// A queue for a pool of connections or for the CPU is in here, with all that cannot be seen.
    Rest,
    /// The rest, once such a queue has been found to be in it.
    QueueAndRest,
}

/// The mean seconds of a request.
#[derive(Clone, Debug, Serialize)]
pub struct Term {
    #[serde(rename = "term", serialize_with = "by_name")]
    pub part: Part,
    /// This is `None` where there is no calm time.
    pub before: Option<f64>,
    pub during: f64,
}

impl Term {
    pub fn added(&self) -> f64 {
        self.during - self.before.unwrap_or(0.0)
    }
}

impl Part {
    pub fn name(&self) -> &str {
        match self {
            Part::Front => "in front of truetail",
            Part::Kernel => "unread by truetail",
            Part::Queue => "truetail's queue",
            Part::Paused => "the service paused",
            Part::AcceptQueue => "its accept queue",
            Part::Cpu => "its CPU",
            Part::CoreWait => "waiting for a core",
            Part::Dependency(title) => title,
            Part::Rest => "the rest",
            Part::QueueAndRest => "queued for what is full, and the rest",
        }
    }
}

fn by_name<S: serde::Serializer>(part: &Part, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(part.name())
}

impl Period {
    pub fn usage(&self, dependency: &str) -> Usage {
        self.all.dependencies.get(dependency).copied().unwrap_or_default()
    }

    /// The requests that reached the service.
    pub(super) fn admitted(&self) -> f64 {
        (self.all.sums[Quantity::Requests] - self.all.sums[Quantity::Shed]).max(1.0)
    }

    fn has_cpu(&self) -> bool {
        self.rate(Quantity::WatchedSeconds) >= LEAST_WATCHED
    }

    /// The share of the time, for a quantity that comes with the readings of the CPU.
    pub fn of_watched(&self, quantity: Quantity) -> f64 {
        self.all.sums[quantity] / self.all.sums[Quantity::WatchedSeconds].max(1e-3)
    }

    fn seconds_in(&self, part: &Part) -> f64 {
        let sums = &self.all.sums;
        let of_watched = |quantity: Quantity| self.of_watched(quantity) * self.seconds / self.admitted();
        match part {
            Part::Front => self.share(Quantity::FrontSeconds),
            Part::Kernel => self.share(Quantity::KernelSeconds),
            Part::Queue => self.share(Quantity::QueueSeconds),
            Part::Paused => sums[Quantity::PausedSeconds] / self.admitted(),
            // Connections pile up before a paused service, and that time is counted already.
            Part::AcceptQueue => {
                (sums[Quantity::AcceptQueueSeconds] - sums[Quantity::PausedSeconds]).max(0.0)
                    / self.admitted()
            }
            Part::Cpu => of_watched(Quantity::CpuSeconds),
            Part::CoreWait => of_watched(Quantity::CoreWaitSeconds),
            Part::Dependency(title) => {
                let usage = self.usage(title);
                usage[Sum::WaitingSeconds].max(usage[Sum::UnacknowledgedSeconds]) / self.admitted()
            }
            Part::Rest | Part::QueueAndRest => 0.0,
        }
    }

    /// A request that was shed has had no time at the service, and must not thin that out.
    fn mean_seconds(&self) -> f64 {
        let outside = [Quantity::FrontSeconds, Quantity::KernelSeconds, Quantity::QueueSeconds];
        let inside =
            self.all.sums[Quantity::Seconds] - outside.map(|each| self.all.sums[each]).iter().sum::<f64>();
        outside.map(|each| self.share(each)).iter().sum::<f64>() + inside.max(0.0) / self.admitted()
    }
}

/// A request's whole time, and each term that was measured.
pub fn terms(calm: Option<&Period>, during: &Period) -> (Term, Vec<Term>) {
    let mut parts = vec![Part::Front, Part::Kernel, Part::Queue, Part::Paused, Part::AcceptQueue];
    if during.has_cpu() && calm.is_none_or(Period::has_cpu) {
        parts.extend([Part::Cpu, Part::CoreWait]);
    }
    for (title, usage) in &during.all.dependencies {
        let mut both = calm.map(|calm| calm.usage(title)).unwrap_or_default();
        both += usage;
        parts.extend(
            (both.misfit().is_none() || usage.is_mostly_unacknowledged())
                .then(|| Part::Dependency(title.clone())),
        );
    }
    let term =
        |part: Part, of: &dyn Fn(&Period) -> f64| Term { part, before: calm.map(of), during: of(during) };
    let rest = |period: &Period| {
        (period.mean_seconds() - parts.iter().map(|part| period.seconds_in(part)).sum::<f64>()).max(0.0)
    };
    let measured = parts.iter().map(|part| term(part.clone(), &|period| period.seconds_in(part)));
    (term(Part::Rest, &Period::mean_seconds), measured.chain([term(Part::Rest, &rest)]).collect())
}
