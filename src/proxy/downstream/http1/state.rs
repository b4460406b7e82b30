//! Where an HTTP/1 connection is. Every move from one state to another is made in this file.
//!
//! ```text
//!  Idle ──► Head ──► Body ──► Replying ──► Draining ──► Idle
//!             │        └── an early reply ──►│
//!             └── no body ──► Replying       └── a 101 ──► Tunnelled
//! ```
//!
//! Any state can lead to `Closing`, and so does anything that hyper does out of turn. From `Head` to `Draining` hyper
//! runs, and nobody else takes bytes from the connection. In `Idle` it does not run, and holds no byte, so only there
//! may the connection be parked.

use std::rc::Rc;

use http::request;
use tracing::debug;

use super::boundary::Boundary;
use super::stand_ins::RequestLine;
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::proxy::client::Client;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::request::{Progress, RequestContext, Upgrade};
use crate::sys::clock;
use crate::sys::net::Arrival;
use crate::wire::failure::{Cause, Failure};

pub enum State {
    /// Between two messages. The connection holds nothing of an earlier request.
    Idle {
        since: Nanos,
    },
    /// A request has begun, and hyper has not yet handed its head over.
    Head(Head),
    /// The request's body has not ended. Its reply may have begun.
    Body(Request),
    /// The request is whole, and its reply is awaited or being written.
    Replying(Request),
    /// The reply is in the socket. The body may still have to end, and hyper to say whether a request may follow.
    Draining(Request),
    /// A 101 is in the socket, and the bytes are no longer HTTP.
    Tunnelled(Box<Upgrade>),
    Closing(Close),
}

/// How a connection ends.
pub enum Close {
    /// Both sides have finished.
    Cleanly,
    /// The last reply is whole, but the client may still be sending.
    Lingering,
    /// A reply is missing or cut, and the client must see that.
    BreakingOff,
    /// The client takes nothing any more.
    Resetting,
    /// A request has no usable head. It is yet to be counted and answered.
    Refusing(Arrival, Failure),
}

pub struct Head {
    pub arrival: Arrival,
    /// How many bytes hyper has been given of it.
    pub size: usize,
    line: RequestLine,
    boundary: Boundary,
    /// The last read stopped where the head could end, so hyper holds nothing behind it.
    is_at_boundary: bool,
    last_byte_at: Nanos,
}

/// All that the connection knows of one request. It ends with that request.
pub struct Request {
    pub context: Rc<RequestContext>,
    boundary: Boundary,
    /// When the last byte that hyper was given reached the kernel.
    pub last_byte_at: Nanos,
    has_reply_begun: bool,
    sequel: Option<Sequel>,
}

/// What hyper has decided about the connection, by asking for the next request or by ending.
#[derive(Clone, Copy, PartialEq)]
enum Sequel {
    KeepAlive,
    Close,
}

/// What becomes of bytes that hyper writes.
pub enum Write {
    /// They are this request's reply. `is_first` says that they begin it.
    Reply {
        context: Rc<RequestContext>,
        is_first: bool,
    },
    /// So many of them are hyper's own words, which we say ourselves.
    Swallowed(usize),
    OutOfTurn,
}

/// hyper says this as soon as we read a body, but it is for the service to say.
const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

impl Request {
    /// Whether hyper has been given all of it.
    pub fn is_whole(&self) -> bool {
        matches!(self.boundary, Boundary::Length(0)) || self.context.upload() == Progress::Whole
    }

    /// Whether it is known to have more bytes than hyper has been given.
    pub fn lacks_bytes(&self) -> bool {
        matches!(self.boundary, Boundary::Length(1..))
    }

    pub fn has_reply_begun(&self) -> bool {
        self.has_reply_begun
    }

    /// Whether the connection is known to end with it.
    pub fn is_last(&self) -> bool {
        self.sequel == Some(Sequel::Close) && !self.context.has_upgrade()
    }
}

impl State {
    /// The state of a connection on which a request has begun. Its first bytes wait in the transport.
    pub fn begin_head(transport: &mut Transport, first_bytes: Arrival) -> State {
        // A client sends a head at once. So one with nothing behind it has the kernel's own stamp.
        let is_alone = || Boundary::of_head().find(&transport.unread) == Some(transport.unread.len());
        let arrival =
            if first_bytes.is_estimated && is_alone() { transport.last_arrival() } else { first_bytes };
        State::Head(Head {
            arrival: transport.start_of(arrival),
            size: 0,
            line: RequestLine::default(),
            boundary: Boundary::of_head(),
            is_at_boundary: false,
            last_byte_at: arrival.at,
        })
    }

    /// Leaves `Idle`, for the request that these bytes begin. Without any, the connection ends.
    pub fn end_idling(&mut self, transport: &mut Transport, first_bytes: Option<Arrival>) {
        match first_bytes {
            Some(arrival) => *self = State::begin_head(transport, arrival),
            None => self.close(Close::Cleanly),
        }
    }

    pub fn request(&self) -> Option<&Request> {
        match self {
            State::Body(request) | State::Replying(request) | State::Draining(request) => Some(request),
            _ => None,
        }
    }

    fn request_mut(&mut self) -> Option<&mut Request> {
        match self {
            State::Body(request) | State::Replying(request) | State::Draining(request) => Some(request),
            _ => None,
        }
    }

    /// Whether a request is under way, from its first byte until hyper has done with it.
    pub fn is_in_message(&self) -> bool {
        matches!(self, State::Head(_)) || self.request().is_some()
    }

    /// Whether hyper has more to do. It may ask for the next request before it has flushed this one's reply.
    pub fn needs_hyper(&self, is_flushed: bool) -> bool {
        let Some(request) = self.request() else { return matches!(self, State::Head(_)) };
        match request.sequel {
            None => true,
            Some(Sequel::KeepAlive) => !is_flushed,
            Some(Sequel::Close) => false,
        }
    }

    /// hyper asks for bytes, and this gives whether it may have any. Once its request is whole, hyper can only be asking
    /// for the next one, which shows that it keeps the connection alive.
    pub fn ask_for_bytes(&mut self) -> bool {
        match self.request_mut() {
            Some(request) if request.is_whole() => {
                request.sequel = Some(Sequel::KeepAlive);
                false
            }
            _ => self.is_in_message(),
        }
    }

    /// How many of these bytes hyper may have.
    pub fn admit(&mut self, bytes: &[u8]) -> usize {
        if let State::Head(head) = self {
            let end = head.boundary.find(bytes);
            head.is_at_boundary = end.is_some();
            return end.unwrap_or(bytes.len());
        }
        self.request_mut().map_or(0, |request| request.boundary.find(bytes).unwrap_or(bytes.len()))
    }

    /// hyper is about to get these bytes, the last of which came at `at`.
    pub fn note_read(&mut self, bytes: &mut [u8], at: Nanos) {
        if let State::Head(head) = self {
            head.line.insert_stand_ins(bytes);
            head.size += bytes.len();
            head.last_byte_at = at;
        } else if let Some(request) = self.request_mut() {
            request.last_byte_at = at;
        }
    }

    /// hyper hands over a head, whose body has this length or else is chunked. Gives the request's arrival, and
    /// the failure with which it must be refused, if any. Where it gives nothing, this is not a request.
    pub fn begin_request(
        &mut self,
        context: &Rc<RequestContext>,
        parts: &mut request::Parts,
        length: Option<u64>,
    ) -> Option<(Arrival, Option<Failure>)> {
        let State::Head(head @ Head { is_at_boundary: true, .. }) = self else {
            self.break_off(context.client(), "hyper has found a head where none can be");
            return None;
        };
        let arrival = head.arrival;
        let refusal = head.line.restore(parts).err().map(Failure::from);
        let request = Request {
            context: context.clone(),
            boundary: Boundary::of_body(length),
            last_byte_at: head.last_byte_at,
            has_reply_begun: false,
            sequel: None,
        };
        *self = if length == Some(0) { State::Replying(request) } else { State::Body(request) };
        Some((arrival, refusal))
    }

    /// hyper writes `size` bytes, which begin with `first`.
    pub fn judge_write(&mut self, first: &[u8], size: usize) -> Write {
        match self {
            // This is hyper's bare 400 or 431. It then ends with an error, and we send one that names the reason.
            State::Head(_) => Write::Swallowed(size),
            State::Body(request) | State::Replying(request) => {
                if !request.has_reply_begun && first.starts_with(CONTINUE) {
                    return Write::Swallowed(CONTINUE.len());
                }
                let is_first = !std::mem::replace(&mut request.has_reply_begun, true);
                Write::Reply { context: request.context.clone(), is_first }
            }
            _ => Write::OutOfTurn,
        }
    }

    /// hyper has ended, and so takes no further request.
    pub fn note_hyper_end(&mut self, client: &Client, result: hyper::Result<()>) {
        match (&mut *self, result) {
            (State::Head(head), Err(error)) if error.is_parse() => {
                // hyper does not say which part of a head was too large.
                let reason = match error.is_parse_too_large() {
                    true if head.line.fits_into(client.worker.settings().max_head_size) => {
                        Reason::HeadTooLarge
                    }
                    true => Reason::TargetTooLong,
                    false => Reason::Malformed,
                };
                self.refuse_head(Failure::new(reason, error));
            }
            (State::Head(_), Ok(())) => self.break_off(client, "hyper has ended within a head"),
            (State::Body(request) | State::Replying(request) | State::Draining(request), Ok(())) => {
                request.sequel = Some(Sequel::Close);
            }
            (State::Body(request) | State::Replying(request), Err(error))
                if request.context.reply() == Progress::Whole && !request.has_reply_begun =>
            {
                self.give_up_unwritten_reply(client, error);
            }
            (_, Err(error)) => self.break_off(client, error),
            (_, Ok(())) => {}
        }
    }

    /// hyper rests, and all that it has written has been in the socket since `at`. This is where a reply's clock stops.
    pub fn note_written(&mut self, client: &Client, at: Nanos) {
        let (State::Body(request) | State::Replying(request)) = self else { return };
        match request.context.reply() {
            Progress::Open => request.context.deliver(at),
            Progress::Cut => self.break_off(client, "hyper has not taken all of the reply"),
            Progress::Whole if !request.has_reply_begun => {
                self.give_up_unwritten_reply(client, "hyper has not written it");
            }
            Progress::Whole => {
                request.context.deliver(at);
                self.move_request(State::Draining);
            }
        }
    }

    /// Takes the steps that follow from the end of the request's body, and from hyper's decision.
    pub fn advance(&mut self, client: &Client) {
        let Some(request) = self.request() else { return };
        let upload = request.context.upload();
        match (&*self, upload, request.sequel) {
            (State::Body(_), Progress::Whole, _) => self.move_request(State::Replying),
            (State::Draining(_), Progress::Whole, Some(sequel)) => {
                *self = match (request.context.take_upgrade(), sequel) {
                    (Some(upgrade), _) => State::Tunnelled(upgrade),
                    (None, Sequel::KeepAlive) => State::Idle { since: clock::now() },
                    (None, Sequel::Close) => State::Closing(Close::Cleanly),
                };
            }
            (State::Draining(_), Progress::Cut, _) | (State::Draining(_), _, Some(Sequel::Close)) => {
                debug!(parent: client.recorder.span(), "closing before the request's body has ended");
                self.close(Close::Lingering);
            }
            _ => {}
        }
    }

    /// hyper has been taken apart, and held `unused` bytes. It was given none beyond its request, so with any left
    /// over, it has seen the request end elsewhere than we have.
    pub fn note_unused(&mut self, client: &Client, unused: usize) {
        if unused > 0 && !matches!(self, State::Closing(_)) {
            client.recorder.note_error("hyper has read beyond the end of a request");
            self.close(Close::Lingering);
        }
    }

    /// Gives up the head that is arriving.
    #[cold]
    pub fn refuse_head(&mut self, failure: Failure) {
        if let State::Head(head) = self {
            *self = State::Closing(Close::Refusing(head.arrival, failure));
        }
    }

    /// The connection is of no further use, and any open request ends with this cause.
    #[cold]
    pub fn break_off(&mut self, client: &Client, cause: impl Into<Cause>) {
        client.recorder.note_error(cause);
        self.refuse_head(client.recorder.default_failure());
        self.close(Close::BreakingOff);
    }

    #[cold]
    fn give_up_unwritten_reply(&mut self, client: &Client, cause: impl Into<Cause>) {
        client.recorder.give_up(Failure::new(Reason::InvalidReply, cause));
        self.close(Close::BreakingOff);
    }

    /// The first decision to close stands.
    pub fn close(&mut self, how: Close) {
        // Whatever still waits never reached the socket.
        if let Some(request) = self.request() {
            drop(request.context.take_undelivered());
        }
        if !matches!(self, State::Closing(_)) {
            *self = State::Closing(how);
        }
    }

    fn move_request(&mut self, next: fn(Request) -> State) {
        *self = match std::mem::replace(self, State::Closing(Close::BreakingOff)) {
            State::Body(request) | State::Replying(request) => next(request),
            other => other,
        };
    }
}
