//! The requests that have begun to arrive on a connection, and that h2 has not handed over.
//!
//! h2 does not tell when a head's first bytes came, nor which requests it refuses by itself. So the frames pass here
//! before h2 reads them, and that is also where a head gets its stand-ins.

use std::collections::VecDeque;
use std::io;

use super::stand_ins::{Originals, stand_in};
use crate::sys::net::{Arrival, Arrivals};
use crate::wire::frames::BlockFilter;
use crate::wire::hpack::Rewriter;

/// h2 hands requests over after each round of reads, so only a flood makes this many wait.
const MOST_WAITING: usize = 1 << 16;
/// h2 takes a header block of up to seven frames, however low its limit is.
const LEAST_BLOCK_LIMIT: usize = 128 << 10;

pub struct Head {
    pub stream: u32,
    pub arrival: Arrival,
    pub is_whole: bool,
    pub originals: Originals,
}

pub struct Heads {
    /// The oldest is first.
    pub waiting: VecDeque<Head>,
    pub filter: BlockFilter,
    rewriter: Rewriter,
    last_stream: u32,
    /// The arrival of the first byte that the filter holds back.
    held_arrival: Arrival,
}

impl Heads {
    pub fn new(max_head_size: usize) -> Self {
        // h2 takes heads of up to four times the limit, so that we do the refusing, and Huffman's code can be longer.
        let block_limit = (16 * max_head_size).max(LEAST_BLOCK_LIMIT);
        Heads {
            waiting: VecDeque::new(),
            filter: BlockFilter::new(block_limit),
            rewriter: Rewriter::default(),
            last_stream: 0,
            held_arrival: Arrival::default(),
        }
    }

    /// Takes the bytes of one read. Gives what h2 must read in their place, or nothing if that is the same.
    pub fn feed(&mut self, bytes: &[u8], arrivals: Arrivals) -> io::Result<Option<Vec<u8>>> {
        let changed = self.filter.feed(bytes, |block| {
            // A second block on a stream is its trailers.
            if block.stream > self.last_stream {
                self.last_stream = block.stream;
                let arrival = match bytes.len().checked_sub(block.distance_to_end) {
                    None => self.held_arrival,
                    // A frame is sent at once, so the last of a read came when the read's last byte did.
                    Some(_) if block.is_last_frame => arrivals.last,
                    Some(position) => arrivals.after(position, bytes.len()),
                };
                let originals = Originals::default();
                self.waiting.push_back(Head { stream: block.stream, arrival, is_whole: false, originals });
            }
            let rewritten = self.rewriter.rewrite(block.fields?, stand_in);
            if let Some(head) =
                self.waiting.back_mut().filter(|head| head.stream == block.stream && !head.is_whole)
            {
                head.is_whole = true;
                head.originals = Originals { path: rewritten.path, authority: rewritten.authority };
            }
            rewritten.block
        });
        if let Some(position) = bytes.len().checked_sub(self.filter.bytes_held()) {
            self.held_arrival = arrivals.after(position, bytes.len());
        }
        if !self.filter.is_following() {
            self.rewriter.lose_track();
        }
        if self.rewriter.is_misleading() || self.waiting.len() > MOST_WAITING {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "its compressed headers cannot be followed",
            ));
        }
        Ok(changed)
    }
}

/// Panics unless the same heads are found, in the order of their streams, when the frames come `step` bytes at a time.
#[cfg(any(test, fuzzing))]
pub fn check_frames(frames: &[u8], step: usize) {
    let found = |step: usize| -> Vec<(u32, bool)> {
        let mut heads = Heads::new(0);
        for chunk in [crate::wire::frames::PREFACE, frames].concat().chunks(step) {
            // An error ends a connection, but the heads before and behind it are still found.
            let _ = heads.feed(chunk, Arrivals::default());
        }
        heads.waiting.iter().map(|head| (head.stream, head.is_whole)).collect()
    };
    let at_once = found(usize::MAX);
    assert!(at_once.is_sorted_by(|a, b| a.0 < b.0));
    assert_eq!(found(step), at_once);
    crate::wire::frames::check_filter(frames, step);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::frames::{HEADERS, PREFACE};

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
            let mut heads = Heads::new(0);
            for (at, chunk) in (0..).zip(bytes.chunks(size)) {
                heads.feed(chunk, Arrival::exact(at, at).into()).unwrap();
            }
            let found: Vec<_> = heads.waiting.iter().map(|head| (head.stream, head.is_whole, head.arrival.at as usize)).collect();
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
