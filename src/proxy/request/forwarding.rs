//! A client's request as `upstream::send` sees it: its body, its timeouts, and the stopwatch to tell of each step.

use std::rc::Rc;
use std::task::{Context, Poll};

use http::{HeaderMap, StatusCode, Version};
use tracing::debug;

use super::context::RequestContext;
use super::hold::Hold;
use super::timeouts::Timeouts;
use super::upload::{Upload, UploadReader};
use crate::base::time::{Nanos, SECOND};
use crate::measure::{Phase, Reason};
use crate::proxy::record::Stopwatch;
use crate::proxy::upstream::{Caller, Lease};
use crate::sys::clock;
use crate::wire::body::{SMALLEST_BYPASS, SMALLEST_READ};
use crate::wire::failure::Failure;
use crate::wire::forwarded::FirstHop;

/// A request whose client has left waits this much longer for a connection. A service that takes none is full, and must
/// not be sent a backlog that nobody waits for.
const CONNECT_AFTER_DEPARTURE: Nanos = SECOND;

pub struct Forwarding<'a> {
    pub context: &'a RequestContext,
    pub stopwatch: &'a mut Stopwatch,
    pub upload: Option<&'a Rc<Upload>>,
    pub hold: Option<&'a Hold>,
    pub timeouts: &'a Timeouts,
    pub client_version: Version,
    pub lacks_first_hop: bool,
    /// When the present step began. The clock is read again only after a wait.
    pub now: Nanos,
}

impl Caller for Forwarding<'_> {
    type Body = UploadReader;

    fn body(&self, may_retry: bool) -> UploadReader {
        UploadReader::new(self.upload, may_retry)
    }

    fn first_hop(&self) -> Option<FirstHop<'_>> {
        let client = self.context.client();
        self.lacks_first_hop
            .then_some(FirstHop { client_address: &client.address, is_secure: client.is_secure })
    }

    fn room(&self) -> usize {
        let room = self.context.room().unwrap_or(SMALLEST_READ);
        // Whatever is read with the head cannot take the bypass.
        if self.context.bypass_for(self.client_version).is_some() { room.min(SMALLEST_BYPASS) } else { room }
    }

    fn can_retry(&self) -> bool {
        self.context.interruption().is_none() && self.upload.is_none_or(|upload| upload.can_replay())
    }

    #[cold]
    fn on_connect(&mut self) {
        self.stopwatch.enter(Phase::Connect, self.now);
    }

    fn on_send(&mut self, lease: &Lease, after_connect: bool) {
        if let Some(hold) = self.hold {
            hold.note_lease(lease);
        }
        self.context.account().set_from_service(lease.holder());
        if after_connect {
            self.now = clock::now();
        }
        self.stopwatch.enter(Phase::Upstream, self.now);
        // A body's reader says when that has been sent.
        self.context.note_sent(self.upload.is_none().then_some(self.now));
    }

    fn on_interim(&self, status: StatusCode, headers: &HeaderMap) {
        debug!(parent: self.stopwatch.span(), status = status.as_u16(), "the service sent an interim reply");
        match (status, self.upload) {
            (StatusCode::CONTINUE, Some(upload)) => upload.send_continue(headers),
            (StatusCode::CONTINUE | StatusCode::SWITCHING_PROTOCOLS, _) => {}
            // HTTP/1.0 has no interim replies (RFC 9110, 15.2).
            _ if self.client_version == Version::HTTP_10 => {}
            _ => self.context.push_interim(status, headers),
        }
    }

    #[cold]
    fn on_retry(&mut self, failure: &Failure) {
        self.now = clock::now();
        self.context.note_sent(None);
        debug!(parent: self.stopwatch.span(), reason = failure.reason.label(), cause = failure.cause_text(), "retrying");
    }

    fn poll_connect_timeout(&self, cx: &mut Context<'_>) -> Poll<Failure> {
        let mut until = self.now + self.stopwatch.route().settings.rules.timeout;
        if let Some(left_at) = self.context.client().left_at() {
            until = until.min(left_at + CONNECT_AFTER_DEPARTURE);
        }
        self.timeouts.poll_until(cx, self.context, until, Reason::ConnectTimeout)
    }

    fn poll_reply_timeout(&self, cx: &mut Context<'_>) -> Poll<Failure> {
        self.timeouts.poll_service(
            cx,
            self.context,
            self.upload.map(Rc::as_ref),
            self.hold,
            self.now,
            Reason::ReplyTimeout,
        )
    }
}
