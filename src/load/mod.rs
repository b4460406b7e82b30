//! An open-loop load generator. It never waits for one reply before it sends the next request, and it times
//! each request from when it was due, so no stall of the target, or of itself, can hide.

pub mod ramp;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;

use crate::base::time::{Nanos, from_seconds};
use crate::proxy::upstream::client::{Client, Ending, Order};
use crate::sys::clock;
use crate::sys::net::descriptors;

const MAX_IN_FLIGHT: u64 = 20_000;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// When the request was due, from the start of the run.
    pub due: Nanos,
    /// How long it took, from when it was due.
    pub time: Nanos,
    /// How late the generator sent it.
    pub lag: Nanos,
    pub ending: Ending,
    /// The number that came with the request.
    pub endpoint: usize,
}

/// When independent users would send, at `rate` a second for `length`.
pub fn poisson(rate: f64, length: Nanos, seed: u64) -> impl Iterator<Item = Nanos> + Send {
    moments(Some(seed)).map(move |moment| from_seconds(moment / rate)).take_while(move |due| *due < length)
}

/// Gives `count` times within `length`. With a seed they fall as independent users would send, and without one evenly.
pub fn exactly(count: u64, length: Nanos, seed: Option<u64>) -> impl Iterator<Item = Nanos> + Send {
    let end = moments(seed).nth(count as usize).unwrap_or(1.0);
    moments(seed).take(count as usize).map(move |moment| (moment / end * length as f64) as Nanos)
}

/// Moments of arrival whose mean gap is 1.
fn moments(seed: Option<u64>) -> impl Iterator<Item = f64> + Send {
    let mut random = seed.map(fastrand::Rng::with_seed);
    let mut now = 0.0;
    std::iter::repeat_with(move || {
        now += random.as_mut().map_or(1.0, |random| -(1.0 - random.f64()).ln());
        now
    })
}

/// Sends the client's usual request at each time of `schedule`.
pub async fn open_loop(
    client: &Rc<Client>,
    schedule: impl Iterator<Item = Nanos> + Send + 'static,
    on_call: impl FnMut(Call) + 'static,
) -> std::io::Result<()> {
    open_loop_of(client, schedule, || (client.usual(), 0), on_call).await
}

/// Sends the `next` request at each time of `schedule`, until the client is stopped, and ends when all have ended.
pub async fn open_loop_of(
    client: &Rc<Client>,
    schedule: impl Iterator<Item = Nanos> + Send + 'static,
    mut next: impl FnMut() -> (Order, usize),
    on_call: impl FnMut(Call) + 'static,
) -> std::io::Result<()> {
    let start = clock::now();
    let (pace, mut dues) = mpsc::channel(1024);
    // A thread of its own, because the runtime's timers are up to a millisecond late.
    std::thread::Builder::new().name("pacer".to_owned()).spawn(move || {
        for due in schedule {
            std::thread::sleep(Duration::from_nanos((start + due).saturating_sub(clock::now())));
            if pace.blocking_send(due).is_err() {
                return;
            }
        }
    })?;
    let run = Rc::new((Cell::new(0), Notify::new(), RefCell::new(on_call)));
    let (in_flight, landed, on_call) = &*run;
    while let Some(due) = client.stop.run_until_cancelled(dues.recv()).await.flatten() {
        let lag = clock::now().saturating_sub(start + due);
        let (order, endpoint) = next();
        if in_flight.get() >= MAX_IN_FLIGHT.min(descriptors::client_limit()) {
            on_call.borrow_mut()(Call { due, time: lag, lag, ending: Ending::Unsent, endpoint });
            continue;
        }
        in_flight.update(|count| count + 1);
        let client = client.clone();
        let run = run.clone();
        spawn_local(async move {
            let ending = client.call(&order).await;
            let (in_flight, landed, on_call) = &*run;
            on_call.borrow_mut()(Call {
                due,
                time: clock::now().saturating_sub(start + due),
                lag,
                ending,
                endpoint,
            });
            in_flight.update(|count| count - 1);
            landed.notify_one();
        });
    }
    while in_flight.get() > 0 {
        landed.notified().await;
    }
    Ok(())
}
