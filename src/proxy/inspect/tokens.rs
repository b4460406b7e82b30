//! Says of each piece of a reply whether it brings the client anything.

use super::coding::{Coding, MAX_DECODED};
use super::format::Format;
use super::lines::LineScanner;
use super::messages::{End, MessageScanner};

/// Until its first token, a compressed stream is decoded anew with each piece, since a decoder is too large to keep.
/// After so many pieces, each is taken for a token.
const MAX_DECODINGS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece {
    KeepAlive,
    /// It is a part of something that the client cannot use yet.
    Part,
    /// It brings at least so many tokens or messages.
    Tokens(usize),
}

pub struct TokenScanner(Scanner);

enum Scanner {
    Lines(LineScanner),
    Messages(MessageScanner),
    /// JSON is one document unless its pieces show that it is one on each line.
    Json {
        is_in_line: bool,
    },
    Text,
    Opaque,
    Compressed {
        format: Format,
        coding: Coding,
        gathered: Vec<u8>,
        decodings: usize,
    },
}

impl TokenScanner {
    pub fn new(format: Format, coding: Coding) -> Self {
        TokenScanner(match format {
            Format::Messages(envelope) if coding == Coding::Identity => {
                Scanner::Messages(MessageScanner::new(envelope))
            }
            _ if coding == Coding::Unknown => Scanner::Opaque,
            Format::Events | Format::Lines | Format::Parts if coding == Coding::Identity => {
                Scanner::Lines(LineScanner::new(format))
            }
            Format::Events | Format::Lines | Format::Parts => {
                Scanner::Compressed { format, coding, gathered: Vec::new(), decodings: 0 }
            }
            Format::Json if coding == Coding::Identity => Scanner::Json { is_in_line: false },
            Format::Text => Scanner::Text,
            _ => Scanner::Opaque,
        })
    }

    /// Whether it must see the bytes themselves, and not just that some came.
    pub fn needs_bytes(&self) -> bool {
        matches!(self.0, Scanner::Lines(_) | Scanner::Messages(_) | Scanner::Compressed { .. })
    }

    pub fn feed(&mut self, piece: &[u8]) -> Piece {
        let token_if = |has_token: bool| if has_token { Piece::Tokens(1) } else { Piece::KeepAlive };
        match &mut self.0 {
            _ if piece.is_empty() => Piece::KeepAlive,
            Scanner::Lines(lines) => token_if(lines.feed(piece)),
            Scanner::Messages(messages) => match messages.feed(piece) {
                0 => Piece::Part,
                count => Piece::Tokens(count),
            },
            Scanner::Json { is_in_line } => {
                let text = piece.trim_ascii_end();
                if text.is_empty() && !*is_in_line {
                    return Piece::KeepAlive;
                }
                let ends_line = piece.ends_with(b"\n");
                let is_object = *is_in_line || text.starts_with(b"{");
                *is_in_line = is_object && !ends_line;
                if is_object && ends_line && (text.is_empty() || text.ends_with(b"}")) {
                    Piece::Tokens(1)
                } else {
                    Piece::Part
                }
            }
            Scanner::Text => token_if(!piece.trim_ascii_start().is_empty()),
            Scanner::Opaque => Piece::Tokens(1),
            Scanner::Compressed { format, coding, gathered, decodings } => {
                gathered.extend_from_slice(&piece[..piece.len().min(MAX_DECODED - gathered.len())]);
                *decodings += 1;
                let is_spent = *decodings > MAX_DECODINGS || gathered.len() == MAX_DECODED;
                let has_token = is_spent || LineScanner::new(*format).feed(&coding.decode(gathered));
                if has_token {
                    self.0 = Scanner::Opaque;
                }
                token_if(has_token)
            }
        }
    }

    /// What a body that ends with its status has said of that so far.
    pub fn end(&self) -> Option<End> {
        let Scanner::Messages(messages) = &self.0 else { return None };
        messages.end()
    }
}
