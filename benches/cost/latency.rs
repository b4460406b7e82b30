//! What an open-loop client sees, through `truetail ramp`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::task::JoinSet;

use crate::rig::{self, Front, Rig, Server, TRUETAIL, alternate, wrk};
use crate::support::{Service, get, unused_port};

fn step(port: u16, target: &str, rate: f64, hold: &str) -> Value {
    let json = rig::output(&format!(
        "{} ramp 127.0.0.1:{port}{target} --rates {rate} --hold {hold} --format json",
        *TRUETAIL
    ));
    serde_json::from_str::<Value>(&json).unwrap()["steps"][0].take()
}

fn column(steps: &[Value], percentile: &str) -> Vec<f64> {
    assert!(steps.iter().all(|step| step["unserved_share"] == 0.0));
    steps.iter().map(|step| step["honest"][percentile].as_f64().unwrap()).collect()
}

pub fn added() {
    let rig = Rig::new();
    let proxies = rig.proxies(Front::Http1);
    let ports = [proxies[0].port, proxies[1].port, proxies[2].port, rig.service.port];
    let steps = alternate(&ports, |port| step(*port, "/a", 5000.0, "2s"));
    for percentile in ["50", "99"] {
        // Its median, since the noise of one direct round would be in every difference.
        let direct = rig::median(&column(&steps[3], percentile));
        let added = [0, 1, 2]
            .map(|index| column(&steps[index], percentile).iter().map(|time| time - direct).collect());
        rig::against_the_better_peer(
            &format!("p{percentile} added at 5,000 req/s, to {:.0} µs", direct * 1e6),
            &added,
        );
    }
}

pub fn under_scrapes() {
    let rig = Rig::new();
    let proxy = rig.truetail(&rig::routes(100));
    wrk(&format!("-c64 -d10s {} http://127.0.0.1:{}/", rig.round_the_routes(100), proxy.port));
    let [scraped, quiet] = alternate(&[true, false], |scraped| {
        while_scraping(&proxy, *scraped, || step(proxy.port, "/r1/7", 5000.0, "3s"))
    });
    let (scraped, quiet, began) = (column(&scraped, "99"), column(&quiet, "99"), Instant::now());
    let (size, micros) = (proxy.scrape() / 1024, rig::median(&quiet) * 1e6);
    println!(
        "p99 with 100 routes scraped each second: {} of {micros:.0} µs; a scrape takes {:.0?} and {size} KiB",
        rig::ratio(&scraped, &quiet),
        began.elapsed()
    );
}

fn while_scraping(proxy: &Server, scraped: bool, measure: impl Fn() -> Value) -> Value {
    let done = AtomicBool::new(!scraped);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let began = Instant::now();
                proxy.scrape();
                std::thread::sleep(Duration::from_secs(1).saturating_sub(began.elapsed()));
            }
        });
        let step = measure();
        done.store(true, Relaxed);
        step
    })
}

/// The capacity is what the service gives to as many direct connections as it has workers.
pub fn overload() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let rig = Rig::new();
    for (name, limit) in [("no limit", ""), ("auto", "max_concurrency = 'auto'")] {
        let shares = (0..3).map(|_| {
            let service = runtime.block_on(async { Service::new(10).listen(unused_port(), false).port() });
            let report = rig::output(&format!("wrk -t1 -c10 -d3s http://127.0.0.1:{service}/?ms=20"));
            let rate = report.split("Requests/sec:").nth(1).and_then(|rest| rest.split_whitespace().next());
            let capacity: f64 = rate.unwrap().parse().unwrap();
            let proxy = rig.truetail_for(service, &format!("objective = '250ms'\n{limit}"));
            100.0 * runtime.block_on(goodput(proxy.port, 3.0 * capacity)) / capacity
        });
        let [low, middle, high] = rig::quartiles(shares);
        println!("In time at three times the capacity, {name}: {middle:.1}% of it ({low:.1} to {high:.1})");
    }
}

/// Replies within 250 ms a second, from 5 s to 15 s into a surge whose callers give up after a second.
async fn goodput(port: u16, rate: f64) -> f64 {
    let start = tokio::time::Instant::now();
    let mut random = fastrand::Rng::with_seed(1);
    let mut calls = JoinSet::new();
    let mut offset = 0.0;
    while offset < 15.0 {
        let due = start + Duration::from_secs_f64(offset);
        tokio::time::sleep_until(due).await;
        calls.spawn(async move {
            let call = get(([127, 0, 0, 1], port).into(), "/?ms=20");
            let reply = tokio::time::timeout_at(due + Duration::from_secs(1), call).await;
            offset >= 5.0 && reply.is_ok_and(|reply| reply.status == 200) && due.elapsed().as_millis() < 250
        });
        offset -= (1.0 - random.f64()).ln() / rate;
    }
    calls.join_all().await.into_iter().filter(|is_counted| *is_counted).count() as f64 / 10.0
}
