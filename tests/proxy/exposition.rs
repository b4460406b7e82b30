//! The three formats of /metrics, read back while traffic flows.

use std::io::Read;

use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model::MetricFamily;
use prost::Message;
use tokio::io::AsyncReadExt;

use crate::support::*;

const PROTOBUF: &str =
    "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";

/// The head, and the body without its gzip.
async fn scrape(proxy: &Proxy, accept: &str) -> (String, Vec<u8>) {
    let mut peer = Peer::connect(proxy.admin).await;
    let request = format!(
        "GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: {accept}\r\nAccept-Encoding: gzip\r\n\r\n"
    );
    let head = peer.send(request).await.head().await;
    let (mut packed, mut body) = (Vec::new(), Vec::new());
    peer.0.read_to_end(&mut packed).await.unwrap();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut body).unwrap();
    (head, body)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_scrape_under_load_is_consistent_and_no_counter_falls() {
    let proxy =
        Proxy::start(Service::start().await.0, "workers = 2\nmax_concurrency = 4\nmax_queue = 2").await;
    let clients = [(); 8].map(|()| {
        let address = proxy.address;
        tokio::spawn(async move {
            let mut peer = Peer::connect(address).await;
            for _ in 0..1500 {
                peer.ask("GET /", &[]).await.reply().await;
            }
        })
    });
    let (mut before, mut scrapes) = (std::collections::HashMap::new(), 0);
    loop {
        let was_last = clients.iter().all(|client| client.is_finished());
        let (body, mut ended, mut counted) = (scrape(&proxy, PROTOBUF).await.1, 0, 0.0);
        let mut rest = &body[..];
        while !rest.is_empty() {
            let family = MetricFamily::decode_length_delimited(&mut rest).unwrap();
            for metric in family.metric {
                let mut value = metric.counter.map(|counter| counter.value);
                if let Some(histogram) = metric.histogram {
                    let native = histogram
                        .positive_delta
                        .iter()
                        .scan(0, |count, delta| Some(*count + delta).inspect(|sum| *count = *sum));
                    assert_eq!(native.sum::<i64>() as u64 + histogram.zero_count, histogram.sample_count);
                    assert_eq!(histogram.bucket.last().unwrap().cumulative_count, histogram.sample_count);
                    ended += if family.name == "truetail_request_duration_seconds" {
                        histogram.sample_count
                    } else {
                        0
                    };
                    value = Some(histogram.sample_count as f64);
                }
                counted += value.filter(|_| family.name == "truetail_requests_total").unwrap_or(0.0);
                let series = format!("{}{:?}", family.name, metric.label);
                assert!(before.insert(series.clone(), value).flatten() <= value, "{series}");
            }
        }
        assert_eq!(ended as f64, counted);
        scrapes += 1;
        if was_last {
            break;
        }
    }
    assert!(scrapes > 1);
    proxy.until("requests_total", 12_000).await;
}

#[tokio::test]
async fn a_sampled_trace_is_the_exemplar_of_its_own_bucket() {
    let proxy = Proxy::start(Service::start().await.0, r#"buckets = ["20ms", "30s"]"#).await;
    let (sampled, unsampled) = ("a".repeat(32), "b".repeat(32));
    for (trace, flags) in [(&sampled, "01"), (&unsampled, "00")] {
        proxy
            .ask("GET /?ms=30", &[&format!("traceparent: 00-{trace}-{}-{flags}", "c".repeat(16))])
            .await
            .reply()
            .await;
    }
    proxy.settled("ok=2").await;
    let (head, body) =
        scrape(&proxy, "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;q=0.4").await;
    let text = String::from_utf8(body).unwrap();
    assert!(
        head.contains("application/openmetrics-text")
            && text.ends_with("# EOF\n")
            && !text.contains(&unsampled)
    );
    let marked: Vec<&str> = text.lines().filter(|line| line.contains(&sampled)).collect();
    assert!(marked.len() == 2 && marked.iter().all(|line| line.contains("le=\"30")), "{marked:?}");
    assert!(!proxy.metrics().await.0.contains(&sampled));
}
