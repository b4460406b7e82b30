//! Which endpoint, which request, and the routes that follow from them.

use serde_json::Value;

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

/// 200 requests, of which the ten for orders are slow.
async fn shop(settings: &str) -> Proxy {
    let proxy = Proxy::start(Service::start().await.0, &format!("objective = '400ms'\n{settings}")).await;
    let orders = (0..10).map(|id| {
        let proxy = &proxy;
        async move { proxy.get(&format!("/users/{id}/orders?ms=450&token=secret")).await }
    });
    futures_util::future::join_all(orders).await;
    for id in 0..63 {
        for target in [format!("/users/{id}"), "/users/me".to_owned(), "/wp-login.php?status=404".to_owned()]
        {
            proxy.get(&target).await;
        }
    }
    proxy.get("/reset/secret").await;
    proxy.settled("ok=200").await;
    proxy
}

/// Each part's name and count.
fn parts(report: &Value) -> Vec<String> {
    let parts = report["parts"].as_array().unwrap().iter();
    let mut parts: Vec<_> =
        parts.map(|part| format!("{} {}", part["name"].as_str().unwrap(), part["count"])).collect();
    parts.sort();
    parts
}

async fn report(words: &str) -> Value {
    let (_, output, complaints) = command(&format!("report --format json {words}")).await;
    serde_json::from_str(&output).expect(&complaints)
}

#[tokio::test]
async fn the_slow_endpoint_is_named_from_a_snapshot_a_fleet_and_a_log() {
    let proxy = shop("access_log = 'access.log'").await;
    let other = shop("").await;
    let log = proxy.file("access.log").display().to_string();
    let expected = |times: u64| {
        [
            ("GET /users/me", 63),
            ("GET /users/{id}", 63),
            ("GET /users/{id}/orders", 10),
            ("GET /{rare}/{rare}", 1),
            ("other", 63),
        ]
        .map(|(name, count)| format!("{name} {}", count * times))
    };
    for (sources, times) in
        [(proxy.admin.to_string(), 1), (format!("{} {}", proxy.admin, other.admin), 2), (log.clone(), 1)]
    {
        let report = report(&format!("{sources} --by endpoint")).await;
        assert_eq!(parts(&report), expected(times));
        let first = &report["findings"][0];
        assert!(first["endpoint"] == "GET /users/{id}/orders" && first["phase"] == "upstream", "{first}");

        let routes = command(&format!("routes {sources}")).await.1;
        let metrics = other.reload(&routes).await;
        assert_eq!(metrics.sum("config_last_reload_successful"), 1.0, "{routes}");
        assert_eq!(metrics.values("objective_seconds").len(), 4, "{routes}");
    }
    for path in ["/api/v1/snapshot", "/page/view", "/metrics"] {
        let shown = get(proxy.admin, path).await.body;
        assert!(!shown.contains("secret") && !shown.contains("wp-login"), "{path}");
    }
}

#[tokio::test]
async fn an_endpoint_that_only_hangs_is_named_with_its_ids() {
    let proxy =
        Proxy::start(Service::start().await.0, "objective = '50ms'\nrequest_id_header = 'Call-Id'").await;
    let headers = [&format!("traceparent: 00-{TRACE}-00f067aa0ba902b7-00"), "call-id: c-17"];
    let mut hanging = Vec::new();
    for id in 0..6 {
        hanging.push(proxy.ask(&format!("POST /export/{id}?ms=60000"), &headers).await);
    }
    proxy.until("inflight_stuck_requests", 6).await;
    let during = proxy.snapshot().await;
    assert!(during["endpoints"][0]["count"] == 6 && during["endpoints"][0]["misses"] == 6);
    leave(hanging).await;
    proxy.settled("abandoned=6").await;
    let after = proxy.snapshot().await;
    for request in [&during["routes"][0]["oldest_in_flight"][0], &after["slowest"][0]] {
        let name = ["method", "template", "trace_id", "request_id"].map(|field| request[field].as_str());
        assert_eq!(name, ["POST", "/export/{id}", TRACE, "c-17"].map(Some));
    }
    assert!(after["slowest"][0]["reason"] == "client_left" && after["endpoints"][0]["count"] == 6);
}

#[tokio::test]
async fn without_endpoints_no_path_is_on_the_admin_port() {
    let proxy = shop("endpoints = false").await;
    assert!(proxy.snapshot().await["slowest"][0]["duration"].as_f64().unwrap() >= 0.45);
    for path in ["/api/v1/snapshot", "/page/view"] {
        assert!(!get(proxy.admin, path).await.body.contains("users"), "{path}");
    }
}

#[tokio::test]
async fn routes_come_from_openapi_probe_paths_and_lists_and_follow_a_reload() {
    let proxy = Proxy::start(Service::start().await.0, "").await;
    let document = |more: &str| {
        format!(
            "swagger: '2.0'\nbasePath: /v1\npaths:\n  /pets/{{id}}: {{get: {{}}}}\n  /toys: {{get: {{}}}}\n{more}"
        )
    };
    let settings = "openapi = 'api.yaml'\nprobe_paths = ['/up', '/ready']\n[[route]]\nname = 'mine'\npath = ['/v1/{kind}', '/a,b']";
    std::fs::write(proxy.file("api.yaml"), document("")).unwrap();
    proxy.reload(settings).await;
    std::fs::write(proxy.file("api.yaml"), document("  /pets/{name}: {get: {}}\n  /a/b: {get: {}}")).unwrap();
    proxy.reload(settings).await;
    for target in ["/v1/pets/7", "/v1/toys", "/a,b", "/v1/a/b", "/up", "/ready"] {
        proxy.get(target).await;
    }
    let metrics = proxy.settled("ok=4").await;
    for (route, count) in [("GET /v1/pets/{id}", 1), ("GET /v1/a/b", 1), ("mine", 2), ("probe_paths", 2)] {
        let series =
            format!("truetail_requests_total{{route=\"{route}\",method=\"GET\",code=\"200\"}} {count}");
        assert!(metrics.0.contains(&series), "{series}");
    }
    eventually("the skipped one's name", async || proxy.log().contains("/v1/pets/{name}")).await;
    let (code, tables, warning) = command(&format!("routes {}", proxy.file("api.yaml").display())).await;
    assert!(code == 0 && tables.matches("[[route]]").count() == 3 && warning.contains("{name}"), "{warning}");
}

#[tokio::test]
async fn lean_series_stay_within_their_budget_and_lose_no_count() {
    let route = |n| format!("[[route]]\nname = 'r{n}'\npath = '/r{n}'\nobjective = '{}ms'\n", 1000 + n);
    let proxy = Proxy::start(
        Service::start().await.0,
        &format!("series = 'lean'\n{}", (0..40).map(route).collect::<String>()),
    )
    .await;
    for n in 0..40 {
        for status in [200, 404, 500] {
            proxy.get(&format!("/r{n}?status={status}")).await;
        }
    }
    let metrics = proxy.settled("ok=80 error=40").await;
    for (selector, value) in [
        ("failures_total route=r7", 1.0),
        ("failure_reasons_total reason=service_status", 40.0),
        ("window_requests view=served window=5m", 80.0),
    ] {
        assert_eq!(metrics.sum(selector), value, "{selector}");
    }
    let series: Vec<&str> =
        metrics.0.lines().filter(|line| !line.starts_with('#') && !line.contains("dependency=")).collect();
    let without_buckets = series
        .iter()
        .filter(|line| !line.contains("le=\"") || line.contains("+Inf") || line.contains("percentile"))
        .count();
    assert!(series.len() <= 3000 && without_buckets <= 1500, "{} and {without_buckets}", series.len());
    let printed = command(&format!("check {} --upstream=a:1", proxy.file("settings.toml").display())).await.1;
    let counts: Vec<usize> =
        printed.lines().last().unwrap().split(' ').filter_map(|word| word.parse().ok()).collect();
    for (counted, real) in counts.iter().zip([series.len() - 120, without_buckets - 120]) {
        assert!((real..real + 30).contains(counted), "{counted} for {real}");
    }
    assert_eq!(counts.len(), 2);
}

#[tokio::test]
async fn a_reload_switches_the_access_log_on_and_off() {
    let trust = "trusted_proxies = ['127.0.0.1', '10.0.0.0/8']\n";
    let proxy = Proxy::start(Service::start().await.0, trust).await;
    let headers = ["X-Forwarded-For: 203.0.113.9, 192.0.2.7, 10.1.1.1", "X-Request-Id: a\"b"];
    for (setting, path) in [
        ("", "/before/1"),
        ("access_log = 'a.log'", "/during/2"),
        ("", "/after/3"),
        ("access_log = 'a.log'", "/again/4"),
    ] {
        proxy.reload(&format!("{trust}{setting}")).await;
        proxy.ask(&format!("GET {path}"), &headers).await.reply().await;
    }
    let log = || std::fs::read_to_string(proxy.file("a.log")).unwrap();
    eventually("the last line", async || log().contains("again")).await;
    let fields = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap();
        ["template", "request_id", "forwarded_client"]
            .map(|field| entry[field].as_str().unwrap().to_owned())
            .join(" ")
    };
    assert_eq!(
        log().lines().map(fields).collect::<Vec<_>>(),
        ["/during/{id} a\"b 192.0.2.7", "/again/{id} a\"b 192.0.2.7"]
    );
    let refused = proxy.reload("access_log = 'no/folder.log'").await;
    assert_eq!(refused.sum("config_last_reload_successful"), 0.0);
}

/// A log of two minutes from noon, in which /pay takes `slow` seconds in the second minute.
fn write_log(folder: &std::path::Path, slow: f64) -> String {
    let line = |number: u32| {
        let (second, is_payment) = (number / 10, number.is_multiple_of(10));
        let time =
            if is_payment && second >= 60 { slow } else { 0.01 } * (1.0 + f64::from(number % 7) / 50.0);
        let entry = serde_json::json!({
            "version": 1, "time": format!("2026-12-25T12:{:02}:{:02}Z", second / 60, second % 60), "kind": "request",
            "route": "default", "pool": "default", "method": "GET", "path": if is_payment { "/pay" } else { "/look" },
            "code": "200", "outcome": "ok", "honest": if is_payment { time } else { 0.1 }, "objective": 0.5, "objective_ratio": 0.99,
            "timeout": 60, "phases": {"upstream": time}, "filter": "all",
        });
        format!("{entry}\n")
    };
    let path = folder.join(format!("{slow}.log"));
    std::fs::write(&path, (0..1200).map(line).collect::<String>()).unwrap();
    path.display().to_string()
}

#[tokio::test]
async fn a_period_is_chosen_and_an_endpoint_that_got_slower_fails_the_comparison() {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = [0.01, 0.03].map(|slow| write_log(folder.path(), slow));
    let part = report(&format!("{after} --since 2026-12-25T12:00:30 --until 2026-12-25T13:01+01:00")).await;
    assert_eq!((&part["count"], part["covers"]["to"].as_i64().unwrap() % 3600), (&300.into(), 59));
    assert_eq!(report(&format!("{after} --until 90000h")).await["count"], 0);

    assert_eq!(command(&format!("report {before} --baseline {before}")).await.0, 0);
    let (code, _, message) =
        command(&format!("report {after} --since 2026-12-25T12:01 --baseline {before}")).await;
    assert!(code == 1 && message.contains("baseline: GET /pay (p50"), "{message}");
    assert_eq!(command(&format!("report {after} --baseline {before} --tolerance 300")).await.0, 0);

    std::fs::write(folder.path().join("bare.csv"), "duration_ms\n1\n2\n").unwrap();
    let (code, _, message) =
        command(&format!("report {}/bare.csv --since 5m", folder.path().display())).await;
    assert!(code == 1 && message.contains("no times"), "{message}");
}
