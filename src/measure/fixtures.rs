//! Inputs and assertions for the tests of measurement.

use proptest::prelude::*;

use super::*;
use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// Times spread evenly over the orders of magnitude from nanoseconds to hours.
pub fn times() -> impl Strategy<Value = Nanos> {
    (0..44u32, any::<u64>()).prop_map(|(bits, noise)| noise % (1 << bits))
}

pub fn assert_agrees(distribution: &Distribution, mut raw: Vec<Nanos>) {
    raw.sort_unstable();
    assert_eq!(distribution.count(), raw.len() as u64);
    for percentile in Percentile::ALL {
        let rank = (raw.len() * (percentile.share() * 1000.0).round() as usize).div_ceil(1000);
        match (rank.checked_sub(1).map(|index| raw[index]), distribution.percentile(percentile)) {
            (Some(real), Some(shown)) => {
                assert!((real..=real + real / 1000 + MICROSECOND).contains(&shown), "{shown} for {real}");
            }
            (real, shown) => assert_eq!(real, shown),
        }
    }
}

pub fn rules() -> Rules {
    Rules {
        timeout: 60 * SECOND,
        objective: 500 * MILLISECOND,
        objective_ratio: 0.99,
        unserved: Reason::ALL.map(Reason::outcome).into(),
        abandon_grace: None,
        count_client_time: false,
    }
}

/// A ledger with one route, and the event with which a request to it begins.
pub fn ledger() -> (Ledger, Event) {
    let buckets = Buckets { bounds: Buckets::default_bounds(70 * SECOND, []), native_schema: 5 };
    let mut ledger =
        Ledger::new(Layout { buckets, windows: vec![60 * SECOND], window_labels: vec!["1m".into()] });

    let pool = ledger.define_pool("default", None);
    let route = ledger.define_route("default", &rules(), pool, false);
    (ledger, Event::Began { route, pool, kind: Kind::Timed, started: 0, identity: None })
}

pub fn sample(failure: Option<Reason>, time: Nanos) -> Sample {
    let mut phases = Phases::default();
    phases[Phase::Upstream] = time;
    Sample::of(failure, phases)
}

pub fn ended(failure: Option<Reason>, time: Nanos) -> Event {
    Event::Ended(Box::new(sample(failure, time)))
}
