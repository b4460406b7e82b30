//! An HTTP/2 connection to the service, which many requests share.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRAILER};
use http::{HeaderMap, Request, StatusCode, request, response};

use super::address::Address;
use super::error::{Retry, SendError};
use super::request_body::RequestBody;
use super::settings::ConnectionSettings;
use super::stream::ServiceStream;

use crate::body::{Inbound, Outlet, STREAM_WINDOW, pump};
use crate::clock;
use crate::failure::Cause;
use crate::measure::Reason;
use crate::runtime::OwnedTask;
use crate::time::Nanos;

pub struct Http2Connection {
    sender: h2::client::SendRequest<Bytes>,
    address: Address,
    task: OwnedTask,
    /// It takes no new requests from then on.
    pub retires_at: Cell<Nanos>,
    pub used_at: Cell<Nanos>,
}

impl Http2Connection {
    pub async fn open(
        stream: ServiceStream,
        address: Address,
        settings: ConnectionSettings,
        retires_at: Nanos,
    ) -> Result<Self, Cause> {
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_max_send_streams(0)
            .initial_window_size(STREAM_WINDOW)
            // Only the streams' windows hold the service back, so that a slow reader stalls no other request.
            .initial_connection_window_size(i32::MAX as u32)
            .max_send_buffer_size(STREAM_WINDOW as usize)
            .max_header_list_size(settings.max_head_size.max(STREAM_WINDOW as usize) as u32)
            // Clients that cancel must not cost the others their connection.
            .max_concurrent_reset_streams(4096)
            .max_local_error_reset_streams(None)
            .handshake(stream)
            .await?;
        // The service's SETTINGS say how many requests it takes, so we wait for them.
        let greeted = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Ready(Ok(())) => {
                Poll::Ready(Err(Cause::from("it closed before it sent its HTTP/2 settings")))
            }
            Poll::Ready(Err(error)) => Poll::Ready(Err(format!("it does not speak HTTP/2: {error}").into())),
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        });
        greeted.await?;
        Ok(Http2Connection {
            sender,
            address,
            task: OwnedTask::spawn(connection),
            retires_at: Cell::new(retires_at),
            used_at: Cell::new(clock::now()),
        })
    }

    pub fn max_streams(&self) -> usize {
        self.sender.current_max_send_streams()
    }

    pub fn is_closed(&self) -> bool {
        self.task.is_finished()
    }

    pub async fn send(
        &self,
        head: &request::Parts,
        mut body: impl RequestBody,
        upload: &mut Option<OwnedTask>,
        interim: impl Fn(StatusCode, &HeaderMap),
    ) -> Result<(response::Parts, Inbound), SendError> {
        let mut head = head.clone();
        self.address
            .convert_to_http2(&mut head)
            .map_err(|error| SendError::new(Reason::Malformed, Retry::Never, error))?;
        let request = Request::from_parts(head, ());
        let bodiless = body.is_end_stream();
        let (mut response, mut stream) =
            self.sender.clone().send_request(request, bodiless).map_err(|error| {
                self.retires_at.set(0);
                SendError::new(Reason::NoReply, Retry::Safe, error)
            })?;
        if !bodiless {
            // A failure resets the stream, which the response then shows.
            *upload =
                Some(OwnedTask::spawn(async move { pump(&mut body, &mut stream, &mut ToService).await }));
        }
        while let Some(Ok(reply)) = poll_fn(|cx| response.poll_informational(cx)).await {
            interim(reply.status(), reply.headers());
        }
        let (mut head, stream) = response.await.map_err(|error| self.classify(error))?.into_parts();
        // With a length, an HTTP/1 client would get no trailers.
        if head.headers.contains_key(TRAILER) && !stream.is_end_stream() {
            head.headers.remove(CONTENT_LENGTH);
        }
        let body = Inbound::http2(stream, &head.headers);
        Ok((head, body))
    }

    fn classify(&self, error: h2::Error) -> SendError {
        if error.is_io() || error.is_go_away() {
            self.retires_at.set(0);
        }
        // RFC 9113, 8.7. h2 fails a stream with the peer's GOAWAY when its id is above the last one processed.
        let graceful = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        let (reason, retry) = match error.reason() {
            Some(code) if error.is_remote() && (graceful || code == h2::Reason::REFUSED_STREAM) => {
                (Reason::NoReply, Retry::Safe)
            }
            _ if error.is_library() => (Reason::InvalidReply, Retry::Never),
            _ if error.is_io() => (Reason::NoReply, Retry::IfIdempotent),
            _ => (Reason::NoReply, Retry::Never),
        };
        SendError::new(reason, retry, error)
    }
}

struct ToService;

impl Outlet for ToService {
    type Chunk = Bytes;

    fn wrap(&mut self, bytes: Bytes) -> Bytes {
        bytes
    }

    /// The request's own timeout ends the wait.
    fn poll_timeout(&mut self, _: &mut Context<'_>, _: Nanos) -> Poll<()> {
        Poll::Pending
    }
}
