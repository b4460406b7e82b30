//! hyper is the judge of what a message means.

use crate::wire::body::LARGEST_READ;
use std::future::poll_fn;
use std::pin::pin;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use proptest::prelude::*;
use tokio::io::duplex;
use tokio::task::spawn_local;

use super::oracle::{answering, check_reply, connection, read, read_by_hyper, request, run};

const HEAD: &str = "(HTTP/1\\.1 10[03] Wait\r\n(Link: a\r\n)?\r\n){0,2}HTTP/1\\.[0111] (200 OK|200 OK|200 Fine|204|304 |500 é)\r\n\
    ((X-A ?: ?[ab]{0,2}(\r\n[ \t]+c)?|Connection: (close|keep-alive))\r?\n){0,3}";
const LENGTH: &str = "(Content-Length: (0|5|5|5|005|5, 5|7|\\+5|-1|five||99999999999999999999)\r\n){0,2}";
const CHUNKED: &str = "Transfer-Encoding: (chunked|chunked|gzip, Chunked|chunked, gzip)\r\n\r\n\
    ((1|000000000000000001|1 |1;a=b)\r\n[a\r\n]\r\n|A\r\n0\r\n\r\nabcde\r\n){0,3}0\r\n(X-Sum: 7\r\n){0,2}\r\n";

fn replies() -> impl Strategy<Value = Vec<u8>> {
    (HEAD, LENGTH, prop_oneof![CHUNKED, "\r\nhello"]).prop_map(|(a, b, c)| [a, b, c].concat().into_bytes())
}

proptest! {
    #![proptest_config(crate::testing::seeded(1500))]

    #[test]
    fn a_reply_means_what_it_does_to_hyper_however_it_is_split_or_cut(
        mut reply in replies(),
        step in prop_oneof![1..9usize, Just(999)],
        cut in prop_oneof![3 => Just(0), 1 => 0..40usize],
        method in prop_oneof![5 => Just(Method::GET), 1 => Just(Method::HEAD)],
    ) {
        reply.truncate(reply.len().saturating_sub(cut));
        let (ours, theirs) = run(async {
            (read(answering(&reply, step), &method).await, read_by_hyper(answering(&reply, 999), &method).await)
        });
        prop_assert_eq!(ours.map(|(meaning, _)| meaning), theirs, "{}", reply.escape_ascii());
    }

    #[test]
    fn a_damaged_reply_is_accepted_only_if_hyper_reads_it_the_same(
        mut reply in replies(),
        step in prop_oneof![1..9usize, Just(999)],
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\0\r\n ;:,0f\xff"[..])), 1..3),
    ) {
        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut reply) = *byte);
        check_reply(&reply, step);
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn a_request_reaches_hyper_whole_whatever_framing_it_claimed(
        sizes in prop::collection::vec(prop_oneof![0..3usize, 4000..5000usize], 0..5),
        claim in prop::sample::select(&[("content-length", "1"), ("transfer-encoding", "gzip"), ("x-a", "b")][..]),
        room in prop_oneof![Just(50), Just(1 << 20)],
        chunked: bool,
    ) {
        let pieces: Vec<Bytes> = sizes.iter().zip(b'a'..).map(|(size, byte)| vec![byte; *size].into()).collect();
        let trailers = |names: &[&str]| names.iter().map(|name| (name.parse().unwrap(), 7.into())).collect::<HeaderMap>();
        let frames = pieces.iter().cloned().map(Frame::data).chain([Frame::trailers(trailers(&["x-sum"]))]);
        let body = match chunked {
            true => StreamBody::new(futures_util::stream::iter(frames.map(Ok).collect::<Vec<_>>())).boxed(),
            false => http_body_util::Full::from(pieces.concat()).map_err(|never| match never {}).boxed(),
        };
        let (tell, told) = std::sync::mpsc::channel();
        let service = service_fn(move |request: Request<Incoming>| {
            let tell = tell.clone();
            async move { tell.send(request.collect().await.unwrap()).map(|()| Response::new(Empty::<Bytes>::new())) }
        });
        let is_clean = run(async {
            let (near, far) = duplex(room);
            spawn_local(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(far), service));
let mut connection = connection(near);
let mut head = Request::put("/").header(claim.0, claim.1).body(()).unwrap().into_parts().0;
            connection.send(&mut head, None, body, LARGEST_READ, &mut None, |_, _| {}).await.is_ok() && connection.is_clean()
        });
        let got = told.try_recv().unwrap();
        prop_assert_eq!(got.trailers().cloned(), chunked.then(|| trailers(&["x-sum"])));
        prop_assert_eq!((got.to_bytes(), is_clean), (pieces.concat().into(), true));
    }
}

#[test]
fn a_connection_is_kept_only_where_the_next_reply_cannot_be_mistaken() {
    for (reply, is_kept) in [
        ("1 200 OK\r\nContent-Length: 1\r\n\r\na", true),
        ("1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: b\r\n\r\n", true),
        ("0 204 \r\nConnection: Keep-Alive\r\n\r\n", true),
        ("0 204 \r\n\r\n", false),
        ("1 204 \r\nConnection: a, Close\r\nConnection: keep-alive\r\n\r\n", false),
        ("1 204 \r\nContent-Length: 1\r\n\r\na", false),
        ("1 200 OK\r\nContent-Length: 1\r\n\r\nab", false),
        ("1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", false),
        ("1 200 OK\r\n\r\na", false),
    ] {
        let read =
            run(async { read(answering(format!("HTTP/1.{reply}").as_bytes(), 999), &Method::GET).await });
        assert_eq!(read.unwrap().1, is_kept, "{reply}");
    }
}

#[test]
fn a_reply_past_a_limit_fails() {
    let chunked = "Transfer-Encoding: chunked\r\n\r\n0";
    for (before, repeated, times, after) in [
        ("", "A: b\r\n", 1000, "\r\n"),
        ("A: ", "b", 250 << 10, "\r\n\r\n"),
        (chunked, ";", 60 << 10, "\r\n\r\n"),
        (chunked, "\r\nA: b", 1000, "\r\n\r\n"),
    ] {
        let passes = [times, 2 * times].map(|times| {
            let reply = format!("HTTP/1.1 200 OK\r\n{before}{}{after}", repeated.repeat(times));
            run(async { read(answering(reply.as_bytes(), 16 << 10), &Method::GET).await.is_some() })
        });
        assert_eq!(passes, [true, false], "{repeated}");
    }
}

#[test]
fn a_flood_of_interim_replies_lets_other_requests_run() {
    let reply = "HTTP/1.1 102 Processing\r\n\r\n".repeat(2000) + "HTTP/1.1 204 No Content\r\n\r\n";
    let seen = std::cell::Cell::new(0);
    let mut most_in_a_turn = 0;
    let head = run(async {
        let mut connection = connection(answering(reply.as_bytes(), reply.len()));
        let (mut head, body) = request(&Method::GET).into_parts();
        let mut upload = None;
        let mut sending = pin!(
            connection.send(&mut head, None, body, LARGEST_READ, &mut upload, |_, _| seen.update(|n| n + 1))
        );
        poll_fn(|cx| {
            let before = seen.get();
            let poll = sending.as_mut().poll(cx);
            most_in_a_turn = most_in_a_turn.max(seen.get() - before);
            poll
        })
        .await
    });
    assert_eq!((head.ok().map(|head| head.status), seen.get()), (Some(StatusCode::NO_CONTENT), 2000));
    assert!(most_in_a_turn <= 200, "{most_in_a_turn}");
}

#[test]
fn trailers_with_a_bare_line_feed_are_refused_as_hyper_refuses_them() {
    for trailers in ["X-Sum: 7\n\r\n", "X-Sum: 7\r\n\n", "\n"] {
        check_reply(
            format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n{trailers}").as_bytes(),
            5,
        );
    }
}
