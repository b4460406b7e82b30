//! Follows the frames that a client sends, to see where each request begins.
//!
//! h2 tells neither when a head's first bytes came, nor of the requests that it refuses by itself.

use std::collections::VecDeque;

use crate::sys::net::{Arrival, Arrivals};
use crate::wire::frames::{CONTINUATION, END_HEADERS, FrameHeader, HEADER_SIZE, HEADERS, PREFACE};

const MAX_HEADS: usize = 1 << 16;

/// A request that has begun to arrive, and that h2 has not handed over.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub stream: u32,
    pub arrival: Arrival,
    pub whole: bool,
}

pub struct FrameScanner {
    pub heads: VecDeque<Head>,
    header: [u8; HEADER_SIZE],
    header_length: usize,
    header_arrival: Arrival,
    payload_left: usize,
    /// The stream whose head ends with the present frame.
    completing: Option<u32>,
    last_stream: u32,
}

impl FrameScanner {
    pub fn new() -> Self {
        FrameScanner {
            heads: VecDeque::new(),
            header: [0; HEADER_SIZE],
            header_length: 0,
            header_arrival: Arrival::default(),
            payload_left: PREFACE.len(),
            completing: None,
            last_stream: 0,
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8], arrivals: Arrivals) {
        let length = bytes.len();
        while !bytes.is_empty() {
            let used = if self.payload_left > 0 {
                let skipped = self.payload_left.min(bytes.len());
                self.payload_left -= skipped;
                skipped
            } else {
                // A frame is sent at once, so the last of a read came when the read's last byte did.
                let is_last =
                    FrameHeader::of(bytes).is_some_and(|frame| HEADER_SIZE + frame.length == bytes.len());
                self.feed_header(
                    bytes,
                    if is_last { arrivals.last } else { arrivals.after(length - bytes.len(), length) },
                )
            };
            bytes = &bytes[used..];
            if self.payload_left == 0
                && let Some(stream) = self.completing.take()
                && let Some(head) = self.heads.back_mut().filter(|head| head.stream == stream)
            {
                head.whole = true;
            }
        }
    }

    fn feed_header(&mut self, bytes: &[u8], arrival: Arrival) -> usize {
        if self.header_length == 0 {
            self.header_arrival = arrival;
        }
        let used = bytes.len().min(HEADER_SIZE - self.header_length);
        self.header[self.header_length..][..used].copy_from_slice(&bytes[..used]);
        self.header_length = (self.header_length + used) % HEADER_SIZE;
        if self.header_length == 0
            && let Some(FrameHeader { length, kind, flags, stream }) = FrameHeader::of(&self.header)
        {
            self.payload_left = length;
            // A second HEADERS on a stream is its trailers.
            if kind == HEADERS && stream > self.last_stream && self.heads.len() < MAX_HEADS {
                self.last_stream = stream;
                self.heads.push_back(Head { stream, arrival: self.header_arrival, whole: false });
            }
            self.completing =
                (matches!(kind, HEADERS | CONTINUATION) && flags & END_HEADERS != 0).then_some(stream);
        }
        used
    }
}

/// Panics unless the same heads are found, in the order of their streams, when the frames come `step` bytes at a time.
#[cfg(any(test, fuzzing))]
pub fn check_frames(frames: &[u8], step: usize) {
    let heads = |step: usize| -> Vec<(u32, bool)> {
        let mut scanner = FrameScanner::new();
        for chunk in [PREFACE, frames].concat().chunks(step) {
            scanner.feed(chunk, Arrivals::default());
        }
        scanner.heads.iter().map(|head| (head.stream, head.whole)).collect()
    };
    let at_once = heads(usize::MAX);
    assert!(at_once.is_sorted_by(|a, b| a.0 < b.0));
    assert_eq!(heads(step), at_once);
    crate::wire::frames::check_filter(frames, step);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: u8, flags: u8, stream: u32, length: usize) -> Vec<u8> {
        [&(length as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), &vec![HEADERS; length]]
            .concat()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn finds_the_same_heads_however_the_bytes_are_split(size in 1..80usize) {
            let frames = [(4, 0, 0, 6), (1, 0, 1, 5), (9, 4, 1, 0), (0, 0, 1, 30), (1, 5, 1, 3), (1, 5, 3, 7), (1, 0, 7, 2)];
            let bytes = [PREFACE.to_vec(), frames.map(|(k, f, s, l)| frame(k, f, s, l)).concat()].concat();
            let mut scanner = FrameScanner::new();
            for (at, chunk) in (0..).zip(bytes.chunks(size)) {
                scanner.feed(chunk, Arrival::exact(at, at).into());
            }
            let found: Vec<_> = scanner.heads.iter().map(|head| (head.stream, head.whole, head.arrival.at as usize)).collect();
            prop_assert_eq!(found, [(1, true, 39 / size), (3, true, 113 / size), (7, false, 129 / size)]);
        }

        #[test]
        fn any_bytes_are_followed_the_same_however_they_are_split(
            frames in prop::collection::vec(prop_oneof![3 => Just(0u8), 1 => 0..10u8], 0..400),
            step in 1..40usize,
        ) {
            check_frames(&frames, step);
        }
    }
}
