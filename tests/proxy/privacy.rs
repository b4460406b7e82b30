//! Who sees what on the admin port.

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const DETAILS: [&str; 3] = ["patients", "request-17", TRACE];

/// It has a request in flight, and has served and failed others.
async fn proxy_with_details(settings: &str) -> (Proxy, Peer) {
    let proxy = Proxy::start(Service::start().await.0, settings).await;
    let ids = ["X-Request-Id: request-17", &format!("traceparent: 00-{TRACE}-00f067aa0ba902b7-01")];
    for status in [200, 500].repeat(5) {
        proxy.ask(&format!("GET /patients/records?status={status}"), &ids).await.reply().await;
    }
    proxy.settled("ok=5 error=5").await;
    let hanging = proxy.ask("GET /patients/records?ms=60000", &ids).await;
    proxy.until("inflight_requests", 1).await;
    (proxy, hanging)
}

async fn everything(proxy: &Proxy, headers: &str) -> String {
    let mut all = String::new();
    let formats = [
        "application/openmetrics-text",
        "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited",
    ];
    for (path, accept) in [
        ("/api/v1/snapshot", "*/*"),
        ("/page/view", "*/*"),
        ("/metrics", formats[0]),
        ("/metrics", formats[1]),
    ] {
        let mut peer = Peer::connect(proxy.admin).await;
        let reply = peer
            .send(format!("GET {path} HTTP/1.1\r\nAccept: {accept}\r\n{headers}\r\n\r\n"))
            .await
            .reply()
            .await;
        assert_eq!(reply.status, 200);
        all += &reply.body;
    }
    all
}

#[tokio::test]
async fn details_need_a_host_on_loopback_or_the_token() {
    let (proxy, _hanging) = proxy_with_details("admin_token = 'sesame'").await;
    for (headers, sees) in [
        ("Host: localhost:9925", true),
        ("Host: [::1]", true),
        ("Host: shop.test\r\nAuthorization: bearer sesame", true),
        ("Host: shop.test", false),
        ("Host: localhost.shop.test", false),
        ("Host: 127.0.0.1.shop.test", false),
        ("Host: shop.test\r\nAuthorization: Bearer sesam", false),
        ("Host: localhost\r\nX-Forwarded-Proto: http", false),
    ] {
        let all = everything(&proxy, headers).await;
        assert_eq!(DETAILS.map(|detail| all.contains(detail)), [sees; 3], "{headers}");
        assert_eq!(all.contains("are withheld"), !sees, "{headers}");
        assert!(!all.contains("sesame"));
    }
}

/// Passes each request on to the admin port under another host's name.
async fn far_admin(proxy: &Proxy) -> std::net::SocketAddr {
    let admin = proxy.admin;
    raw_service(move |mut caller| async move {
        let head = caller.head().await.replace("127.0.0.1", "shop.test");
        caller.send(Peer::connect(admin).await.send(head).await.rest().await).await;
    })
    .await
}

#[tokio::test]
async fn a_report_from_afar_has_the_figures_and_with_the_token_the_rest() {
    let (proxy, _hanging) = proxy_with_details("admin_token = '-sesame'").await;
    let admin = far_admin(&proxy).await;
    let (status, report, _) = command(&format!("report {admin} {} --format json", proxy.admin)).await;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!((status, &report["outcomes"]["ok"]), (0, &10.into()));
    assert!(report["limitations"].to_string().contains("admin_token"));
    for words in [format!("routes {admin}"), format!("report {admin} --by endpoint")] {
        let (status, _, errors) = command(&words).await;
        assert!(status == 1 && errors.contains("admin_token"), "{errors}");
        assert!(command(&format!("{words} --admin-token -sesame")).await.1.contains("/patients/records"));
    }
}

#[test]
fn the_token_is_neither_printed_nor_passed_to_the_service() {
    let folder = tempfile::tempdir().unwrap();
    for line in
        ["admin_token = 'ses ame'", "admin_token = sesame", "admin_tokn = sesame", "admin_token = ['ses']"]
    {
        std::fs::write(folder.path().join("t.toml"), format!("upstream = 'a:1'\n{line}")).unwrap();
        let (status, _, errors) = run(truetail().current_dir(&folder).args(["check", "t.toml"]));
        assert!(status == 2 && errors.contains("admin_token") && !errors.contains("ses"), "{errors}");
    }
    let words = ["--listen=0", "--admin=0", "--log-level=debug", "--", "/usr/bin/env"];
    let (_, variables, log) = run(truetail().env("TRUETAIL_ADMIN_TOKEN", "sesame").args(words));
    assert!(variables.contains("PORT=") && !(variables + &log).contains("sesame"));
}

#[tokio::test]
async fn many_routes_make_the_series_lean_but_only_at_the_start() {
    let routes = |count: usize| {
        (0..count).map(|n| format!("[[route]]\nname = 'r{n}'\npath = '/{n}'\n")).collect::<String>()
    };
    let bounds = |metrics: Metrics| metrics.values("honest_duration_seconds_bucket route=r0").len();
    let (few, many) = (Proxy::start("a:1", &routes(20)).await, Proxy::start("a:1", &routes(21)).await);
    let full = bounds(few.metrics().await);
    assert!(bounds(many.metrics().await) < full);
    assert_eq!(bounds(few.reload(&routes(21)).await), full);
}
