//! Counts the messages of gRPC, gRPC-Web and Connect. The last two also end with their status, in a message of its own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::format::Envelope;
use super::json::Json;
use crate::measure::GrpcStatus;

/// A message begins with a byte of flags and four of length.
const HEADER_LENGTH: usize = 5;
const COMPRESSED: u8 = 0x01;
const CONNECT_END: u8 = 0x02;
const WEB_TRAILERS: u8 = 0x80;
/// So much of the last message is searched for the status.
const MAX_END_LENGTH: usize = 1 << 10;

/// How a body that should end with a status has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Status(GrpcStatus),
    Unreadable,
    Missing,
}

pub struct MessageScanner {
    envelope: Envelope,
    header: [u8; HEADER_LENGTH],
    header_length: usize,
    /// What is left of the present message behind its header.
    left: usize,
    /// The beginning of the message that has the status.
    end: Option<Vec<u8>>,
    /// The base64 that does not yet make a group of four.
    undecoded: Vec<u8>,
}

impl MessageScanner {
    pub fn new(envelope: Envelope) -> Self {
        MessageScanner {
            envelope,
            header: [0; HEADER_LENGTH],
            header_length: 0,
            left: 0,
            end: None,
            undecoded: Vec::new(),
        }
    }

    /// Gives the number of messages that end in this piece.
    pub fn feed(&mut self, piece: &[u8]) -> usize {
        if self.envelope != Envelope::GrpcWebText {
            return self.feed_binary(piece);
        }
        let mut text = std::mem::take(&mut self.undecoded);
        text.extend_from_slice(piece);
        self.undecoded = text.split_off(text.len() / 4 * 4);
        let mut bytes = Vec::new();
        let mut rest = &text[..];
        // Each write of the server is encoded by itself, so padding may stand anywhere.
        while !rest.is_empty() {
            let length = memchr::memchr(b'=', rest).map_or(rest.len(), |at| at / 4 * 4 + 4);
            if BASE64_STANDARD.decode_vec(&rest[..length], &mut bytes).is_err() {
                self.end = Some(Vec::new());
                return 0;
            }
            rest = &rest[length..];
        }
        self.feed_binary(&bytes)
    }

    fn feed_binary(&mut self, mut piece: &[u8]) -> usize {
        let mut messages = 0;
        while self.end.is_none() && !piece.is_empty() {
            if self.header_length < HEADER_LENGTH {
                self.header[self.header_length] = piece[0];
                self.header_length += 1;
                piece = &piece[1..];
                if self.header_length < HEADER_LENGTH {
                    continue;
                }
                let [flags, length @ ..] = self.header;
                self.left = u32::from_be_bytes(length) as usize;
                if flags & self.end_flag() != 0 {
                    self.end = Some(Vec::new());
                    break;
                }
            }
            let taken = self.left.min(piece.len());
            self.left -= taken;
            piece = &piece[taken..];
            if self.left == 0 {
                self.header_length = 0;
                messages += 1;
            }
        }
        if let Some(end) = &mut self.end {
            end.extend_from_slice(&piece[..piece.len().min(MAX_END_LENGTH - end.len())]);
        }
        messages
    }

    fn end_flag(&self) -> u8 {
        match self.envelope {
            Envelope::Grpc => 0,
            Envelope::GrpcWeb | Envelope::GrpcWebText => WEB_TRAILERS,
            Envelope::Connect => CONNECT_END,
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.header_length == 0
    }

    /// What the body has said of its status so far. Plain gRPC has that in its trailers, and gives nothing here.
    pub fn end(&self) -> Option<End> {
        let status = match (&self.end, self.envelope) {
            (_, Envelope::Grpc) => return None,
            (None, _) => return Some(End::Missing),
            (Some(_), _) if self.header[0] & COMPRESSED != 0 => None,
            (Some(text), Envelope::Connect) => connect_status(text),
            (Some(text), _) => web_status(text),
        };
        Some(status.map_or(End::Unreadable, End::Status))
    }
}

fn web_status(trailers: &[u8]) -> Option<GrpcStatus> {
    let lines = String::from_utf8_lossy(trailers).to_ascii_lowercase();
    let number = lines.lines().find_map(|line| line.strip_prefix("grpc-status:"))?;
    GrpcStatus::ALL.get(number.trim().parse::<usize>().ok()?).copied()
}

/// Connect has gRPC's statuses, under their names in lower case.
fn connect_status(text: &[u8]) -> Option<GrpcStatus> {
    let mut json = Json::new(text);
    json.enter_object().then_some(())?;
    while let Some(key) = json.key() {
        if key != b"error" {
            json.skip();
        } else if json.enter_object() {
            while let Some(key) = json.key() {
                if let Some(code) = json.whole_string().filter(|_| key == b"code") {
                    let name =
                        String::from_utf8_lossy(code).to_ascii_uppercase().replace("CANCELED", "CANCELLED");
                    return GrpcStatus::from_label(&name);
                }
            }
            return None;
        }
    }
    (!json.is_cut()).then_some(GrpcStatus::Ok)
}
