//! What we rely on in hyper's server, and its documentation does not promise. If one of these tests fails after an
//! upgrade, the code that its comment names must change.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

static BODY: [u8; 4] = *b"body";

#[derive(Debug, PartialEq)]
enum Call {
    /// hyper asks for more than the request's bytes.
    Read,
    Write(String),
    /// hyper passes on the reply's body at the address at which it got it.
    WriteInPlace,
    Flush,
}

struct Wire<'a> {
    input: &'a [u8],
    calls: &'a RefCell<Vec<Call>>,
}

impl AsyncRead for Wire<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.input.is_empty() {
            self.calls.borrow_mut().push(Call::Read);
            return Poll::Pending;
        }
        buffer.put_slice(std::mem::take(&mut self.input));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    /// It takes one piece at a time, so that a flush between two would show.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let call = match pieces[0].as_ptr() == BODY.as_ptr() {
            true => Call::WriteInPlace,
            false => Call::Write(String::from_utf8_lossy(&pieces[0]).into_owned()),
        };
        self.calls.borrow_mut().push(call);
        Poll::Ready(Ok(pieces[0].len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.calls.borrow_mut().push(Call::Flush);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

struct Run {
    calls: Vec<Call>,
    end: Poll<hyper::Result<()>>,
    unused: Bytes,
}

/// Gives hyper these bytes. The service reads the body, and then answers with these header fields.
fn run(input: &str, fields: &[(&str, &str)]) -> Run {
    let calls = RefCell::default();
    let service = service_fn(async |request: Request<Incoming>| {
        request.into_body().collect().await.unwrap();
        let head = fields.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
        Ok::<_, Infallible>(head.body(Full::new(Bytes::from_static(&BODY))).unwrap())
    });
    let wire = TokioIo::new(Wire { input: input.as_bytes(), calls: &calls });
    let mut hyper =
        Builder::new().writev(true).half_close(true).auto_date_header(false).serve_connection(wire, service);
    let mut polls = (0..5).map(|_| Pin::new(&mut hyper).poll(&mut Context::from_waker(Waker::noop())));
    let end = polls.find(Poll::is_ready).unwrap_or(Poll::Pending);
    Run { calls: calls.take(), end, unused: hyper.into_parts().read_buf }
}

impl Run {
    fn position(&self, call: Call) -> Option<usize> {
        self.calls.iter().position(|each| *each == call)
    }

    fn writes(&self) -> Vec<&str> {
        self.calls
            .iter()
            .filter_map(|call| if let Call::Write(text) = call { Some(&text[..]) } else { None })
            .collect()
    }
}

const WHOLE_REQUESTS: [&str; 3] = [
    "GET / HTTP/1.1\r\n\r\n",
    "PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx",
    "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nA: b\r\n\r\n",
];

/// `State::ask_for_bytes` takes such a read for the decision to keep the connection.
#[test]
fn hyper_reads_beyond_a_request_only_after_its_reply_and_only_to_keep_the_connection() {
    for request in WHOLE_REQUESTS {
        let kept = run(request, &[]);
        assert!(
            kept.position(Call::Read).unwrap() > kept.position(Call::WriteInPlace).unwrap(),
            "{:?}",
            kept.calls
        );
        assert!(kept.end.is_pending());
        let closed = run(request, &[("connection", "close")]);
        assert!(closed.position(Call::Read).is_none() && matches!(closed.end, Poll::Ready(Ok(()))));
    }
}

/// `State::note_unused` closes a connection on which this does not hold.
#[test]
fn hyper_leaves_no_byte_of_a_whole_request_unused_and_gives_back_any_other() {
    for request in WHOLE_REQUESTS {
        assert_eq!(run(request, &[]).unused, "");
        assert_eq!(run(&format!("{request}GET"), &[]).unused, "GET");
    }
}

/// `Shared::poll_flush` takes a flush to mean that hyper holds nothing, and `Bypass` knows its placeholder by address.
#[test]
fn hyper_writes_a_body_from_where_it_lies_and_flushes_only_when_it_has_written_all() {
    let mut calls = run(WHOLE_REQUESTS[0], &[]).calls;
    calls.drain(..calls.iter().take_while(|call| **call == Call::Flush).count());
    assert!(matches!(calls[..3], [Call::Write(_), Call::WriteInPlace, Call::Flush]), "{calls:?}");
}

/// `State::judge_write` swallows these very bytes.
#[test]
fn hyper_says_continue_by_itself_when_a_body_is_read() {
    let run = run("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n", &[]);
    assert_eq!(run.writes(), ["HTTP/1.1 100 Continue\r\n\r\n"]);
}

/// `State::judge_write` swallows this reply, and `State::note_hyper_end` has ours sent.
#[test]
fn hyper_answers_a_bad_head_by_itself_and_then_ends_with_the_error() {
    let run = run("GET / HTTP/1.1\r\nBad Name: a\r\n\r\n", &[]);
    assert!(matches!(run.writes()[..], [reply] if reply.starts_with("HTTP/1.1 400 ")));
    assert!(matches!(run.end, Poll::Ready(Err(error)) if error.is_parse()));
}

/// `stand_ins.rs` is needed for as long as this holds.
#[test]
fn hyper_refuses_an_odd_target_and_takes_its_stand_in() {
    assert!(matches!(run("GET /<a> HTTP/1.1\r\n\r\n", &[]).end, Poll::Ready(Err(_))));
    assert!(run("GET /_a_ HTTP/1.1\r\n\r\n", &[]).writes()[0].starts_with("HTTP/1.1 200 "));
}
