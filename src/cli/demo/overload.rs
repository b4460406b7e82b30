//! The same surge sent to two copies of a service: one with no limit, and one with `max_concurrency = "auto"`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::rig::{self, ANY_PORT};
use crate::base::text::{self, setting};
use crate::base::time::{MILLISECOND, Nanos, SECOND, seconds};
use crate::cli::terminal::{print, progress_bar, say};
use crate::load::{self, Call};
use crate::measure::Outcome;
use crate::proxy::upstream::client::Ending;

const WORKERS: usize = 4;
const WORK: Nanos = 20 * MILLISECOND;
const OBJECTIVE: Nanos = 250 * MILLISECOND;
const CALLER_TIMEOUT: Nanos = SECOND;
const STEP: Nanos = 5 * SECOND;
/// The requests a second in each step.
const RATES: [f64; 7] = [100.0, 600.0, 600.0, 600.0, 100.0, 100.0, 100.0];

pub async fn demonstrate() -> Result<()> {
    say(&format!(
        "A service with {WORKERS} workers takes {} for a request, so it can serve about {} a second.\n\
         The objective is {}, and callers give up after {}. Two copies get the same surge.",
        setting(WORK),
        WORKERS as f64 / seconds(WORK),
        setting(OBJECTIVE),
        setting(CALLER_TIMEOUT),
    ));
    let progress = progress_bar(STEP * RATES.len() as u64);
    let runs = tokio::try_join!(surge(&[], &progress), surge(&[("max_concurrency", "auto")], &progress));
    progress.finish_and_clear();
    let (unlimited, automatic) = runs?;
    print(&table(&unlimited, &automatic))
}

async fn surge(limit: &[(&'static str, &str)], progress: &ProgressBar) -> Result<Vec<Call>> {
    let workers = Rc::new(Semaphore::new(WORKERS));
    let upstream = rig::start_service(move |_| {
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            sleep(Duration::from_nanos(WORK)).await;
            Ok(())
        }
    })?;
    let objective = setting(OBJECTIVE);
    let flags = [("listen", ANY_PORT), ("admin", ANY_PORT), ("objective", objective.as_str())];
    let (listen, _) =
        rig::start_proxy(upstream, &[&flags, limit, &[("dependencies", "false")]].concat(), Vec::new())?;
    let mut client = rig::client(listen, "/")?;
    client.timeout = CALLER_TIMEOUT;
    let schedule = (0..)
        .zip(RATES)
        .flat_map(|(step, rate)| load::poisson(rate, STEP, step).map(move |due| step * STEP + due));
    let calls = Rc::new(RefCell::new(Vec::new()));
    let collected = calls.clone();
    let progress = progress.clone();
    load::open_loop(&Rc::new(client), schedule, move |call| {
        collected.borrow_mut().push(call);
        progress.set_position(progress.position().max(call.due));
    })
    .await?;
    Ok(calls.take())
}

fn is_in_time(call: &Call) -> bool {
    call.ending.outcome() == Outcome::Ok && call.time <= OBJECTIVE
}

fn is_refused(call: &Call) -> bool {
    matches!(call.ending, Ending::Answered(status) if status.is_server_error())
}

fn table(unlimited: &[Call], automatic: &[Call]) -> String {
    let rows = (0..RATES.len() as u64).map(|step| {
        let rate = |calls: &[Call], counts: fn(&Call) -> bool| {
            let count = calls.iter().filter(|call| call.due / STEP == step && counts(call)).count();
            format!("{:.0}", count as f64 / seconds(STEP))
        };
        [
            format!("{} to {}", seconds(step * STEP), seconds((step + 1) * STEP)),
            rate(unlimited, |_| true),
            rate(unlimited, is_in_time),
            rate(automatic, is_in_time),
            rate(automatic, is_refused),
        ]
    });
    let in_time = |calls: &[Call]| calls.iter().filter(|call| is_in_time(call)).count();
    format!(
        "\nRequests a second:\n\n{}\nOf {} requests, {} were answered in time with no limit, and {} with \"auto\".\n",
        text::table(["Seconds", "Sent", "In time, no limit", "In time, auto", "Refused, auto"], rows),
        unlimited.len(),
        in_time(unlimited),
        in_time(automatic),
    )
}
