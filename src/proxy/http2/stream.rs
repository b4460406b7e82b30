//! One HTTP/2 request, in a task of its own.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::Bytes;
use h2::server::SendResponse;
use http::header::DATE;
use http::{HeaderValue, Request, Response};
use http_body::Body;

use super::wire::{Chunk, Link, Receipt};
use crate::body::{Broken, Inbound, Outlet, pump};
use crate::measure::Reason;
use crate::net::Arrival;
use crate::proxy::client::{Client, Lane};
use crate::proxy::exchange::Exchange;
use crate::proxy::reply::Reply;
use crate::time::Nanos;

pub struct Stream {
    pub request: Request<h2::RecvStream>,
    pub respond: SendResponse<Chunk>,
    pub arrival: Arrival,
    pub refusal: Option<Reason>,
}

impl Stream {
    pub async fn serve(self: Box<Self>, client: Rc<Client>, link: &Rc<Link>) {
        let Stream { request, mut respond, arrival, refusal } = *self;
        let (lane, (head, body)) = (Lane::new(client).await, request.into_parts());
        let body = Inbound::http2(body, &head.headers);
        let exchange = Exchange::begin(&lane, Request::from_parts(head, body), arrival, refusal);
        // Boxed, or the task would be kilobytes that are copied several times when it is spawned.
        let mut running = Box::pin(exchange.run());
        let response = poll_fn(|cx| {
            // First, so that a request which is already cancelled never reaches the service.
            match respond.poll_reset(cx) {
                Poll::Ready(Ok(h2::Reason::PROTOCOL_ERROR)) => lane.interrupt(Reason::Malformed),
                Poll::Ready(_) => lane.interrupt(lane.client.default_failure()),
                Poll::Pending => {}
            }
            let response = running.as_mut().poll(cx);
            for interim in lane.interims.take() {
                // A reset stream shows at the next poll.
                let _ = respond.send_informational(interim);
            }
            response
        });
        let response = response.await;
        Box::pin(send(&lane, link, respond, response)).await;
        // Until then the stream is open, and a drain must wait for it.
        poll_fn(|_| if lane.upload_outlasts_reply.get() { Poll::Pending } else { Poll::Ready(()) }).await;
    }
}

async fn send(lane: &Lane, link: &Rc<Link>, mut respond: SendResponse<Chunk>, response: Response<Reply>) {
    let (mut head, mut reply) = response.into_parts();
    // RFC 9110, 6.6.1. For HTTP/1, hyper does this.
    if !head.headers.contains_key(DATE)
        && let Ok(date) = HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now()))
    {
        head.headers.insert(DATE, date);
    }
    let Ok(mut stream) = respond.send_response(Response::from_parts(head, ()), reply.is_end_stream()) else {
        return;
    };
    // A stream's clock stops with these headers.
    Receipt::new(link, lane.written.take());
    let mut outlet =
        ToClient { lane, link, excused_until: 0, receipt: Rc::new(Receipt::new(link, Vec::new())) };
    let sent: Result<(), Broken> =
        if reply.is_end_stream() { Ok(()) } else { pump(&mut reply, &mut stream, &mut outlet).await };
    drop(reply);
    let written = lane.written.take();
    if sent.is_ok() {
        outlet.receipt.stopwatches.replace(written);
    }
}

struct ToClient<'a> {
    lane: &'a Lane,
    link: &'a Link,
    excused_until: Nanos,
    receipt: Rc<Receipt>,
}

impl Outlet for ToClient<'_> {
    type Chunk = Chunk;

    fn wrap(&self, bytes: Bytes) -> Chunk {
        Chunk { bytes, receipt: self.receipt.clone() }
    }

    fn poll_patience(&mut self, cx: &mut Context<'_>, since: Nanos) -> Poll<()> {
        while self.lane.interruption().is_none() {
            ready!(
                self.lane
                    .alarm
                    .poll(cx, since.max(self.excused_until) + self.lane.worker().settings().client_timeout)
            );
            // Behind a full socket the stream gets no window either. The connection judges that wait.
            match self.link.write_pending.get() {
                true => self.excused_until = crate::clock::now(),
                false => self.lane.interrupt(Reason::ClientNotReading),
            }
        }
        Poll::Ready(())
    }
}
