//! With default settings, a stream is timed to its first token and judged by how it ends.

use crate::support::*;

const END: &str = "\r\n0\r\n\r\n";
const EVENTS: &str = "text/event-stream";
const LOGGED: &str = "objective = '1s'\naccess_log = 'access.log'";

async fn post(proxy: &Proxy) -> Peer {
    proxy.ask("POST /chat", &["Content-Length: 0"]).await
}

/// Sends the pieces, each after its pause, and then ends the reply or breaks it off.
async fn streaming(content_type: &'static str, pieces: &'static [(u64, &str)], ends: bool) -> String {
    let service = raw_service(move |mut peer| async move {
        peer.head().await;
        peer.begin_chunks(content_type).await;
        for (millis, piece) in pieces {
            pause(*millis).await;
            peer.chunk(piece).await;
        }
        if ends {
            peer.chunk("").await;
        }
    });
    service.await.to_string()
}

#[tokio::test]
async fn a_long_stream_is_no_miss_and_its_length_and_gap_are_kept() {
    const LINES: &[(u64, &str)] =
        &[(0, "{\"t\":1}\n"), (50, "{\"t\":2}\n"), (50, "{\"t\":3}\n"), (1200, "{\"t\":4}\n")];
    let run = async |content_type| {
        let proxy = Proxy::start(streaming(content_type, LINES, true).await, LOGGED).await;
        assert!(post(&proxy).await.until(END).await.ends_with(END));
        let metrics = proxy.settled("ok=1").await;
        assert_eq!(metrics.sum("objective_misses_total"), 0.0, "{content_type}");
        assert!(
            metrics.sum("stream_duration_seconds_sum") >= 1.3 && metrics.sum("phase_seconds_total") >= 1.3
        );
        assert!(metrics.sum("stream_longest_gap_seconds_sum") >= 1.0);
        let line = &proxy.access_lines(1).await[0];
        assert!(
            line["duration"].as_f64() >= Some(1.3) && line["honest"] == line["stream"]["latency"],
            "{line}"
        );
        assert_eq!(proxy.snapshot().await["endpoints"][0]["streams"]["length"]["count"], 1);
        let log = proxy.file("access.log");
        let (code, text, _) = command(&format!("report {} --objective 1s", log.display())).await;
        assert!(code == 0 && text.contains("longest gap"), "{text}");
    };
    futures_util::future::join_all(["application/x-ndjson", "application/json", "text/plain"].map(run)).await;
}

#[tokio::test]
async fn a_page_or_a_document_in_slow_chunks_is_no_stream() {
    const PIECES: &[(u64, &str)] = &[(0, "{\"a\":["), (100, "{},\n"), (100, "{},\n"), (100, "{}]}\n")];
    for content_type in ["text/html", "application/json"] {
        let proxy = Proxy::start(streaming(content_type, PIECES, true).await, "objective = '200ms'").await;
        post(&proxy).await.until(END).await;
        let metrics = proxy.settled("ok=1").await;
        assert_eq!((metrics.sum("objective_misses_total"), metrics.sum("streams_total")), (1.0, 0.0));
        assert!(metrics.values("stream_duration_seconds_count").is_empty());
    }
}

#[tokio::test]
async fn keep_alives_do_not_stop_the_clock_nor_hide_a_hang() {
    const PIECES: &[(u64, &str)] = &[(20, ": ping\n\n"); 1000];
    let proxy = Proxy::start(streaming(EVENTS, PIECES, true).await, "objective = '200ms'").await;
    let mut peer = post(&proxy).await;
    peer.until("ping").await;
    let metrics = proxy.until("inflight_stuck_requests", 1).await;
    assert_eq!(
        (metrics.sum("objective_misses_total"), metrics.sum("objective_long_replies_total")),
        (1.0, 0.0)
    );
    drop(peer);
    proxy.settled("abandoned=1").await;
}

#[tokio::test]
async fn broken_streams_reach_the_misses_and_the_verdict_with_any_clock() {
    let service = streaming(EVENTS, &[(0, "data: a\n\n"), (50, "data: b\n\n")], false).await;
    let headers = "[[route]]\nname = 'chat'\npath = '/chat'\nclock = 'headers'";
    for (routes, outcomes, lines) in [("", "error=6", 6), (headers, "ok=6", 12)] {
        let proxy = Proxy::start(&service, &format!("{LOGGED}\n{routes}")).await;
        for _ in 0..6 {
            assert!(!post(&proxy).await.rest().await.ends_with(END));
        }
        proxy.until("streams_total outcome=error", 6).await;
        let metrics = proxy.settled(outcomes).await;
        for counter in [
            "objective_requests_total",
            "objective_misses_total",
            "streams_broken_total",
            "failures_total reason=cut_reply",
        ] {
            assert_eq!(metrics.sum(counter), 6.0, "{counter}");
        }
        assert!(proxy.banner().await.contains("breaks streams off"));
        assert_eq!(proxy.log_lines("reason", "cut_reply")[0]["method"], "POST");
        proxy.access_lines(lines).await;
        for source in [proxy.admin.to_string(), proxy.file("access.log").display().to_string()] {
            let (code, json, _) = command(&format!("report {source} --objective 1s --format json")).await;
            let findings = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["findings"];
            assert!(
                code == 1 && findings[0]["kind"] == "broken_streams" && findings[1].is_null(),
                "{findings}"
            );
        }
    }
}

#[tokio::test]
async fn an_open_subscription_counts_at_once_holds_no_slot_and_may_be_left() {
    let service = streaming(EVENTS, &[(60_000, "data: a\n\n")], true).await;
    let proxy = Proxy::start(service, &format!("{LOGGED}\nmax_concurrency = 1\nmax_queue = 0")).await;
    let mut peers = Vec::new();
    for _ in 0..6 {
        peers.push(proxy.ask("GET /events", &[]).await);
        assert!(peers.last_mut().unwrap().head().await.contains("200"));
    }
    let metrics = proxy.until("streams_open", 6).await;
    assert!(metrics.is_at_rest() && metrics.sum("objective_requests_total") == 6.0);
    assert!(proxy.banner().await.contains("Every objective is met"));
    let view = get(proxy.admin, "/page/view?endpoint=GET+/events").await.body;
    assert!(view.contains("GET /events: first token"), "{view}");
    leave(peers).await;
    let metrics = proxy.settled("ok=6").await;
    for (counter, count) in [
        ("streams_total outcome=abandoned", 6.0),
        ("requests_total code=200", 6.0),
        ("objective_requests_total", 6.0),
        ("objective_misses_total", 0.0),
        ("failures_total", 0.0),
    ] {
        assert_eq!(metrics.sum(counter), count, "{counter}");
    }
}

#[tokio::test]
async fn a_set_clock_runs_to_the_last_byte() {
    let service = streaming("application/x-ndjson", &[(0, "{\"t\":1}\n"), (400, "{\"t\":2}\n")], true).await;
    let settings = "objective = '200ms'\n[[route]]\nname = 'chat'\npath = '/chat'\nclock = 'last_byte'";
    let proxy = Proxy::start(service, settings).await;
    post(&proxy).await.until(END).await;
    assert_eq!(proxy.settled("ok=1").await.sum("objective_misses_total"), 1.0);
}

#[tokio::test]
async fn a_connect_stream_is_judged_by_its_last_message() {
    const FAILED: &[(u64, &str)] =
        &[(0, "\0\0\0\0\x01a"), (200, "\x02\0\0\0\x1d{\"error\":{\"code\":\"internal\"}}")];
    const WELL: &[(u64, &str)] = &[(0, "\0\0\0\0\x01a"), (200, "\x02\0\0\0\x02{}")];
    for (pieces, outcomes) in [(WELL, "ok=1"), (FAILED, "error=1"), (&WELL[..1], "error=1")] {
        let proxy = Proxy::start(streaming("application/connect+proto", pieces, true).await, "").await;
        assert!(post(&proxy).await.until(END).await.ends_with(END));
        proxy.settled(outcomes).await;
    }
}

#[tokio::test]
async fn a_client_may_pause_between_its_messages_and_not_within_one() {
    let service = raw_service(async |mut peer| {
        peer.until(END).await;
        peer.send(OK).await;
    });
    let proxy = Proxy::start(service.await, "client_timeout = '1s'").await;
    let call = async |message: &str| {
        let headers = ["Content-Type: application/connect+proto", "Transfer-Encoding: chunked"];
        let mut peer = proxy.ask("POST /a.B/C", &headers).await;
        peer.chunk(message).await;
        pause(2000).await;
        peer.chunk("").await.reply().await.status
    };
    assert_eq!(tokio::join!(call("\0\0\0\0\x01a"), call("\0\0\0\0\x02a")), (200, 408));
}

#[tokio::test]
async fn in_a_dialogue_the_wait_for_the_first_answer_is_the_services() {
    for clock in ["auto", "last_byte"] {
        talk_with(clock).await;
    }
}

async fn talk_with(clock: &str) {
    let service = raw_service(async |mut peer| {
        let is_answered = peer.until("|").await.ends_with("a|");
        peer.begin_chunks("application/connect+proto").await;
        if is_answered {
            pause(600).await;
            peer.chunk("\0\0\0\0\x02b|").await;
        }
        peer.rest().await;
    });
    let settings =
        format!("objective = '300ms'\n[[route]]\nname = 'talk'\npath = '/a.B/Talk'\nclock = '{clock}'");
    let proxy = Proxy::start(service.await, &settings).await;
    let ask = async |message: &str| {
        let headers = ["Content-Type: application/connect+proto", "Transfer-Encoding: chunked"];
        let mut peer = proxy.ask("POST /a.B/Talk", &headers).await;
        peer.chunk(message).await;
        peer
    };
    let mut late = ask("\0\0\0\0\x02a|").await;
    late.until("b|").await;
    late.chunk("\0\0\0\0\0").await;
    proxy.until("objective_misses_total", 1).await;
    let _never_answered = ask("\0\0\0\0\x02x|").await;
    proxy.until("objective_misses_total", 2).await;
    proxy.until("inflight_stuck_requests", 1).await;
}
