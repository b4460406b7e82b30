//! Where a read must stop, so that hyper is never given a byte of the next request.
//!
//! This decides nothing. It stops wherever a message could end, and hyper says whether it did.

use memchr::memchr_iter;

pub enum Boundary {
    /// hyper has said how long the body is, and this much is left of it.
    Length(u64),
    Lines(LineSearch),
}

impl Boundary {
    /// A head ends with an empty line.
    pub fn of_head() -> Self {
        Boundary::Lines(LineSearch { is_line_empty: true, may_end: true })
    }

    /// A body without a length is chunked. It ends with an empty line too, but only after its last chunk, whose line
    /// begins with a zero (RFC 9112, 7.1).
    pub fn of_body(length: Option<u64>) -> Self {
        length.map_or(Boundary::Lines(LineSearch { is_line_empty: true, may_end: false }), Boundary::Length)
    }

    /// Passes over these bytes, or over the first of them. In that case it gives their number.
    pub fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        match self {
            Boundary::Length(left) => {
                let count = (*left).min(bytes.len() as u64);
                *left -= count;
                (*left == 0).then_some(count as usize)
            }
            Boundary::Lines(search) => search.find(bytes),
        }
    }
}

pub struct LineSearch {
    /// The present line has nothing but carriage returns so far.
    is_line_empty: bool,
    /// The next empty line could end the message.
    may_end: bool,
}

impl LineSearch {
    fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut start = 0;
        for end in memchr_iter(b'\n', bytes) {
            self.add_to_line(&bytes[start..end]);
            start = end + 1;
            let was_empty = std::mem::replace(&mut self.is_line_empty, true);
            if was_empty && std::mem::take(&mut self.may_end) {
                return Some(start);
            }
        }
        self.add_to_line(&bytes[start..]);
        None
    }

    fn add_to_line(&mut self, piece: &[u8]) {
        if self.is_line_empty
            && let Some(first) = piece.iter().find(|byte| **byte != b'\r')
        {
            self.is_line_empty = false;
            self.may_end |= *first == b'0';
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The positions at which reads stop, when the bytes come `step` at a time.
    fn stops(mut boundary: Boundary, bytes: &str, step: usize) -> Vec<usize> {
        let mut stops = Vec::new();
        let mut position = 0;
        while position < bytes.len() {
            let piece = &bytes.as_bytes()[position..bytes.len().min(position + step)];
            let found = boundary.find(piece);
            position += found.unwrap_or(piece.len());
            stops.extend(found.map(|_| position));
        }
        stops
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn a_read_stops_at_the_end_of_a_head(
            fields in prop::collection::vec("[a-z\t][ -~]{0,60}\r?\n", 0..12),
            end in "\r?\n",
            step in 1..300usize,
        ) {
            let head = format!("GET / HTTP/1.1\r\n{}{end}", fields.concat());
            prop_assert_eq!(stops(Boundary::of_head(), &format!("{head}\r\nGET"), step), [head.len()]);
        }

        #[test]
        fn a_read_stops_at_the_end_of_a_chunked_body_whatever_is_in_it(
            chunks in prop::collection::vec("[0a\r\n]{1,20}", 0..6),
            last in "0{1,3}(;a=1)?\r\n([0x]: 1\r\n){0,2}\r\n",
            step in 1..60usize,
        ) {
            let chunks: String = chunks.iter().map(|data| format!("{:x}\r\n{data}\r\n", data.len())).collect();
            let body = chunks + &last;
            let stops = stops(Boundary::of_body(None), &format!("{body}GET"), step);
            prop_assert!(stops.contains(&body.len()));
        }
    }

    #[test]
    fn the_paragraphs_of_a_chunked_text_cost_no_reads() {
        assert_eq!(stops(Boundary::of_body(None), "9\r\na\r\n\r\nb\n\nc\r\n", 100), [0; 0]);
    }
}
