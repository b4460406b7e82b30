//! Lets a request through hyper whose target `http`'s URI cannot hold. hyper gets `_` in place of each odd byte, and
//! the request gets the real target back.

use http::request;
use http::uri::PathAndQuery;
use memchr::{memchr, memchr2, memmem};

use crate::wire::target::{self, LostTarget};

const STAND_IN: u8 = b'_';

/// The first line of one head, as it passes.
#[derive(Default)]
pub struct RequestLine {
    /// The line as it was sent, unless it came whole and needs no stand-in. hyper's limit on a head bounds it.
    sent: Vec<u8>,
    length: usize,
    has_ended: bool,
    has_stand_ins: bool,
}

impl RequestLine {
    /// Takes the head's next bytes, and changes those of its target that hyper would refuse.
    pub fn insert_stand_ins(&mut self, bytes: &mut [u8]) {
        if self.has_ended {
            return;
        }
        let end = memchr(b'\n', bytes);
        let count = end.unwrap_or(bytes.len());
        let piece = &mut bytes[..count];
        let earlier = self.length;
        self.length += count;
        self.has_ended = end.is_some();
        // Without an early end, the compiler checks many bytes at once.
        let has_odd = piece.iter().fold(false, |has_odd, byte| has_odd | target::is_odd(*byte));
        if has_odd || self.has_stand_ins || !self.has_ended {
            self.sent.extend_from_slice(piece);
        }
        if has_odd && let Some(start) = path_start(&self.sent) {
            for byte in piece.iter_mut().skip(start.saturating_sub(earlier)) {
                self.has_stand_ins |= target::is_odd(*byte);
                *byte = stand_in(*byte);
            }
        }
    }

    pub fn fits_into(&self, size: usize) -> bool {
        self.has_ended && self.length < size
    }

    /// Gives the head its real target. That fails unless hyper has parsed this very line.
    pub fn restore(&self, head: &mut request::Parts) -> Result<(), LostTarget> {
        if !self.has_stand_ins {
            return Ok(());
        }
        let from_path = &self.sent[path_start(&self.sent).ok_or(LostTarget)?..];
        let real = without_slash(&from_path[..memchr2(b' ', b'#', from_path).ok_or(LostTarget)?]);
        let parsed = without_slash(head.uri.path_and_query().map_or("", PathAndQuery::as_str).as_bytes());
        if !real.iter().copied().map(stand_in).eq(parsed.iter().copied()) {
            return Err(LostTarget);
        }
        target::restore(head, &[b"/", real].concat())
    }
}

fn stand_in(byte: u8) -> u8 {
    if target::is_odd(byte) { STAND_IN } else { byte }
}

/// An absolute target may have a query and no path.
fn without_slash(target: &[u8]) -> &[u8] {
    target.strip_prefix(b"/").unwrap_or(target)
}

/// Where the path or the query begins in a request line, if that much of it is there.
fn path_start(line: &[u8]) -> Option<usize> {
    let target = memchr(b' ', line)? + 1;
    if *line.get(target)? == b'/' {
        return Some(target);
    }
    let authority = target + memmem::find(&line[target..], b"://")? + 3;
    Some(authority + memchr2(b'/', b'?', &line[authority..])?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::target::VerbatimTarget;

    fn parsed(target: &str) -> request::Parts {
        http::Request::get(target).body(()).unwrap().into_parts().0
    }

    #[test]
    fn only_the_target_is_changed_however_the_bytes_are_split() {
        for (sent, given, real) in [
            ("/a<\"`#<", "/a___#_", "/a<\"`"),
            ("//<", "//_", "//<"),
            ("http://h?<é", "http://h?___", "/?<é"),
        ] {
            for step in 1..50 {
                let mut bytes = format!("GET {sent} HTTP/1.1\r\nX: <\r\n\r\n").into_bytes();
                let mut line = RequestLine::default();
                bytes.chunks_mut(step).for_each(|piece| line.insert_stand_ins(piece));
                assert_eq!(
                    String::from_utf8(bytes).unwrap(),
                    format!("GET {given} HTTP/1.1\r\nX: <\r\n\r\n")
                );
                let mut head = parsed(given);
                line.restore(&mut head).unwrap();
                assert_eq!(head.extensions.get::<VerbatimTarget>().unwrap().0, real);
            }
        }
    }

    #[test]
    fn a_head_that_was_parsed_from_another_line_gets_no_target() {
        let mut line = RequestLine::default();
        line.insert_stand_ins(&mut b"GET /a< HTTP/1.1\r\n".to_vec());
        assert!(line.restore(&mut parsed("/b_")).is_err());
    }
}
