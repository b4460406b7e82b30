//! The simulated incidents, each with the kind that it has.

use fastrand::Rng;

use super::kind::Kind;
use super::simulation::World;
use crate::measure::Reason;

const UNLIMITED: usize = 1_000_000;

/// It is given the calm world, when the trouble ends, and a number from 0 to 1 for how bad it is.
type Trouble = fn(World, f64, f64) -> World;

pub struct Scenario {
    pub name: &'static str,
    pub kind: Kind,
    pub lowest_rate: f64,
    /// This many seconds at most, where it is a brief event.
    pub longest: f64,
    /// Makes the calm world one in which this can happen.
    pub prepare: fn(World) -> World,
    pub trouble: Trouble,
}

const fn scenario(name: &'static str, kind: Kind, trouble: Trouble) -> Scenario {
    Scenario { name, kind, lowest_rate: 2.0, longest: 90.0, prepare: |world| world, trouble }
}

/// Queues need some traffic.
const fn busy(name: &'static str, kind: Kind, prepare: fn(World) -> World, trouble: Trouble) -> Scenario {
    Scenario { lowest_rate: 20.0, prepare, ..scenario(name, kind, trouble) }
}

pub fn calm_world(lowest_rate: f64, random: &mut Rng) -> World {
    let rate = lowest_rate * (150.0 / lowest_rate).powf(random.f64());
    World {
        rate,
        greedy: 0.0,
        patience: [1.0, 3.0, 30.0, 1000.0][random.usize(..4)],
        limit: UNLIMITED,
        workers: UNLIMITED,
        cpu: 0.0005 + 0.001 * random.f64(),
        core_wait: if random.bool() { 0.05 } else { 1.0 },
        throttling: 0.0,
        pool: [10, 20, 200][random.usize(..3)],
        calls: random.u32(1..=3),
        call: 0.002 + 0.012 * random.f64(),
        is_unacknowledged: false,
        refuses_connections: false,
        unseen: 0.05 * random.f64(),
        unseen_of_orders: 0.0,
        stalled_until: 0.0,
        paused_until: 0.0,
        locked_until: 0.0,
        failing: (0.002 * random.f64(), Reason::ServiceStatus),
        outliers: 0.004 * random.f64(),
    }
}

fn pool_half_busy(world: World) -> World {
    World { pool: 8, calls: 1, call: (8.0 / world.rate).min(0.06), rate: world.rate.max(130.0), ..world }
}

fn cpu_half_busy(world: World) -> World {
    World { cpu: 0.4 / world.rate, core_wait: 0.05, ..world }
}

fn surge(world: World, _: f64, bad: f64) -> World {
    World { rate: world.rate * (3.0 + 2.0 * bad), ..world }
}

fn sleeps(world: World) -> World {
    World { unseen: 0.1, rate: world.rate.max(40.0), ..world }
}

fn half_busy(world: &World) -> usize {
    (world.rate * 0.125 * 2.0).ceil() as usize
}

#[rustfmt::skip]
pub const SCENARIOS: [Scenario; 28] = [
    scenario("slower calls", Kind::SlowDependency, |w, _, bad| World { call: 0.7 + bad, ..w }),
    scenario("a lock", Kind::SlowDependency, |w, end, _| World { locked_until: end, ..w }),
    scenario("a lock on a busy machine", Kind::SlowDependency, |w, end, _| World { locked_until: end, core_wait: 3.0, ..w }),
    scenario("slower calls, and retries", Kind::SlowDependency, |w, _, bad| World { call: 1.0 + bad, rate: 2.0 * w.rate, patience: 1.0, ..w }),
    scenario("slower calls, and a little else", Kind::SlowDependency, |w, _, bad| World { call: 1.0 + bad, unseen: 0.2, cpu: 2.0 * w.cpu, ..w }),
    scenario("a query for each row", Kind::MoreCalls, |w, _, bad| World { calls: ((0.7 + bad) / w.call) as u32, ..w }),
    busy("a smaller pool", Kind::DependencyPoolFull, pool_half_busy, |w, _, _| World { pool: 2, ..w }),
    scenario("refused connections", Kind::DependencyUnreachable, |w, _, _| World { refuses_connections: true, ..w }),
    scenario("lost packets", Kind::DependencyUnreachable, |w, end, _| World { locked_until: end, is_unacknowledged: true, ..w }),
    busy("more load on a pool", Kind::MoreLoad, pool_half_busy, surge),
    busy("more load on the CPU", Kind::MoreLoad, cpu_half_busy, surge),
    busy("more load on workers", Kind::MoreLoad, |w| World { workers: half_busy(&sleeps(w)), patience: 1000.0, ..sleeps(w) }, surge),
    busy("more load on a limit", Kind::MoreLoad, |w| World { limit: half_busy(&sleeps(w)), ..sleeps(w) }, surge),
    busy("a greedy caller", Kind::MoreLoad, pool_half_busy, |w, end, bad| World { greedy: 0.7, ..surge(w, end, bad) }),
    busy("dearer requests", Kind::OutOfCpu, cpu_half_busy, |w, _, bad| World { cpu: w.cpu * (3.0 + 3.0 * bad), ..w }),
    busy("a busy neighbour", Kind::OutOfCpu, cpu_half_busy, |w, _, bad| World { core_wait: 2.0 + 3.0 * bad, ..w }),
    busy("a quota", Kind::Throttled, cpu_half_busy, |w, _, bad| World { throttling: 2.0 + 3.0 * bad, ..w }),
    Scenario { longest: 8.0, ..busy("a pause", Kind::ServicePaused, |w| w, |w, end, _| World { paused_until: end, ..w }) },
    Scenario { longest: 8.0, ..busy("a stall", Kind::StalledProxy, |w| w, |w, end, _| World { stalled_until: end, ..w }) },
    busy("a lower limit", Kind::SaturatedPool, sleeps, |w, _, _| World { limit: half_busy(&w) / 4, ..w }),
    scenario("no memory", Kind::Shedding, |w, _, bad| World { failing: (0.3 + 0.5 * bad, Reason::Memory), ..w }),
    scenario("a dead service", Kind::ServiceDown, |w, _, _| World { failing: (1.0, Reason::Refused), ..w }),
    scenario("errors", Kind::FailingService, |w, _, bad| World { failing: (0.3 + 0.7 * bad, Reason::ServiceStatus), ..w }),
    scenario("broken streams", Kind::BrokenStreams, |w, _, bad| World { failing: (0.3 + 0.7 * bad, Reason::CutReply), ..w }),
    scenario("an unseen wait", Kind::SlowerService, |w, _, bad| World { unseen: 0.7 + bad, ..w }),
    scenario("an unseen wait, and more load", Kind::SlowerService, |w, _, bad| World { unseen: 0.7 + bad, rate: 2.0 * w.rate, ..w }),
    scenario("an unseen wait, and slightly slower calls", Kind::SlowerService, |w, _, bad| World { unseen: 0.8 + bad, call: 2.0 * w.call, ..w }),
    scenario("one endpoint's unseen wait", Kind::SlowEndpoint, |w, _, bad| World { unseen_of_orders: 0.7 + bad, ..w }),
];
