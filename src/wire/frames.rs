//! Passes HTTP/2's frames on, and lets their header blocks be read and replaced on the way (RFC 9113, 4 and 6).

use std::borrow::Cow;

use bytes::BufMut;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADER_SIZE: usize = 9;
const DATA: u8 = 0x0;
pub const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_SIZE: usize = 5;
/// Every peer takes a frame of this size.
const USUAL_PAYLOAD_LIMIT: usize = 16 << 10;
/// More frames than this in one block are a flood. h2 refuses that too, even with the largest `max_head_size`.
const MOST_FRAMES: usize = 1300;

#[derive(Clone, Copy)]
struct FrameHeader {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

impl FrameHeader {
    fn of(bytes: &[u8]) -> Option<Self> {
        let [l0, l1, l2, kind, flags, stream @ ..] = *bytes.first_chunk::<HEADER_SIZE>()?;
        let length = u32::from_be_bytes([0, l0, l1, l2]) as usize;
        Some(FrameHeader { length, kind, flags, stream: u32::from_be_bytes(stream) & (u32::MAX >> 1) })
    }

    fn write(self, output: &mut Vec<u8>) {
        output.put_uint(self.length as u64, 3);
        output.put_slice(&[self.kind, self.flags]);
        output.put_u32(self.stream);
    }
}

/// A header block on its way through a filter. It is shown when it begins, perhaps several times, and once when whole.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub stream: u32,
    /// How many bytes have been fed since the block began.
    pub distance_to_end: usize,
    /// Whether its first frame ends with the last byte that was fed.
    pub is_last_frame: bool,
    /// The compressed fields, once all have come.
    pub fields: Option<&'a [u8]>,
}

/// What the bytes at the start of a frame hold.
enum Ahead {
    /// So many bytes pass as they are.
    Other(usize),
    /// A header block, in frames of so many bytes.
    Block(usize),
    /// At least so many bytes must be there to say more.
    Incomplete(usize),
    /// The frames break a rule, so the connection is about to end.
    Invalid,
}

/// Holds a header block back until all of it has come. Any other frame passes as it arrives.
pub struct BlockFilter {
    is_following: bool,
    to_pass: usize,
    held: Vec<u8>,
    needed: usize,
    block_limit: usize,
    payload_limit: usize,
    data_frames: usize,
}

impl BlockFilter {
    /// It follows a client's bytes from the preface on. After a block above `block_limit`, it follows no more.
    pub fn new(block_limit: usize) -> Self {
        BlockFilter {
            is_following: true,
            to_pass: PREFACE.len(),
            held: Vec::new(),
            needed: 0,
            block_limit,
            payload_limit: USUAL_PAYLOAD_LIMIT,
            data_frames: 0,
        }
    }

    /// For the frames that we write ourselves, which are as large as the peer allows.
    pub fn unlimited() -> Self {
        BlockFilter { payload_limit: usize::MAX, ..BlockFilter::new(usize::MAX) }
    }

    pub fn is_following(&self) -> bool {
        self.is_following
    }

    /// How many DATA frames have begun since the last call.
    pub fn take_data_frames(&mut self) -> usize {
        std::mem::take(&mut self.data_frames)
    }

    pub fn bytes_held(&self) -> usize {
        self.held.len()
    }

    /// Gives what must be passed on in place of `bytes`, or nothing if that is the same. `replace` is shown each
    /// block, and may give other fields for a whole one.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        mut replace: impl FnMut(Block<'_>) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        if self.held.is_empty() {
            return self.filter(bytes, &mut replace);
        }
        self.held.extend_from_slice(bytes);
        if self.held.len() < self.needed {
            return Some(Vec::new());
        }
        let joined = std::mem::take(&mut self.held);
        Some(self.filter(&joined, &mut replace).unwrap_or(joined))
    }

    fn filter(
        &mut self,
        bytes: &[u8],
        replace: &mut impl FnMut(Block<'_>) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let mut output: Option<Vec<u8>> = None;
        let mut copied = 0;
        let mut position = 0;
        loop {
            let passed = self.to_pass.min(bytes.len() - position);
            self.to_pass -= passed;
            position += passed;
            let rest = &bytes[position..];
            if rest.is_empty() {
                break;
            }
            let next = self.next(rest);
            let header = FrameHeader::of(rest);
            self.data_frames += usize::from(header.is_some_and(|frame| frame.kind == DATA));
            if let Some(first) = header.filter(|frame| frame.kind == HEADERS) {
                let is_last_frame = HEADER_SIZE + first.length == rest.len();
                let begun =
                    Block { stream: first.stream, distance_to_end: rest.len(), is_last_frame, fields: None };
                replace(begun);
                if let Ahead::Block(size) = next
                    && let Some(frames) = replace_fields(&rest[..size], |fields| {
                        replace(Block { fields: Some(fields), ..begun })
                    })
                {
                    let output = output.get_or_insert_default();
                    output.extend_from_slice(&bytes[copied..position]);
                    output.extend(frames);
                    copied = position + size;
                }
            }
            match next {
                Ahead::Other(size) | Ahead::Block(size) => self.to_pass = size,
                Ahead::Invalid => {
                    self.is_following = false;
                    self.to_pass = usize::MAX;
                }
                Ahead::Incomplete(needed) => {
                    self.held = rest.to_vec();
                    self.needed = needed;
                    output.get_or_insert_default();
                    break;
                }
            }
        }
        output.as_mut()?.extend_from_slice(&bytes[copied..position]);
        output
    }

    fn next(&self, bytes: &[u8]) -> Ahead {
        let Some(first) = FrameHeader::of(bytes) else { return Ahead::Incomplete(HEADER_SIZE) };
        if first.kind != HEADERS {
            return Ahead::Other(HEADER_SIZE + first.length);
        }
        let mut frame = first;
        let mut size = 0;
        for _ in 0..MOST_FRAMES {
            size += HEADER_SIZE + frame.length;
            if frame.length > self.payload_limit || size > self.block_limit {
                break;
            }
            if frame.flags & END_HEADERS != 0 {
                return if bytes.len() >= size { Ahead::Block(size) } else { Ahead::Incomplete(size) };
            }
            match bytes.get(size..).and_then(FrameHeader::of) {
                None => return Ahead::Incomplete(size + HEADER_SIZE),
                Some(next) if next.kind == CONTINUATION && next.stream == first.stream => frame = next,
                Some(_) => break,
            }
        }
        Ahead::Invalid
    }
}

/// `frames` are one block's. Gives the frames of its replacement, if there is one.
fn replace_fields(frames: &[u8], replace: impl FnOnce(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let first = FrameHeader::of(frames)?;
    let (mut fragment, mut more) = frames[HEADER_SIZE..].split_at_checked(first.length)?;
    if first.flags & PADDED != 0 {
        let padding = usize::from(*fragment.split_off_first()?);
        fragment = &fragment[..fragment.len().checked_sub(padding)?];
    }
    let priority = fragment.split_off(..if first.flags & PRIORITY != 0 { PRIORITY_SIZE } else { 0 })?;
    let mut block = Cow::from(fragment);
    while let Some(frame) = FrameHeader::of(more) {
        block.to_mut().extend_from_slice(&more.split_off(..HEADER_SIZE + frame.length)?[HEADER_SIZE..]);
    }
    let payload = [priority, &replace(&block)?].concat();
    let mut output = Vec::new();
    let mut header = FrameHeader { flags: first.flags & !(PADDED | END_HEADERS), ..first };
    let mut pieces = payload.chunks(USUAL_PAYLOAD_LIMIT).peekable();
    while let Some(piece) = pieces.next() {
        let end = if pieces.peek().is_none() { END_HEADERS } else { 0 };
        FrameHeader { length: piece.len(), flags: header.flags | end, ..header }.write(&mut output);
        output.extend_from_slice(piece);
        header = FrameHeader { kind: CONTINUATION, flags: 0, ..first };
    }
    Some(output)
}

/// Panics unless frames pass whole and the same, however they are split, while their blocks are rewritten.
#[cfg(any(test, fuzzing))]
pub fn check_filter(frames: &[u8], step: usize) {
    let input = [PREFACE, frames].concat();
    let filtered = |step: usize, replaces: bool| -> Vec<u8> {
        let mut filter = BlockFilter::new(1 << 16);
        let mut rewriter = crate::wire::hpack::Rewriter::default();
        let mut output = Vec::new();
        for chunk in input.chunks(step) {
            let changed = filter
                .feed(chunk, |block| rewriter.rewrite(block.fields?, |_, _| replaces.then(Vec::new)).block);
            output.extend_from_slice(changed.as_deref().unwrap_or(chunk));
        }
        [output, filter.held].concat()
    };
    assert_eq!(filtered(step, false), input);
    assert_eq!(filtered(step, true), filtered(usize::MAX, true));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        FrameHeader { length: payload.len(), kind, flags, stream: 1 }.write(&mut bytes);
        [&bytes, payload].concat()
    }

    #[test]
    fn a_block_is_joined_without_its_padding_and_keeps_its_other_flags() {
        let data = frame(0, 0, b"data");
        let block =
            [frame(HEADERS, PADDED | PRIORITY | 1, b"\x0212345ab.."), frame(CONTINUATION, END_HEADERS, b"c")];
        let output = BlockFilter::new(99).feed(&[PREFACE, &block.concat(), &data].concat(), |block| {
            Some(block.fields?.to_ascii_uppercase())
        });
        assert_eq!(
            output.unwrap(),
            [PREFACE, &frame(HEADERS, PRIORITY | END_HEADERS | 1, b"12345ABC"), &data].concat()
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(400))]

        #[test]
        fn any_frames_pass_the_same_however_they_are_split(
            frames in prop::collection::vec((prop::sample::select(&[0, HEADERS, HEADERS, CONTINUATION]), any::<u8>(), prop::collection::vec(prop_oneof![0..6u8, any::<u8>()], 0..12)), 0..8),
            step in 1..40usize,
        ) {
            check_filter(&frames.iter().flat_map(|(kind, flags, payload)| frame(*kind, *flags, payload)).collect::<Vec<u8>>(), step);
        }
    }
}
