//! Metrics and spans reach an OTLP receiver, and one that fails costs neither a count nor a request.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{ExponentialHistogramDataPoint, Metric};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use rustix::process::Signal;
use tokio::io::AsyncReadExt;

use crate::support::*;

const DELTAS: (&str, &str) = ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta");

struct Push {
    at: Instant,
    head: String,
    body: Vec<u8>,
    is_taken: bool,
}

#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<Push>>>);

impl Receiver {
    /// `answer` gives the status with any headers, and the body, for the push of this number to this path.
    async fn before(
        service: impl ToString,
        variables: &[(&str, &str)],
        answer: fn(&str, usize) -> (&'static str, Vec<u8>),
    ) -> (Proxy, Self) {
        let receiver = Receiver::default();
        let kept = receiver.clone();
        let address = raw_service(move |mut peer| {
            let kept = kept.clone();
            async move {
                let head = peer.head().await;
                let length = head.split("content-length: ").nth(1).unwrap().lines().next().unwrap();
                let mut body = vec![0; length.parse().unwrap()];
                peer.0.read_exact(&mut body).await.unwrap();
                let path = head.split(' ').nth(1).unwrap().to_owned();
                let (status, reply) = {
                    let mut all = kept.0.lock().unwrap();
                    let (status, reply) =
                        answer(&path, all.iter().filter(|each| each.head.contains(&path)).count());
                    all.push(Push { at: Instant::now(), head, body, is_taken: status.starts_with("200") });
                    (status, reply)
                };
                let head = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    reply.len()
                );
                peer.send([head.into_bytes(), reply].concat()).await;
            }
        });
        let mut command = truetail();
        command.env("OTEL_METRIC_EXPORT_INTERVAL", "200").envs(variables.iter().copied());
        let settings = format!("otlp = 'http://{}'\nobjective = '300ms'", address.await);
        (Proxy::start_with(command, service, &settings).await, receiver)
    }

    fn taken<T: Message + Default>(&self, path: &str) -> Vec<T> {
        let all = self.0.lock().unwrap();
        all.iter()
            .filter(|each| each.is_taken && each.head.contains(path))
            .map(|each| T::decode(&each.body[..]).unwrap())
            .collect()
    }

    fn metrics(&self) -> Vec<Vec<Metric>> {
        let pushes = self.taken::<ExportMetricsServiceRequest>("/v1/metrics").into_iter();
        pushes.map(|mut push| push.resource_metrics.remove(0).scope_metrics.remove(0).metrics).collect()
    }

    fn honest(&self) -> Vec<ExponentialHistogramDataPoint> {
        let named =
            self.metrics().into_iter().flatten().filter(|metric| metric.name == "truetail.honest.duration");
        named
            .flat_map(|metric| {
                if let Some(Data::ExponentialHistogram(all)) = metric.data {
                    all.data_points
                } else {
                    panic!()
                }
            })
            .collect()
    }

    fn spans(&self) -> Vec<Span> {
        let pushes = self.taken::<ExportTraceServiceRequest>("/v1/traces").into_iter();
        pushes.flat_map(|mut push| push.resource_spans.remove(0).scope_spans.remove(0).spans).collect()
    }
}

fn takes_all(_: &str, _: usize) -> (&'static str, Vec<u8>) {
    ("200 OK", Vec::new())
}

async fn stop(proxy: &mut Proxy) {
    proxy.signal(Signal::TERM);
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn the_last_total_has_every_request_in_the_bucket_of_its_time() {
    let variables =
        [("OTEL_SERVICE_NAME", "the-shop"), ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=open%20sesame")];
    let (mut proxy, receiver) = Receiver::before(Service::start().await.0, &variables, takes_all).await;
    for _ in 0..3 {
        proxy.get("/?status=500").await;
    }
    stop(&mut proxy).await;
    let last = receiver.honest().pop().unwrap();
    let buckets = last.positive.unwrap();
    let bound = |index: i32| 2f64.powf(f64::from(index) / f64::from(1 << last.scale));
    assert!(bound(buckets.offset) < 60.0 && 60.0 <= bound(buckets.offset + 1));
    assert_eq!((last.count, last.sum, buckets.bucket_counts), (3, Some(180.0), vec![3]));

    let mut names: Vec<String> =
        receiver.metrics().pop().unwrap().into_iter().map(|metric| metric.name).collect();
    names.sort();
    assert!(
        names.contains(&"truetail.requests".to_owned()) && names.windows(2).all(|pair| pair[0] != pair[1])
    );
    let push = &receiver.0.lock().unwrap()[0];
    assert!(
        push.head.contains("api-key: open sesame")
            && String::from_utf8_lossy(&push.body).contains("the-shop")
    );
    assert!(!proxy.log().contains("sesame"));
}

#[tokio::test]
async fn deltas_add_up_exactly_through_a_receiver_that_asks_for_patience() {
    let answer =
        |_: &str, number| (if number == 1 { "429 Slow\r\nRetry-After: 2" } else { "200 OK" }, Vec::new());
    let (mut proxy, receiver) = Receiver::before(Service::start().await.0, &[DELTAS], answer).await;
    for _ in 0..100 {
        assert_eq!(proxy.get("/?ms=30").await.status, 200);
    }
    assert_eq!(proxy.metrics().await.sum("otlp_failures_total signal=metrics"), 1.0);
    stop(&mut proxy).await;
    let points = receiver.honest();
    assert_eq!(points.iter().map(|point| point.count).sum::<u64>(), 100);
    assert!(points.windows(2).all(|pair| pair[0].time_unix_nano <= pair[1].start_time_unix_nano));
    let all = receiver.0.lock().unwrap();
    let pushes: Vec<&Push> = all.iter().filter(|each| each.head.contains("/v1/metrics")).collect();
    assert!(pushes[2].at - pushes[1].at >= millis(2000));
}

#[tokio::test]
async fn a_miss_is_a_span_in_its_trace_and_a_flood_of_them_is_bounded() {
    let (mut proxy, receiver) = Receiver::before(Service::start().await.0, &[], takes_all).await;
    let began = Instant::now();
    for id in 0..300 {
        proxy.get(&format!("/users/{id}?status=500")).await;
    }
    let parent = "traceparent: 00-0123456789abcdef0123456789abcdef-00f067aa0ba902b7-01";
    proxy.ask("GET /users/7?ms=400&key=secret", &[parent]).await.reply().await;
    stop(&mut proxy).await;
    let spans = receiver.spans();
    assert!(spans.len() as u64 <= 61 + 10 * began.elapsed().as_secs(), "{}", spans.len());
    let span =
        spans.iter().find(|span| span.parent_span_id == 0x00f0_67aa_0ba9_02b7_u64.to_be_bytes()).unwrap();
    assert_eq!((span.name.as_str(), span.trace_id[0], &span.status), ("GET /users/{id}", 1, &None));
    assert!(span.end_time_unix_nano - span.start_time_unix_nano >= 400_000_000);
    assert!(
        span.events.iter().any(|event| event.name == "upstream") && !format!("{spans:?}").contains("secret")
    );
}

#[tokio::test]
async fn what_is_refused_or_rejected_is_counted_and_not_sent_again() {
    let answer = |path: &str, _| match path {
        "/v1/traces" => {
            let partial_success =
                Some(ExportTracePartialSuccess { rejected_spans: 2, error_message: "too old".to_owned() });
            ("200 OK", ExportTraceServiceResponse { partial_success }.encode_to_vec())
        }
        _ => ("400 No", Vec::new()),
    };
    let (mut proxy, receiver) = Receiver::before(Service::start().await.0, &[DELTAS], answer).await;
    for _ in 0..3 {
        proxy.get("/?status=500").await;
    }
    let metrics = proxy.until("otlp_dropped_total signal=traces reason=rejected", 2).await;
    assert!(metrics.sum("otlp_dropped_total signal=metrics reason=rejected") > 0.0);
    stop(&mut proxy).await;
    assert_eq!(
        (receiver.spans().len(), proxy.log_lines("cause", "it answered 400 Bad Request").len()),
        (3, 1)
    );
    assert!(proxy.log().contains("too old"));
}

#[tokio::test]
async fn a_silent_receiver_holds_up_neither_requests_nor_the_exit() {
    let silent = raw_service(async |_peer| pause(60_000).await).await;
    let mut command = truetail();
    command.env("OTEL_METRIC_EXPORT_INTERVAL", "100").env("OTEL_EXPORTER_OTLP_TIMEOUT", "50000");
    let mut proxy = Proxy::start_with(command, Service::start().await.0, &format!("otlp = '{silent}'")).await;
    for _ in 0..20 {
        assert_eq!(proxy.get("/?ms=20").await.status, 200);
    }
    stop(&mut proxy).await;
    assert!(proxy.log().contains("did not take the last push"), "{}", proxy.log());
}

#[test]
fn the_headers_reach_a_service_only_if_they_are_not_ours_and_are_never_printed() {
    let said = |flags: &str, headers: &str| {
        let mut command = truetail();
        command
            .env("OTEL_EXPORTER_OTLP_HEADERS", headers)
            .args("--listen 127.0.0.1:0 --admin 127.0.0.1:0".split(' '));
        let (code, out, errors) = run(command.args(flags.split_whitespace()).args(["--", "/usr/bin/env"]));
        (code, (out + &errors).contains("sesame"))
    };
    let closed = unused_port();
    let otlp = format!("--otlp {}", closed.local_addr().unwrap());
    assert_eq!(
        [said("", "key=sesame"), said(&otlp, "key=sesame"), said(&otlp, "sesame")],
        [(0, true), (0, false), (2, false)]
    );
    assert_eq!(said("--otlp off", "key=sesame"), (0, true));
    assert_eq!(said("--otlp https://id:sesame@127.0.0.1", ""), (2, false));
}
