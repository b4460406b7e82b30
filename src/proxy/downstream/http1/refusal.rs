//! Answers a request that never had a usable head, which hyper therefore cannot answer for us.

use bytes::BytesMut;
use http::HeaderValue;
use http::header::CONNECTION;
use tokio::io::AsyncWriteExt;

use crate::base::time::{Nanos, SECOND};
use crate::measure::Reason;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::message::own_reply;
use crate::proxy::message::response::encode_head;
use crate::proxy::task::ClientTask;
use crate::sys::clock;
use crate::sys::net::Arrival;
use crate::sys::runtime::or_abort;
use crate::wire::failure::Failure;

const WRITE_TIMEOUT: Nanos = SECOND;

/// Counts the request, answers it, and closes the connection.
pub async fn refuse(task: &ClientTask, mut transport: Transport, began: Arrival, failure: Failure) {
    let reason = failure.reason;
    let stopwatch = task.client.fail_without_head(began, failure);
    if reason == Reason::ClientLeft {
        return;
    }
    let mut response = own_reply::response(reason, false);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    let mut bytes = BytesMut::new();
    encode_head(&response, &mut bytes);
    bytes.extend_from_slice(response.body());
    let send = async {
        transport.stream.write_all(&bytes).await?;
        transport.stream.flush().await
    };
    let until = clock::now() + WRITE_TIMEOUT;
    if let Ok(Ok(())) = or_abort(Box::pin(send), |cx| task.timer.poll(cx, until)).await {
        stopwatch.deliver(clock::now());
        transport.linger().await;
    }
}
