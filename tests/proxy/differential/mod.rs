//! Whole connections, generated from a seed. `fuzz/` runs the same harness on inputs of its own.

mod harness;

use std::sync::Arc;

use arbitrary::Unstructured;
use futures_util::future::join;
use harness::{Rig, SETTINGS, Witness, http1, http2};

use crate::support::*;

/// So many connections run at once. More would only make each slower.
const BATCH: u64 = 200;

async fn start(service_is_http2: bool) -> (Proxy, Rig) {
    let witness = Arc::new(Witness::default());
    let proxy =
        Proxy::start(witness.listen(service_is_http2), &format!("access_log = 'access'\n{SETTINGS}")).await;
    let rig = Rig::new(proxy.address, proxy.admin, &proxy.file("access"), witness).await;
    (proxy, rig)
}

fn scripts<T>(batch: u64, generate: impl Fn(&mut Unstructured) -> arbitrary::Result<T>) -> Vec<T> {
    let script = |seed| {
        let mut input = [0; 1024];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        generate(&mut Unstructured::new(&input)).unwrap()
    };
    (batch * BATCH..(batch + 1) * BATCH).map(script).collect()
}

/// `DIFFERENTIAL_BATCHES=100` makes a longer run.
fn batches(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("DIFFERENTIAL_BATCHES").map_or(usual, |count| count.parse().unwrap())
}

#[tokio::test]
async fn the_service_gets_what_a_plain_server_makes_of_an_http1_connection() {
    let (_proxy, mut rig) = start(false).await;
    for batch in batches(8) {
        http1::check(&mut rig, &scripts(batch, http1::Script::generate), millis(150)).await;
    }
}

#[tokio::test]
async fn http2_requests_arrive_whole_however_they_are_framed() {
    for service_is_http2 in [false, true] {
        let (_proxy, mut rig) = start(service_is_http2).await;
        for batch in batches(3) {
            let scripts = scripts(batch, |input| http2::Script::generate(input, service_is_http2));
            http2::check(&mut rig, &scripts, millis(40), false).await;
        }
    }
}

#[tokio::test]
async fn an_http2_request_that_meets_our_goaway_is_served_or_clearly_refused() {
    for batch in batches(4) {
        let service_is_http2 = batch % 2 == 0;
        let (proxy, mut rig) = start(service_is_http2).await;
        let scripts = scripts(batch, |input| http2::Script::generate(input, service_is_http2));
        let leave = async {
            pause(batch % 4 * 60).await;
            proxy.signal(rustix::process::Signal::USR1);
        };
        join(http2::check(&mut rig, &scripts, millis(80), true), leave).await;
    }
}
