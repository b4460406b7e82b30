//! What one HTTP/2 client sends. All of it is legal, and fits into the windows with which a connection begins.

use std::collections::VecDeque;
use std::fmt;

use arbitrary::{Result, Unstructured};

use super::super::frames::*;
use super::super::pieces::Pieces;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
/// No reply has to wait for this client.
const WINDOW: u32 = 1 << 30;
const CANCEL: u32 = 8;
const KINDS: &[&str] =
    &["plain", "plain", "early", "denied", "refused", "slow", "large", "chunked", "goaway"];

pub struct Call {
    pub stream: u32,
    pub method: &'static str,
    pub target: String,
    pub body: String,
    pub is_cancelled: bool,
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.is_cancelled { ", cancelled" } else { "" };
        write!(f, "{}: {} {} with {} bytes{end}", self.stream, self.method, self.target, self.body.len())
    }
}

#[derive(Debug)]
pub struct Script {
    pub calls: Vec<Call>,
    pub says_goaway: bool,
    pub pieces: Pieces,
}

impl Script {
    /// The witness can read an odd target only in HTTP/1.
    pub fn generate(input: &mut Unstructured, service_is_http2: bool) -> Result<Self> {
        let mut calls = Vec::new();
        let mut queues = Vec::new();
        for number in 0..input.int_in_range(1..=5)? {
            let stream = 2 * number + 1;
            let end = if !service_is_http2 && input.ratio(1, 3)? { "?<" } else { "" };
            let call = Call {
                stream,
                method: input.choose(&["POST", "POST", "PUT", "GET", "HEAD"])?,
                target: format!("/{}/{stream}{end}", input.choose(KINDS)?),
                body: "GET /plain/smuggled HTTP/1.1\r\n\r\n".repeat(*input.choose(&[0, 0, 1, 2, 100])?),
                is_cancelled: input.ratio(1, 10)?,
            };
            queues.push(frames_of(input, &call)?);
            calls.push(call);
        }
        let mut frames = interleave(input, queues)?;
        let says_goaway = input.ratio(1, 5)?;
        if says_goaway {
            frames.insert(input.int_in_range(0..=frames.len())?, Frame::new(GOAWAY, 0, 0, [0; 8]));
        }
        let mut pieces = Pieces::default();
        pieces.push(PREFACE);
        pieces.push(
            Frame::new(SETTINGS, 0, 0, [&INITIAL_WINDOW_SIZE[..], &WINDOW.to_be_bytes()].concat()).encode(),
        );
        pieces.push(Frame::new(WINDOW_UPDATE, 0, 0, WINDOW.to_be_bytes()).encode());
        let mut reframer = Reframer::new(input.arbitrary()?, true);
        for frame in frames.into_iter().flat_map(|frame| reframer.vary(frame)) {
            pieces.push(frame.encode());
            pieces.maybe_cut(input, 6)?;
        }
        pieces.cut_anywhere(input)?;
        Ok(Script { calls, says_goaway, pieces })
    }
}

fn frames_of(input: &mut Unstructured, call: &Call) -> Result<VecDeque<Frame>> {
    let length = call.body.len().to_string();
    let mut fields =
        vec![(":method", call.method), (":scheme", "http"), (":authority", "a"), (":path", &call.target)];
    fields.extend(input.ratio(1, 2)?.then_some(("content-length", &length[..])));
    let mut frames = VecDeque::from([Frame::new(HEADERS, END_HEADERS, call.stream, block(input, &fields)?)]);
    if !call.body.is_empty() {
        frames.push_back(Frame::new(DATA, 0, call.stream, call.body.clone()));
    }
    if input.ratio(1, 5)? {
        frames.push_back(Frame::new(HEADERS, END_HEADERS, call.stream, block(input, &[("x-sum", "1")])?));
    }
    frames.back_mut().unwrap().flags |= END_STREAM;
    if call.is_cancelled {
        frames.truncate(input.int_in_range(1..=3)?);
        frames.push_back(Frame::new(RST_STREAM, 0, call.stream, CANCEL.to_be_bytes()));
    }
    Ok(frames)
}

/// Each field is spelt out, and may also be added to the table (RFC 7541, 6.2).
fn block(input: &mut Unstructured, fields: &[(&str, &str)]) -> Result<Vec<u8>> {
    let mut block = Vec::new();
    for (name, value) in fields {
        block.push(*input.choose(&[0x00, 0x10, 0x40])?);
        for text in [name, value] {
            block.push(text.len() as u8);
            block.extend_from_slice(text.as_bytes());
        }
    }
    Ok(block)
}

/// Streams begin in the order of their numbers, and go on in any.
fn interleave(input: &mut Unstructured, queues: Vec<VecDeque<Frame>>) -> Result<Vec<Frame>> {
    let mut waiting = VecDeque::from(queues);
    let mut open: Vec<VecDeque<Frame>> = Vec::new();
    let mut frames = Vec::new();
    while !open.is_empty() || !waiting.is_empty() {
        let turn = input.choose_index(open.len() + usize::from(!waiting.is_empty()))?;
        if turn == open.len() {
            open.extend(waiting.pop_front());
        }
        frames.extend(open[turn].pop_front());
        open.retain(|queue| !queue.is_empty());
    }
    Ok(frames)
}
