//! One small service, measured in seven ways at once.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::database::Database;
use super::rig::{self, ANY_PORT, client};
use crate::base::text::{self, setting};
use crate::base::time::{MILLISECOND, Nanos, SECOND, from_seconds, seconds};
use crate::cli::terminal::{print, progress_bar, say};
use crate::config::value;
use crate::load::{self, Call};
use crate::measure::{Distribution, Outcome, Percentile};
use crate::proxy::upstream::client::Client;
use crate::report::dependency_tables;
use crate::report::render::page::{Block, Page};
use crate::sys::clock;

const RATE: f64 = 200.0;
const WORKERS: usize = 4;
const USUAL: Nanos = 5 * MILLISECOND;
const SLOW: Nanos = 50 * MILLISECOND;
const PAUSE: Nanos = 500 * MILLISECOND;
const PAUSE_EVERY: Nanos = 10 * SECOND;
const FIRST_PAUSE: Nanos = 2 * SECOND;
/// The closed-loop client goes past the proxy. Its requests take as long as the others, but make no calls, since those
/// would be put down to the proxy's requests.
const DIRECT: &str = "/direct";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How long to measure, from 1s to 50s
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = duration)]
    duration: Nanos,
    /// After the table, keep the service, the proxy and the load running, to be scraped
    #[arg(long)]
    keep_running: bool,
    /// The proxy's traffic port [default: any free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// The proxy's admin port [default: 127.0.0.1:9925 with --keep-running, else any free port]
    #[arg(long, value_name = "ADDRESS")]
    admin: Option<String>,
}

/// The run must fit into the one-minute window that the table reads.
fn duration(text: &str) -> Result<Nanos, String> {
    Some(value::time(text)?)
        .filter(|time| (SECOND..=50 * SECOND).contains(time))
        .ok_or_else(|| "give 1s to 50s".to_owned())
}

/// It has a few workers, a database that is slow for a tenth, and a periodic pause, as a garbage collector makes.
struct Service {
    /// What its own instrumentation would show: the time from a worker's taking a request to its answer.
    own_view: RefCell<Distribution>,
    workers: Semaphore,
    database: Database,
    started: Nanos,
}

impl Service {
    async fn work(self: Rc<Self>, is_direct: bool) -> Result<()> {
        let _worker = self.workers.acquire().await;
        let began = clock::now();
        let time = if fastrand::u8(0..10) == 0 { SLOW } else { USUAL };
        if is_direct {
            sleep(Duration::from_nanos(time)).await;
        } else {
            self.database.query(time).await?;
        }
        let into_pause = (clock::now() + PAUSE_EVERY - FIRST_PAUSE - self.started) % PAUSE_EVERY;
        if into_pause < PAUSE {
            sleep(Duration::from_nanos(PAUSE - into_pause)).await;
        }
        self.own_view.borrow_mut().record(clock::now() - began);
        Ok(())
    }
}

pub async fn demonstrate(args: &Args) -> Result<()> {
    let service = Rc::new(Service {
        own_view: RefCell::default(),
        workers: Semaphore::new(WORKERS),
        database: Database::start(WORKERS).await?,
        started: clock::now(),
    });
    let serving = service.clone();
    let upstream = rig::start_service(move |path| serving.clone().work(path == DIRECT))?;
    let admin = args.admin.as_deref().or((!args.keep_running).then_some(ANY_PORT));
    let mut flags = vec![("listen", args.listen.as_deref().unwrap_or(ANY_PORT))];
    flags.extend(admin.map(|admin| ("admin", admin)));
    let (listen, admin) = rig::start_proxy(upstream, &flags, vec![service.database.named()])?;
    say(&format!(
        "A service with {WORKERS} workers waits {} for its database, and {} for one request in ten. Every {} it pauses for {}.\n\
         Sending {RATE} requests a second through truetail for {}; watch at http://{admin}/",
        setting(USUAL),
        setting(SLOW),
        setting(PAUSE_EVERY),
        setting(PAUSE),
        setting(args.duration),
    ));
    let users = Rc::new(client(listen, "/")?);
    let calls = Rc::new(RefCell::new(Vec::new()));
    let progress = progress_bar(args.duration);
    let collected = calls.clone();
    let shown = progress.clone();
    let open_loop = load::open_loop(&users, load::poisson(RATE, args.duration, 1), move |call| {
        collected.borrow_mut().push(call);
        shown.set_position(shown.position().max(call.due));
        shown.set_message(format!("{} requests", collected.borrow().len()));
    });
    let (sent, closed_loop) = tokio::join!(open_loop, closed_loop(client(upstream, DIRECT)?, args.duration));
    progress.finish_and_clear();
    sent?;
    let exported = exported_p99(admin).await?;
    print(&table(&calls.borrow(), &service.own_view.borrow(), &closed_loop, exported)?)?;
    print(&inside(admin, &service.database).await?)?;
    if args.keep_running {
        say(&format!("\nStill running. Scrape http://{admin}/metrics, or stop with Ctrl-C."));
        load::open_loop(&users, load::poisson(RATE, Nanos::MAX / 2, 2), drop).await?;
    }
    Ok(())
}

/// Each request waits for the one before, as in most load testers. It goes straight to the service.
async fn closed_loop(client: Client, length: Nanos) -> Distribution {
    let mut times = Distribution::default();
    let end = clock::now() + length;
    while clock::now() < end {
        let sent = clock::now();
        client.call(&client.usual()).await;
        times.record(clock::now() - sent);
        sleep(Duration::from_millis(10)).await;
    }
    times
}

/// Reads the p99 from /metrics, as Prometheus would.
async fn exported_p99(admin: SocketAddr) -> Result<Nanos> {
    let series =
        r#"truetail_window_duration_seconds{route="default",view="honest",window="1m",percentile="99"} "#;
    let metrics = client(admin, "/metrics")?.fetch(1 << 20).await.context("cannot scrape the proxy")?;
    let value = String::from_utf8(metrics)?.lines().find_map(|line| line.strip_prefix(series)?.parse().ok());
    value.map(from_seconds).context("the proxy exports no p99")
}

/// What the proxy has seen of the service's inside.
async fn inside(admin: SocketAddr, database: &Database) -> Result<String> {
    let dataset = rig::dataset(admin).await?;
    let mut blocks: Vec<Block> =
        dataset.time_split().iter().flat_map(dependency_tables::time_split).collect();
    blocks.extend(dependency_tables::dependencies(&dataset.dependencies));
    let truth = text::time_or_dash(database.mean_call().map(seconds));
    blocks.push(Block::Text(format!("By the service's own clock, a call took {truth}.")));
    let parts = Page { title: "", blocks }.text();
    Ok(format!("\nWhere the time went, by what the kernel says of the service's connections:\n\n{parts}"))
}

fn table(
    calls: &[Call],
    own_view: &Distribution,
    closed_loop: &Distribution,
    exported: Nanos,
) -> Result<String> {
    let p99 = |times: &Distribution| times.percentile(Percentile::P99);
    let mut by_second = std::collections::BTreeMap::<u64, Distribution>::new();
    calls.iter().for_each(|call| by_second.entry(call.due / SECOND).or_default().record(call.time));
    let mut sorted: Vec<Nanos> = calls.iter().map(|call| call.time).collect();
    sorted.sort_unstable();
    let truth =
        *sorted.get(Percentile::P99.rank(sorted.len() as u64) as usize - 1).context("no request was sent")?;
    let rows = [
        ("The mean", sorted.iter().copied().collect::<Distribution>().mean()),
        ("p99 that the service sees of itself", p99(own_view)),
        ("p99 of a closed-loop client", p99(closed_loop)),
        ("p99 of per-second means", p99(&by_second.values().filter_map(Distribution::mean).collect())),
        ("Average of per-second p99s", by_second.values().filter_map(p99).collect::<Distribution>().mean()),
        ("truetail's p99", Some(exported)),
        ("p99 of the open-loop client: the truth", Some(truth)),
    ];
    let rows = rows.map(|(name, time)| match time {
        Some(time) => [
            name.to_owned(),
            format!("{:.1} ms", time as f64 / 1e6),
            format!("{:.0}%", 100.0 * time as f64 / truth as f64),
        ],
        None => [name, "-", "-"].map(str::to_owned),
    });
    let unserved = calls.iter().filter(|call| call.ending.outcome() != Outcome::Ok).count();
    Ok(format!(
        "\n{}\n{} requests, {unserved} unserved.\n",
        text::table(["Figure", "Shows", "Of the truth"], rows),
        calls.len()
    ))
}
