//! HTTP/2's frames, and the other legal ways to say what they say (RFC 9113, 6).

use std::collections::HashSet;
use std::io;

use fastrand::Rng;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;
const UNKNOWN: u8 = 0x77;

pub const END_STREAM: u8 = 0x1;
pub const ACK: u8 = 0x1;
pub const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const HAS_PRIORITY: u8 = 0x20;

#[derive(Clone, Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn new(kind: u8, flags: u8, stream: u32, payload: impl Into<Vec<u8>>) -> Self {
        Frame { kind, flags, stream, payload: payload.into() }
    }

    pub async fn read(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let [l0, l1, l2, kind] = reader.read_u32().await?.to_be_bytes();
        let (flags, stream) = (reader.read_u8().await?, reader.read_u32().await?);
        let mut payload = vec![0; u32::from_be_bytes([0, l0, l1, l2]) as usize];
        reader.read_exact(&mut payload).await?;
        Ok(Frame { kind, flags, stream, payload })
    }

    pub fn encode(&self) -> Vec<u8> {
        let length = (self.payload.len() as u32).to_be_bytes();
        [&length[1..], &[self.kind, self.flags], &self.stream.to_be_bytes(), &self.payload].concat()
    }

    pub fn ends_stream(&self) -> bool {
        matches!(self.kind, DATA | HEADERS) && self.flags & END_STREAM != 0
    }

    fn pad(&mut self, size: u8) {
        self.flags |= PADDED;
        self.payload = [&[size], &self.payload[..], &vec![0; size.into()]].concat();
    }
}

/// Varies the frames that one side of a connection sends.
pub struct Reframer {
    random: Rng,
    /// Padded DATA takes more of the window than its sender knows, so only a sender of little data may have it.
    pads_data: bool,
    /// A further HEADERS on these streams is their trailers, and must itself end them.
    begun: HashSet<u32>,
}

impl Reframer {
    pub fn new(seed: u64, pads_data: bool) -> Self {
        Reframer { random: Rng::with_seed(seed), pads_data, begun: HashSet::new() }
    }

    fn one_in(&mut self, rarity: u8) -> bool {
        self.random.u8(..rarity) == 0
    }

    pub fn vary(&mut self, mut frame: Frame) -> Vec<Frame> {
        if !matches!(frame.kind, DATA | HEADERS) {
            return vec![frame];
        }
        let stream = frame.stream;
        let is_trailers = frame.kind == HEADERS && !self.begun.insert(stream);
        let ends_apart = frame.ends_stream() && !is_trailers && self.one_in(2);
        if ends_apart {
            frame.flags &= !END_STREAM;
        }
        let mut frames = self.split(frame);
        if frames[0].kind == HEADERS && self.one_in(4) {
            frames[0].flags |= HAS_PRIORITY;
            frames[0].payload.splice(..0, [0, 0, 0, 0, 16]);
        }
        if (frames[0].kind == HEADERS || self.pads_data) && self.one_in(4) {
            frames[0].pad(self.random.u8(..20));
        }
        match self.random.u8(..16) {
            0 => frames.push(Frame::new(PRIORITY, 0, stream, [0, 0, 0, 0, 1])),
            1 => frames.push(Frame::new(UNKNOWN, 0xff, stream, [HEADERS; 9])),
            2 => frames.push(Frame::new(PING, 0, 0, [7; 8])),
            _ => {}
        }
        frames.extend(ends_apart.then(|| Frame::new(DATA, END_STREAM, stream, [])));
        frames
    }

    /// Cuts the payload into up to three frames, any of which may be empty.
    fn split(&mut self, frame: Frame) -> Vec<Frame> {
        let (later_kind, closing_flag) =
            if frame.kind == HEADERS { (CONTINUATION, END_HEADERS) } else { (DATA, END_STREAM) };
        let mut frames = vec![frame];
        for _ in 0..self.random.u8(..3) {
            let last = frames.last_mut().unwrap();
            let rest = last.payload.split_off(self.random.usize(..=last.payload.len()));
            let next = Frame::new(later_kind, last.flags & closing_flag, last.stream, rest);
            last.flags &= !closing_flag;
            frames.push(next);
        }
        frames
    }
}

/// Passes a server's frames on, varied, and each in a segment of its own.
pub async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    seed: u64,
) -> io::Result<()> {
    let mut reframer = Reframer::new(seed, false);
    loop {
        for frame in reframer.vary(Frame::read(&mut from).await?) {
            to.write_all(&frame.encode()).await?;
        }
    }
}
