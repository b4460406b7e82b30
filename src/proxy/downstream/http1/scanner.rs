//! Follows the requests that hyper is about to read, to see where each begins and to let an odd target through.
//!
//! hyper refuses a target that `http`'s URI cannot hold, so it gets `_` in place of each odd byte, and the request
//! gets the real target back. hyper alone decides how a body is framed: it is given nothing past a head until it
//! has handed that over.

use http::request;
use memchr::memchr;

use crate::target;

const STAND_IN: u8 = b'_';

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    /// Empty lines may come before a request.
    #[default]
    Between,
    RequestLine,
    /// The flag says that the present line is empty so far.
    Fields(bool),
    AwaitsFraming,
    Body(u64),
    /// The flag says that the digits have ended.
    ChunkSize(u64, bool),
    /// This includes the line end behind the data.
    ChunkData(u64),
    Trailers(bool),
    /// hyper has read on where we expected it to stop. From here on it gets the bytes as they are.
    Lost,
}

#[derive(Default)]
pub struct Scanner {
    state: State,
    /// The latest request line as it was sent. hyper's limit on a head bounds it.
    line: Vec<u8>,
    has_stand_ins: bool,
}

/// What one read has brought.
#[derive(Default)]
pub struct Scanned {
    pub taken: usize,
    pub begins_head: bool,
    pub ends_head: bool,
}

impl Scanner {
    /// Takes bytes up to the end of the next head.
    pub fn feed(&mut self, bytes: &mut [u8]) -> Scanned {
        let mut scanned = Scanned::default();
        if self.state == State::AwaitsFraming && !bytes.is_empty() {
            self.state = State::Lost;
        }
        while scanned.taken < bytes.len() && !scanned.ends_head {
            let was_between = self.state == State::Between;
            scanned.taken += self.step(&mut bytes[scanned.taken..]);
            scanned.begins_head |= was_between && self.state == State::RequestLine;
            scanned.ends_head = self.state == State::AwaitsFraming;
        }
        scanned
    }

    /// Whether hyper has been given all of one request, and nothing of the next.
    pub fn is_between_requests(&self) -> bool {
        self.state == State::Between
    }

    /// Gives how many of the bytes belong to the present state.
    fn step(&mut self, bytes: &mut [u8]) -> usize {
        let (used, next) = match self.state {
            State::Between if matches!(bytes[0], b'\r' | b'\n') => (1, State::Between),
            State::Between => {
                self.line.clear();
                self.has_stand_ins = false;
                (0, State::RequestLine)
            }
            State::RequestLine => match memchr(b'\n', bytes) {
                Some(end) => (self.take_request_line(&mut bytes[..=end]), State::Fields(true)),
                None => (self.take_request_line(bytes), State::RequestLine),
            },
            State::Fields(is_empty) => field_line(bytes, is_empty, State::Fields, State::AwaitsFraming),
            State::Trailers(is_empty) => field_line(bytes, is_empty, State::Trailers, State::Between),
            State::Body(left) => skip(bytes, left, State::Body, State::Between),
            State::ChunkData(left) => skip(bytes, left, State::ChunkData, State::ChunkSize(0, false)),
            State::ChunkSize(size, has_ended) => (1, chunk_size(bytes[0], size, has_ended)),
            State::AwaitsFraming | State::Lost => (bytes.len(), State::Lost),
        };
        self.state = next;
        used
    }

    fn take_request_line(&mut self, piece: &mut [u8]) -> usize {
        let earlier = self.line.len();
        self.line.extend_from_slice(piece);
        // Without an early end, the compiler checks many bytes at once.
        if piece.iter().fold(false, |has_odd, byte| has_odd | target::is_odd(*byte)) {
            let start = path_start(&self.line).unwrap_or(usize::MAX).saturating_sub(earlier);
            for byte in piece.iter_mut().skip(start).filter(|byte| target::is_odd(**byte)) {
                *byte = STAND_IN;
                self.has_stand_ins = true;
            }
        }
        piece.len()
    }

    /// hyper has handed a head over, whose body has this length or else is chunked.
    pub fn begin_request(&mut self, head: &mut request::Parts, length: Option<u64>) {
        if self.state != State::AwaitsFraming {
            self.state = State::Lost;
            return;
        }
        self.state = match length {
            Some(0) => State::Between,
            Some(length) => State::Body(length),
            None => State::ChunkSize(0, false),
        };
        if std::mem::take(&mut self.has_stand_ins)
            && let Some(start) = path_start(&self.line)
        {
            let real = self.line[start..].split(|byte| *byte == b' ').next().unwrap_or_default();
            let slash: &[u8] = if real.starts_with(b"/") { b"" } else { b"/" };
            target::restore(head, &[slash, real].concat());
        }
    }

    /// Takes the stand-ins out of what hyper has read and not used, which may be a tunnel's first bytes.
    pub fn restore_unused(&self, unused: &[u8]) -> Vec<u8> {
        let mut unused = unused.to_vec();
        let start = unused.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let stands_for =
            |(given, real): (&u8, &u8)| given == real || (*given == STAND_IN && target::is_odd(*real));
        if let Some(line) = unused.get_mut(start..start + self.line.len())
            && self.has_stand_ins
            && line.iter().zip(&self.line).all(stands_for)
        {
            line.copy_from_slice(&self.line);
        }
        unused
    }
}

/// Where the path or the query begins in a request line, if that much of it is there.
fn path_start(line: &[u8]) -> Option<usize> {
    let target = memchr(b' ', line)? + 1;
    if *line.get(target)? == b'/' {
        return Some(target);
    }
    let authority = target + memchr::memmem::find(&line[target..], b"://")? + 3;
    Some(authority + memchr::memchr2(b'/', b'?', &line[authority..])?)
}

fn field_line(bytes: &[u8], is_empty: bool, more: fn(bool) -> State, then: State) -> (usize, State) {
    if bytes[0] > b'\r'
        && let plain @ 1.. = plain_lines(bytes)
    {
        return (plain, more(false));
    }
    let end = memchr(b'\n', bytes);
    let is_empty = is_empty && bytes[..end.unwrap_or(bytes.len())].iter().all(|byte| *byte == b'\r');
    match end {
        Some(end) => (end + 1, if is_empty { then } else { more(true) }),
        None => (bytes.len(), more(is_empty)),
    }
}

/// Gives a number of leading bytes among which no line ends before an empty one. Whole blocks are checked at once,
/// which costs much less than a search for each line's end.
fn plain_lines(bytes: &[u8]) -> usize {
    const BLOCK: usize = 16;
    let is_plain = |(block, next): &(&[u8; BLOCK], &[u8; BLOCK])| {
        !block.iter().zip(*next).fold(false, |ends, (byte, next)| ends | (*byte == b'\n') & (*next <= b'\r'))
    };
    bytes.as_chunks().0.iter().zip(bytes[1..].as_chunks().0).take_while(is_plain).count() * BLOCK
}

fn skip(bytes: &[u8], left: u64, more: fn(u64) -> State, then: State) -> (usize, State) {
    let used = left.min(bytes.len() as u64);
    (used as usize, if used < left { more(left - used) } else { then })
}

fn chunk_size(byte: u8, size: u64, has_ended: bool) -> State {
    match char::from(byte).to_digit(16) {
        Some(digit) if !has_ended => {
            State::ChunkSize(size.saturating_mul(16).saturating_add(digit.into()), false)
        }
        _ if byte != b'\n' => State::ChunkSize(size, true),
        _ if size == 0 => State::Trailers(true),
        _ => State::ChunkData(size.saturating_add(2)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::target::VerbatimTarget;

    /// A body that looks like a request.
    const BODY: &str = "\r\n\r\nGET /<> HTTP/1.1\r\n\r\n";

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_head_ends_at_its_first_empty_line(
            fields in prop::collection::vec("[a-z\t][ -~]{0,60}\r?\n", 0..12),
            end in "\r?\n",
            size in 1..300usize,
        ) {
            let head = format!("GET / HTTP/1.1\r\n{}{end}", fields.concat());
            let mut scanner = Scanner::default();
            let mut taken = 0;
            for piece in format!("{head}{}", BODY.repeat(3)).into_bytes().chunks_mut(size) {
                let scanned = scanner.feed(piece);
                taken += scanned.taken;
                if scanned.ends_head {
                    break;
                }
            }
            prop_assert_eq!(taken, head.len());
        }

        #[test]
        fn only_targets_are_changed_however_the_bytes_are_split(size in 1..300usize) {
            let stream = |odd: &str| {
                format!(
                    "POST /a{odd} HTTP/1.1\r\nX: <\r\n\r\n{BODY}\r\nPUT http://h?{odd} HTTP/1.1\n\n{:X};a=1\r\n{BODY}\r\n0\r\nY: <\r\n\r\nGET /c{odd} HTTP/1.1\r\n\r\n",
                    BODY.len()
                )
            };
            let mut bytes = stream("<\"`").into_bytes();
            let mut lengths = [Some(BODY.len() as u64), None, Some(0)].into_iter();
            let mut scanner = Scanner::default();
            let mut targets = Vec::new();
            for mut piece in bytes.chunks_mut(size) {
                while !piece.is_empty() {
                    let scanned = scanner.feed(piece);
                    piece = &mut piece[scanned.taken..];
                    if scanned.ends_head {
                        let mut head = http::Request::new(()).into_parts().0;
                        scanner.begin_request(&mut head, lengths.next().unwrap());
                        targets.push(head.extensions.remove::<VerbatimTarget>().unwrap().0);
                    }
                }
            }
            prop_assert_eq!(String::from_utf8(bytes).unwrap(), stream("___"));
            prop_assert_eq!(targets, ["/a<\"`", "/?<\"`", "/c<\"`"]);
        }
    }
}
