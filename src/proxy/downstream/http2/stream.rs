//! One HTTP/2 request, in a task of its own.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::Bytes;
use h2::server::SendResponse;
use http::header::DATE;
use http::{HeaderValue, Request, Response, request};
use http_body::Body;

use super::delivery::{Chunk, ReplyTracker};
use super::observed_io::SharedIo;
use crate::base::time::Nanos;
use crate::measure::Reason;
use crate::proxy::client::Client;
use crate::proxy::memory::Account;
use crate::proxy::request::{Exchange, Reply, RequestContext};
use crate::proxy::task::ClientTask;
use crate::sys::clock;
use crate::sys::net::Arrival;
use crate::wire::body::{Inbound, Outlet, pump};
use crate::wire::failure::{Cause, Failure};

const LONG_REPLY_BYTES: usize = 16 << 10;
const FIRST_READ: usize = 8 << 10;

pub struct Stream {
    pub head: request::Parts,
    pub body: h2::RecvStream,
    pub respond: SendResponse<Chunk>,
    pub arrival: Arrival,
    pub refusal: Option<Failure>,
}

impl Stream {
    /// Gives the number of bytes that were read of the request's body.
    pub async fn serve(self: Box<Self>, client: Rc<Client>, io: &Rc<SharedIo>) -> u64 {
        let Stream { head, body, mut respond, arrival, refusal } = *self;
        let context = Rc::new(RequestContext::new(Rc::new(ClientTask::of_stream(client).await)));
        // The stream's window is not known before its reply begins.
        context.note_window(FIRST_READ);
        let body = Inbound::http2(body, &head.headers, &io.windows);
        let exchange = Exchange::begin(&context, Request::from_parts(head, body), arrival, refusal);
        // Unboxed, the task would be kilobytes, which tokio copies several times when it spawns one.
        let mut running = Box::pin(exchange.run());
        let response = poll_fn(|cx| {
            // A reset is looked for first, so that a request which is already cancelled never reaches the service.
            // The end of the connection cancels nothing that is whole.
            if let Poll::Ready(reset) = respond.poll_reset(cx)
                && (reset.is_ok() || !context.client().has_left() || context.poll_abandoned(cx).is_ready())
            {
                context.interrupt(explain_reset(context.client(), reset));
            }
            let response = running.as_mut().poll(cx);
            for interim in context.take_interims() {
                // This fails only on a stream that was reset, which the next poll shows.
                let _ = respond.send_informational(interim);
            }
            response
        });
        let Some(response) = response.await else { return context.uploaded() };
        drop(running);
        Box::pin(send(&context, io, respond, response)).await;
        // The stream is open until its request's body has ended too, and a drain must wait for it.
        poll_fn(|_| if context.has_detached_upload() { Poll::Pending } else { Poll::Ready(()) }).await;
        context.uploaded()
    }
}

fn explain_reset(client: &Client, reset: Result<h2::Reason, h2::Error>) -> Failure {
    match reset {
        Ok(h2::Reason::PROTOCOL_ERROR) => Failure::new(Reason::Malformed, "it breaks a rule of HTTP/2"),
        Ok(code) => ended_by(client, format!("the stream was reset: {code:?}")),
        Err(error) => ended_by(client, error),
    }
}

/// The failure of a stream that was ended from outside, whether alone or with its connection.
fn ended_by(client: &Client, cause: impl Into<Cause>) -> Failure {
    client.recorder.default_failure().or_caused_by(cause)
}

async fn send(
    context: &Rc<RequestContext>,
    io: &Rc<SharedIo>,
    mut respond: SendResponse<Chunk>,
    response: Response<Reply>,
) {
    let (mut head, mut reply) = response.into_parts();
    // RFC 9110, 6.6.1 asks for a date. For HTTP/1, hyper adds it.
    if !head.headers.contains_key(DATE)
        && let Ok(date) = HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now()))
    {
        head.headers.insert(DATE, date);
    }
    io.note_reply_head(Account::size_of(&head.headers));
    // This fails only on a stream that was reset. Dropping the reply then records that.
    let Ok(mut stream) = respond.send_response(Response::from_parts(head, ()), reply.is_end_stream()) else {
        return;
    };
    // Where the clock stops at the headers, the request's stopwatch is already waiting.
    io.deliver_at_flush(context.take_undelivered());
    let tracker = Rc::new(ReplyTracker::new(io.clone(), context.clone()));
    let mut outlet = ToClient { context, io, excused_until: 0, bytes_sent: 0, tracker };
    if !reply.is_end_stream()
        && let Err(error) = pump(&mut reply, &mut stream, &mut outlet).await
    {
        context.interrupt(ended_by(context.client(), error));
        drop(reply);
        return drop(context.take_undelivered());
    }
    drop(reply);
    // h2 does not say when the socket holds up the end of a reply, but only a long one or a full socket can.
    context.await_reader(outlet.bytes_sent > LONG_REPLY_BYTES || io.is_write_blocked());
    outlet.tracker.track(context.take_undelivered());
}

struct ToClient<'a> {
    context: &'a RequestContext,
    io: &'a SharedIo,
    excused_until: Nanos,
    bytes_sent: usize,
    tracker: Rc<ReplyTracker>,
}

impl Outlet for ToClient<'_> {
    type Chunk = Chunk;

    fn wrap(&mut self, bytes: Bytes) -> Chunk {
        self.context.await_reader(false);
        self.bytes_sent = self.bytes_sent.saturating_add(bytes.len());
        Chunk::new(bytes, self.tracker.clone())
    }

    fn room(&mut self) -> Option<usize> {
        let room = self.context.connection_room()?;
        self.context.await_reader(false);
        Some(room)
    }

    fn note_window(&mut self, bytes: usize) {
        self.context.note_window(bytes);
    }

    fn poll_timeout(&mut self, cx: &mut Context<'_>, since: Nanos) -> Poll<()> {
        self.context.await_reader(true);
        while self.context.interruption().is_none() {
            let until = since.max(self.excused_until) + self.context.worker().settings().client_timeout;
            ready!(self.context.task().timer.poll(cx, until));
            // Behind a full socket the stream gets no window either. The connection judges that wait.
            if self.io.is_write_blocked() {
                self.excused_until = clock::now();
            } else {
                self.context
                    .interrupt(Failure::new(Reason::ClientNotReading, "it grants the stream no window"));
            }
        }
        Poll::Ready(())
    }
}
