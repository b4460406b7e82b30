//! Finds the tokens in a stream that is made of lines, and passes over what merely keeps it alive.

use memchr::memchr2;

use super::format::Format;

/// No keep-alive has a longer line.
const HEAD_LENGTH: usize = 32;
/// Servers send these as an event's name, as its data, or as a line of JSON, when they have nothing to say.
#[rustfmt::skip]
const KEEP_ALIVES: [&[u8]; 8] = [
    b"ping", b"keepalive", b"keep-alive", b"heartbeat", b"keep_alive", b"{}", br#"{"type":"ping"}"#, br#"{"type": "ping"}"#,
];
/// A line of an event stream begins with one of these. The first begins a comment.
const FIELDS: [&[u8]; 5] = [b":", b"data:", b"event:", b"id:", b"retry:"];
/// It begins each text of a JSON sequence (RFC 7464).
const RECORD_SEPARATOR: &[u8] = b"\x1e";

pub struct LineScanner {
    format: Format,
    /// The present line's first bytes.
    head: [u8; HEAD_LENGTH],
    length: usize,
    /// The present event's name has shown it to be a keep-alive.
    is_in_keep_alive: bool,
    follows_return: bool,
}

impl LineScanner {
    /// The format is `Events`, `Lines` or `Parts`.
    pub fn new(format: Format) -> Self {
        LineScanner {
            format,
            head: [0; HEAD_LENGTH],
            length: 0,
            is_in_keep_alive: false,
            follows_return: false,
        }
    }

    /// Gives whether this piece holds any part of a token.
    pub fn feed(&mut self, mut piece: &[u8]) -> bool {
        let mut has_token = false;
        while !piece.is_empty() {
            if std::mem::take(&mut self.follows_return) && piece[0] == b'\n' {
                piece = &piece[1..];
                continue;
            }
            let end = memchr2(b'\n', b'\r', piece);
            let part = &piece[..end.unwrap_or(piece.len())];
            let kept = part.len().min(HEAD_LENGTH - self.length);
            self.head[self.length..self.length + kept].copy_from_slice(&part[..kept]);
            self.length += kept;
            has_token = has_token || self.is_token(end.is_some());
            let Some(end) = end else { break };
            self.end_line();
            self.follows_return = piece[end] == b'\r';
            piece = &piece[end + 1..];
        }
        has_token
    }

    fn is_token(&self, is_whole: bool) -> bool {
        let line = &self.head[..self.length];
        // Many services call their tokens an event stream, and send them without its fields.
        let is_field = |field: &&[u8]| line.starts_with(field) || field.starts_with(line);
        let bare =
            || (self.format == Format::Events && !FIELDS.iter().any(is_field)).then(|| line.trim_ascii());
        let Some(content) = payload(self.format, line).or_else(bare) else { return false };
        let may_be = |word: &&[u8]| if is_whole { *word == content } else { word.starts_with(content) };
        !content.is_empty() && !self.is_in_keep_alive && !KEEP_ALIVES.iter().any(may_be)
    }

    fn end_line(&mut self) {
        let line = &self.head[..std::mem::take(&mut self.length)];
        if line.is_empty() {
            self.is_in_keep_alive = false;
        } else if let Some(name) = line.strip_prefix(b"event:").filter(|_| self.format == Format::Events) {
            self.is_in_keep_alive = KEEP_ALIVES.contains(&name.trim_ascii());
        }
    }
}

/// What a line carries for the client. A comment, a part's header and a boundary carry nothing.
pub fn payload(format: Format, line: &[u8]) -> Option<&[u8]> {
    let content = match format {
        Format::Events => line.strip_prefix(b"data:")?,
        Format::Parts => Some(line).filter(|line| line.starts_with(b"{") || line.starts_with(b"["))?,
        _ => line.strip_prefix(RECORD_SEPARATOR).unwrap_or(line),
    };
    Some(content.trim_ascii())
}
