//! Follows a reply's body as it passes: to stop the clock where it is a stream, and to find a failure inside a 200.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};

use crate::base::time::{MILLISECOND, Nanos};
use crate::measure::{Code, GrpcStatus, Reason};
use crate::proxy::inspect::{Coding, End, FailureReader, Fault, Format, Piece, Question, Stop, TokenScanner};
use crate::proxy::message::grpc;
use crate::proxy::record::Stopwatch;
use crate::wire::failure::Failure;

/// A unary call's status follows its message at once. A call that is still open this much later is a stream.
const STAYS_OPEN: Nanos = 50 * MILLISECOND;
/// Pieces trickle if they are this far apart. Those of one document that is sent in chunks come together.
const TRICKLE_PAUSE: Nanos = 10 * MILLISECOND;
/// Text in larger pieces is a download.
const LARGEST_TEXT_TOKEN: usize = 2 << 10;

/// What the request and its route allow a reply to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// It is timed to its last byte, or not at all.
    Fixed,
    /// It may turn out to be a stream.
    Open,
    /// It is a stream already.
    Stopped,
}

pub struct Watch {
    stop: Stop,
    has_stopped: bool,
    is_subscription: bool,
    format: Format,
    tokens: TokenScanner,
    failures: Option<FailureReader>,
    /// A status has come in the headers or the trailers, so the body need not have one.
    has_status: bool,
    first_token_at: Option<Nanos>,
    /// How many tokens have spoken for a stream, and when the last of them came.
    evidence: (usize, Nanos),
    /// How long we have waited for the service since its last token.
    silence: Nanos,
    longest_gap: Nanos,
}

impl Watch {
    /// Gives nothing for a reply in which there is nothing to find.
    #[inline(never)]
    pub fn of(question: &Question<'_>, headers: &HeaderMap, timing: Timing) -> Option<Box<Self>> {
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let format = Format::of(content_type);
        if format == Format::Html && timing != Timing::Stopped && question.call.is_none() {
            return None;
        }
        let coding = Coding::of(headers);
        // A persisted subscription shows only here that it is one.
        let is_apollo_subscription =
            format == Format::Parts && memchr::memmem::find(content_type, b"subscriptionSpec").is_some();
        let stop = match timing {
            Timing::Open if is_apollo_subscription => Stop::AtHeaders,
            Timing::Open => Stop::of(question, format, coding),
            Timing::Fixed | Timing::Stopped => Stop::AtLastByte,
        };
        let has_messages = matches!(format, Format::Messages(_));
        if stop == Stop::AtLastByte && timing != Timing::Stopped && question.call.is_none() && !has_messages {
            return None;
        }
        Some(Box::new(Watch {
            stop,
            has_stopped: timing == Timing::Stopped,
            is_subscription: stop == Stop::AtHeaders
                || (question.method == Method::GET && question.call.is_none()),
            format,
            tokens: TokenScanner::new(format, coding),
            failures: question.call.map(|call| FailureReader::new(call.dialect, format, coding)),
            has_status: false,
            first_token_at: None,
            evidence: (0, 0),
            silence: 0,
            longest_gap: 0,
        }))
    }

    pub fn stop(&self) -> Stop {
        self.stop
    }

    pub fn is_open_subscription(&self) -> bool {
        self.has_stopped && self.is_subscription
    }

    /// Whether it must see the next bytes themselves.
    pub fn needs_bytes(&self) -> bool {
        self.failures.is_some() || self.tokens.needs_bytes()
    }

    /// For how long keep-alives have been all that came of a stream that owes its first token.
    pub fn time_kept_alive(&self) -> Nanos {
        if self.stop == Stop::AtFirstToken { self.silence } else { 0 }
    }

    /// We have waited for the service for this much longer.
    pub fn note_wait(&mut self, length: Nanos) {
        self.silence += length;
    }

    /// Gives whether the piece counts as progress, which a stream's keep-alive does not.
    pub fn note_piece(&mut self, bytes: &[u8], is_last: bool, stopwatch: &mut Stopwatch, now: Nanos) -> bool {
        self.look_for_failure(bytes, is_last, stopwatch);
        let count = match self.tokens.feed(bytes) {
            Piece::KeepAlive => return self.stop != Stop::AtFirstToken,
            Piece::Part => return true,
            Piece::Tokens(count) => count,
        };
        let gap = std::mem::take(&mut self.silence);
        if self.has_stopped || self.first_token_at.is_some() {
            self.longest_gap = self.longest_gap.max(gap);
        }
        self.first_token_at.get_or_insert(now);
        let (seen, seen_at) = self.evidence;
        match self.stop {
            Stop::IfTokensTrickle(_) if self.format == Format::Text && bytes.len() > LARGEST_TEXT_TOKEN => {
                self.stop = Stop::AtLastByte;
            }
            Stop::IfTokensTrickle(_) if seen > 0 && now < seen_at + TRICKLE_PAUSE => {}
            _ => self.evidence = (seen.saturating_add(count), now),
        }
        true
    }

    fn look_for_failure(&mut self, bytes: &[u8], is_last: bool, stopwatch: &mut Stopwatch) {
        let Some(reader) = &mut self.failures else { return };
        match reader.feed(bytes, is_last) {
            Some(Fault::Service) => stopwatch.fail(Reason::ErrorInBody.into()),
            Some(Fault::Caller) => stopwatch.note_caller_mistake(),
            None => {}
        }
        self.failures.take_if(|reader| reader.is_done());
    }

    /// Whether what has come shows the reply to be a stream, while its clock still runs.
    pub fn has_seen_stream(&self) -> bool {
        let needed = match self.stop {
            Stop::AtLastByte => return false,
            Stop::AtHeaders => 0,
            Stop::AtFirstToken => 1,
            Stop::AtFirstMessage => 2,
            Stop::IfTokensTrickle(count) => count,
        };
        !self.has_stopped && self.evidence.0 >= needed
    }

    /// Whether it is a series of messages, and the first has come.
    pub fn has_message(&self) -> bool {
        matches!(self.format, Format::Messages(_)) && self.first_token_at.is_some()
    }

    /// When the call counts as a stream if it is then still open.
    pub fn stream_from(&self) -> Option<Nanos> {
        let is_undecided = self.stop == Stop::AtFirstMessage && !self.has_stopped;
        self.first_token_at.filter(|_| is_undecided).map(|at| at + STAYS_OPEN)
    }

    /// A call that both sides keep open is taken for a subscription, as etcd's watch is one.
    pub fn stop_clock(&mut self, stopwatch: &mut Stopwatch, client_goes_on: bool, now: Nanos) {
        self.is_subscription |= client_goes_on && self.stop == Stop::AtFirstMessage;
        self.has_stopped = true;
        stopwatch.stop_clock(self.first_token_at.unwrap_or(now), now, self.is_subscription);
    }

    /// gRPC-Web may have its status among the headers or the trailers.
    pub fn note_fields(&mut self, fields: &HeaderMap, stopwatch: &mut Stopwatch) {
        if let Some(status) = self.tokens.end().and_then(|_| grpc::status(fields)) {
            self.has_status = true;
            note_status(status, stopwatch);
        }
    }

    /// The service has ended the body in good order.
    pub fn note_end(&mut self, stopwatch: &mut Stopwatch) {
        self.close(stopwatch);
        match self.tokens.end() {
            Some(End::Status(status)) => note_status(status, stopwatch),
            Some(End::Missing) if !self.has_status => {
                stopwatch.fail(Failure::new(Reason::CutReply, "its messages end without a status"));
            }
            _ => {}
        }
    }

    /// No more of the body will come, for whatever reason.
    pub fn close(&mut self, stopwatch: &mut Stopwatch) {
        self.look_for_failure(&[], true, stopwatch);
        // The wait before the end is a gap too, or a stream that falls silent until its client leaves would have none.
        stopwatch.note_gap(self.longest_gap.max(self.silence));
    }
}

/// The request keeps its HTTP status as its code.
fn note_status(status: GrpcStatus, stopwatch: &mut Stopwatch) {
    if let Some(reason) = Code::Grpc(status).failure(&stopwatch.route().settings.error_codes) {
        stopwatch.fail(Failure::new(reason, format!("its gRPC status is {}", status.label())));
    }
}
