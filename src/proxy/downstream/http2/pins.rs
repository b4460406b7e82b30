//! What we rely on in h2's server, and its documentation does not promise. If one of these tests fails after an
//! upgrade, the code that its comment names must change.

use std::cell::RefCell;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Buf;
use h2::server::{Builder, Connection, SendResponse};
use http::Response;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const FRAME_HEAD: usize = 9;

#[derive(Default)]
struct Seen {
    written: Vec<u8>,
    /// How much had been written at each flush.
    flushes: Vec<usize>,
    /// How many flushes there had been when the chunk was dropped, and how many bytes it still had.
    dropped: Option<(usize, usize)>,
}

struct Wire<'a> {
    input: &'a [u8],
    seen: &'a RefCell<Seen>,
}

impl AsyncRead for Wire<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.input.is_empty() {
            return Poll::Pending;
        }
        let count = self.input.len().min(buffer.remaining());
        buffer.put_slice(self.input.split_off(..count).unwrap());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire<'_> {
    /// It takes a few bytes at a time, so that a flush within a frame would show.
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = bytes.len().min(5);
        self.seen.borrow_mut().written.extend_from_slice(&bytes[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Seen { written, flushes, .. } = &mut *self.seen.borrow_mut();
        flushes.push(written.len());
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

struct Chunk<'a> {
    bytes: &'a [u8],
    seen: &'a RefCell<Seen>,
}

impl Buf for Chunk<'_> {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

impl Drop for Chunk<'_> {
    fn drop(&mut self) {
        let mut seen = self.seen.borrow_mut();
        seen.dropped = Some((seen.flushes.len(), self.bytes.len()));
    }
}

/// A connection's first bytes, with a GET for each of these paths.
fn requests(paths: &[&str]) -> Vec<u8> {
    let mut bytes = OPENING.to_vec();
    for (path, stream) in paths.iter().zip((1..).step_by(2)) {
        let block = [b"\x82\x86\x01\x01a\x04", &[path.len() as u8][..], path.as_bytes()].concat();
        bytes.extend([0, 0, block.len() as u8, 1, 5, 0, 0, 0, stream]);
        bytes.extend(block);
    }
    bytes
}

fn open<'a>(input: &'a [u8], seen: &'a RefCell<Seen>) -> Connection<Wire<'a>, Chunk<'a>> {
    match pin!(Builder::new().handshake(Wire { input, seen })).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(connection) => connection.unwrap(),
        Poll::Pending => panic!("the handshake waits"),
    }
}

/// Runs h2 until it rests, and gives the streams that it has handed over.
fn run<'a>(h2: &mut Connection<Wire<'a>, Chunk<'a>>) -> Vec<SendResponse<Chunk<'a>>> {
    let mut streams = Vec::new();
    while let Poll::Ready(Some(accepted)) = h2.poll_accept(&mut Context::from_waker(Waker::noop())) {
        streams.push(accepted.unwrap().1);
    }
    streams
}

/// Answers a request with one chunk of this size, and maybe resets the stream before h2 can write it.
fn reply(size: usize, resets: bool) -> Seen {
    let (input, body, seen) = (requests(&["/"]), vec![b'x'; size], RefCell::default());
    let mut h2 = open(&input, &seen);
    let mut stream = run(&mut h2).remove(0).send_response(Response::new(()), false).unwrap();
    stream.send_data(Chunk { bytes: &body, seen: &seen }, true).unwrap();
    if resets {
        stream.send_reset(h2::Reason::CANCEL);
    }
    run(&mut h2);
    run(&mut h2);
    seen.take()
}

/// `ReplyTracker` stops a reply's clock at that flush.
#[test]
fn h2_drops_a_chunk_so_that_the_next_flush_follows_its_last_byte() {
    for size in [10, 40_000] {
        let seen = reply(size, false);
        let (flushes, left) = seen.dropped.unwrap();
        assert_eq!((seen.flushes[flushes], left), (seen.written.len(), 0));
        assert!(seen.written.len() > size);
    }
}

/// `Chunk` knows by this that a reply was cut.
#[test]
fn h2_drops_the_chunk_of_a_reset_stream_unread() {
    assert_eq!(reply(40_000, true).dropped.unwrap().1, 40_000);
}

/// `SharedIo::poll_notice` writes a frame of its own there.
#[test]
fn h2_flushes_only_between_frames() {
    let seen = reply(40_000, false);
    let ends: Vec<usize> = std::iter::successors(Some(0), |start| {
        let length = seen.written.get(*start..start + 3)?.get_uint(3) as usize;
        Some(start + FRAME_HEAD + length)
    })
    .collect();
    assert!(ends.len() > 4 && seen.flushes.iter().all(|flush| ends.contains(flush)));
}

/// `stand_ins.rs` is needed for as long as this holds, and finds each original by this order.
#[test]
fn h2_refuses_an_odd_path_and_hands_the_others_over_in_order() {
    let (input, seen) = (requests(&["/a", "/<a>", "?", "/b"]), RefCell::default());
    let streams = run(&mut open(&input, &seen));
    assert_eq!(streams.iter().map(|each| each.stream_id().as_u32()).collect::<Vec<u32>>(), [1, 5, 7]);
}
