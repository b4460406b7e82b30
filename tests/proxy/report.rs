//! `truetail report`, on files and on running proxies.

use std::fs;

use serde_json::Value;

use crate::support::*;

const DATA: &str = "tests/data";

async fn report(words: &str) -> Value {
    let (code, json, errors) = command(&format!("report --format json {words}")).await;
    assert_eq!(code, 0, "{errors}");
    serde_json::from_str(&json).unwrap()
}

fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() <= 0.001, "{found}, not {expected}");
}

#[tokio::test]
async fn one_slow_request_in_a_hundred_is_not_averaged_away() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rows: String = (0..6000)
        .map(|index| format!("{},{}\n", index / 20, if index % 100 == 50 { 3000 } else { 50 }))
        .collect();
    fs::write(&file, rows).unwrap();
    let words = format!("{} --unit ms", file.path().display());
    let found = report(&format!("{words} --expected-interval 50ms")).await;
    assert_eq!(
        (&found["count"], &found["findings"], found["parts"].as_array().unwrap().len()),
        (&6000.into(), &Value::Array(vec![]), 5)
    );
    assert_near(&found["mean"], 0.0795);
    assert_near(&found["honest"]["99.9"], 3.0);
    assert_near(&found["served"]["99"], 0.05);
    assert_eq!(
        (&found["doubtful"][0]["percentile"], &found["corrected"]["count"]),
        (&"99.9".into(), &(6000 + 60 * 59).into())
    );
    let (code, text, _) = command(&format!("report {words} --objective 100ms")).await;
    assert!(
        code == 0 && text.contains("18.2%") && text.contains("~3.00 s") && text.contains("79.5 ms"),
        "{text}"
    );
    assert_eq!(command(&format!("report {words} --objective 100ms --objective-ratio 0.999")).await.0, 1);
}

#[tokio::test]
async fn a_file_written_by_k6_gives_the_percentiles_of_its_sorted_samples() {
    let packed = fs::File::open(format!("{DATA}/k6.json.gz")).unwrap();
    let points = serde_json::Deserializer::from_reader(flate2::read::GzDecoder::new(packed))
        .into_iter::<Value>()
        .map(Result::unwrap);
    let durations = points
        .filter(|each| each["metric"] == "http_req_duration")
        .filter_map(|each| each["data"]["value"].as_f64());
    let mut sorted: Vec<f64> = durations.collect();
    sorted.sort_by(f64::total_cmp);
    let found = report(&format!("{DATA}/k6.json.gz")).await;
    assert!(found["count"] == sorted.len() && sorted.len() >= 300);
    for (label, per_mille) in [("50", 500), ("95", 950), ("99", 990), ("99.9", 999), ("100", 1000)] {
        assert_near(&found["served"][label], sorted[(sorted.len() * per_mille).div_ceil(1000) - 1] / 1e3);
    }
}

#[tokio::test]
async fn version_1_of_the_snapshot_and_the_access_log_are_read_whole() {
    let (snapshot, log) =
        (report(&format!("{DATA}/snapshot-v1.json")).await, report(&format!("{DATA}/access-v1.log")).await);
    assert_eq!(
        (&snapshot["count"], &snapshot["outcomes"]["error"], &snapshot["honest"]["100"]),
        (&1103.into(), &3.into(), &60.0.into())
    );
    assert_eq!(snapshot["capacity"][0]["workers"]["value"], 2.0);
    assert_eq!(
        (&log["count"], &log["outcomes"]["error"], &log["honest"]["100"]),
        (&12.into(), &3.into(), &60.0.into())
    );
}

#[tokio::test]
async fn a_proxy_its_snapshot_and_its_log_agree_and_a_fleet_is_merged() {
    let (service, name) = (Service::start().await.0, "<b>*a*|");
    let settings =
        format!("access_log = 'access.log'\nobjective_ratio = 0.9\n[[route]]\nname = '{name}'\npath = '/'");
    let (fast, slow) = (Proxy::start(service, &settings).await, Proxy::start(service, "").await);
    for index in 0..300 {
        fast.get(if index == 0 { "/?status=500" } else { "/" }).await;
    }
    slow.get("/?ms=2000").await;
    slow.settled("ok=1").await;
    eventually("the log", async || {
        fs::read_to_string(fast.file("access.log")).unwrap().lines().count() == 300
    })
    .await;
    fs::write(fast.file("saved.json"), fast.snapshot().await.to_string()).unwrap();
    let live = report(&format!("http://{}", fast.admin)).await;
    for file in ["saved.json", "access.log"] {
        let saved = report(&fast.file(file).display().to_string()).await;
        assert!(
            ["count", "served", "honest", "outcomes", "targets"].iter().all(|key| saved[key] == live[key]),
            "{saved} for {live}"
        );
    }
    let fleet = report(&format!("{} {}/metrics", fast.admin, slow.admin)).await;
    assert_eq!((&fleet["count"], &fleet["parts"][1]["count"]), (&301.into(), &1.into()));
    assert!(
        fleet["average_of_p99s"].as_f64() >= Some(1.0)
            && fleet["honest"]["99"].as_f64() < fleet["average_of_p99s"].as_f64()
    );
    for (format, escaped) in [("html", "&lt;b&gt;*a*|"), ("markdown", r"\<b\>\*a\*\|")] {
        let page = command(&format!("report {} --format {format}", fast.admin)).await.1;
        assert!(page.contains(escaped) && !page.contains(name), "{format}");
    }
    let closed = unused_port();
    let (code, text, errors) =
        command(&format!("report {} http://{}", fast.admin, closed.local_addr().unwrap())).await;
    let port = closed.local_addr().unwrap().port().to_string();
    assert!(
        code == 1 && text.contains("1 of 2 sources") && text.contains(&port) && errors.contains(&port),
        "{text}{errors}"
    );
}

#[tokio::test]
async fn a_failure_is_a_miss_even_where_its_charge_is_within_the_objective() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("duration_ms,status\n5,500\n{}", "5,200\n".repeat(49))).unwrap();
    let table = file.path().display().to_string();
    for (source, ratio) in
        [(table, 0.98), (format!("{DATA}/snapshot-v1.json"), 0.997), (format!("{DATA}/access-v1.log"), 0.75)]
    {
        let code = async |ratio| {
            command(&format!("report {source} --objective 2m --objective-ratio {ratio}")).await.0
        };
        assert_eq!([code(ratio).await, code(ratio + 0.001).await], [0, 1], "{source}");
    }
    let (code, _, errors) = command("ramp 127.0.0.1:1 --rates 1 --objective 10s").await;
    assert!(code == 2 && errors.contains("--timeout"), "{errors}");
}

#[tokio::test]
async fn the_live_page_counts_such_a_failure_too() {
    let settings = "timeout = '20s'\nobjective = '30s'\nobjective_ratio = 0.9";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    for _ in 0..9 {
        proxy.get("/").await;
    }
    for (errors, verdict, is_marked) in [(1, "is met", false), (2, "too many unserved requests", true)] {
        proxy.get("/?status=500").await;
        proxy.settled(&format!("ok=9 error={errors}")).await;
        let view: Value = serde_json::from_str(&get(proxy.admin, "/page/view").await.body).unwrap();
        let shown = |place: &str| view["fragments"][place].as_str().unwrap().to_owned();
        assert!(shown("verdict").contains(verdict), "{}", shown("verdict"));
        assert_eq!(shown("routes").contains("missed"), is_marked);
    }
}

#[tokio::test]
async fn no_further_source_loosens_a_routes_objective() {
    let service = Service::start().await.0;
    let strict = Proxy::start(service, "objective = '50ms'").await;
    let lax = Proxy::start(service, "objective = '10s'").await;
    for proxy in [&strict, &lax] {
        proxy.get("/?ms=100").await;
        proxy.settled("ok=1").await;
    }
    fs::write(lax.file("quick.csv"), "duration_ms,status\n5,200\n").unwrap();
    for other in [lax.admin.to_string(), lax.file("quick.csv").display().to_string()] {
        assert_eq!(
            report(&format!("{other} {}", strict.admin)).await["verdict"]["state"],
            "unwell",
            "{other}"
        );
    }
}

#[tokio::test]
async fn the_last_part_of_a_snapshot_shows_a_hang() {
    let settings = "objective = '100ms'\n[[route]]\nname = 'a'\npath = '/a'";
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    proxy.get("/a").await;
    pause(4000).await;
    proxy.get("/a").await;
    let _hanging = proxy.ask("GET /a?ms=60000", &[]).await;
    pause(3000).await;
    let found = report(&format!("{} --since 5s", proxy.admin)).await;
    assert!(found["limitations"].to_string().contains("a part of a snapshot"), "{found}");
    assert_eq!(found["verdict"]["state"], "unwell");
}

#[tokio::test]
async fn a_log_that_is_filtered_only_later_says_so() {
    let (file, whole) = (
        tempfile::NamedTempFile::new().unwrap(),
        fs::read_to_string(format!("{DATA}/access-v1.log")).unwrap(),
    );
    fs::write(&file, whole.clone() + &whole.replace(r#""filter":"all""#, r#""filter":"slow""#)).unwrap();
    assert!(
        report(&file.path().display().to_string()).await["limitations"].to_string().contains("only slow")
    );
}
