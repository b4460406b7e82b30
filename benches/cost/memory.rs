//! Memory for each of many slow requests, beside nginx.

use std::sync::atomic::Ordering::SeqCst;

use tempfile::TempDir;

use crate::crowd::{Crowd, start_service};
use crate::rig::{Front, Rig};
use crate::support::{eventually, pause};

/// A limit on the requests at the service, which leaves the others in the queue.
const SLOTS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Load {
    Downloads,
    ChunkedDownloads,
    Uploads,
    Http2Downloads,
    QueuedHttp2Uploads,
    Hanging,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Truetail,
    TruetailToHttp2,
    Nginx,
}

const ROWS: [(&str, Load, Front, usize); 8] = [
    ("slow downloads", Load::Downloads, Front::Http1, 5000),
    ("slow chunked downloads", Load::ChunkedDownloads, Front::Http1, 5000),
    ("slow downloads by TLS", Load::Downloads, Front::Tls, 5000),
    ("slow uploads", Load::Uploads, Front::Http1, 5000),
    ("slow uploads by TLS", Load::Uploads, Front::Tls, 5000),
    ("unread downloads on one HTTP/2 connection", Load::Http2Downloads, Front::Http2, 2000),
    ("queued HTTP/2 uploads", Load::QueuedHttp2Uploads, Front::Http2, 1000),
    ("requests to a hung service", Load::Hanging, Front::Http1, 7000),
];

pub fn under_load() {
    let rig = Rig::new();
    for (name, load, front, count) in ROWS {
        let figure = |subject| {
            // A new runtime for each, whose end closes all its sockets.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            format!("{:.0}", runtime.block_on(kib_each(&rig, subject, load, front, count)))
        };
        // nginx has no queue.
        let nginx = if load == Load::QueuedHttp2Uploads { "none".to_owned() } else { figure(Subject::Nginx) };
        println!(
            "KiB for each of {count} {name}: {}; {} with an HTTP/2 service; nginx {nginx}",
            figure(Subject::Truetail),
            figure(Subject::TruetailToHttp2)
        );
    }
}

/// The growth of the proxy's peak, over the number of requests.
async fn kib_each(rig: &Rig, subject: Subject, load: Load, front: Front, count: usize) -> f64 {
    let folder = TempDir::new().unwrap();
    let (service, received) = start_service(folder.path(), subject == Subject::TruetailToHttp2);
    let is_queued = load == Load::QueuedHttp2Uploads;
    let limit = if is_queued { format!("max_concurrency = {SLOTS}") } else { String::new() };
    let proxy = match subject {
        Subject::Nginx => rig.streaming_nginx(&service, front),
        _ => rig.truetail_at(&service, &format!("{}\n{limit}", rig.settings_for(front))),
    };
    let before = proxy.peak_mib();
    let mut crowd = Crowd::new(proxy.port, (front == Front::Tls).then(|| rig.tls_connector()));
    match load {
        Load::Downloads => crowd.get(count, "/down").await,
        Load::ChunkedDownloads => crowd.get(count, "/down?chunked").await,
        Load::Uploads => crowd.upload_slowly(count).await,
        Load::Http2Downloads => crowd.get_by_http2(count).await,
        Load::QueuedHttp2Uploads => crowd.upload_by_http2(count).await,
        Load::Hanging => crowd.get(count, "/hang").await,
    }
    let expected = if is_queued { SLOTS } else { count };
    eventually("all are at the service", async || received.load(SeqCst) == expected).await;
    pause(3000).await;
    (proxy.peak_mib() - before) * 1024.0 / count as f64
}
