//! An HTTP/1 connection, from its first request to its close.

use std::future::poll_fn;
use std::rc::Rc;

use super::driver::run_hyper;
use super::refusal::refuse;
use super::state::{Close, State};
use crate::proxy::downstream::timeouts::poll_request;
use crate::proxy::downstream::transport::Transport;
use crate::proxy::downstream::tunnel;
use crate::proxy::task::ClientTask;
use crate::sys::net::Arrival;

/// `arrival` is that of the first bytes, which `transport` holds unread. Each step but the wait is boxed, so that a
/// parked connection's task stays small.
pub async fn serve(task: ClientTask, mut transport: Transport, arrival: Arrival) {
    let task = Rc::new(task);
    let mut state = State::begin_head(&mut transport, arrival);
    loop {
        match state {
            State::Idle { since } => {
                let first_bytes = poll_fn(|cx| poll_request(cx, &task, &mut transport, since)).await;
                state.end_idling(&mut transport, first_bytes);
            }
            State::Head(_) | State::Body(_) | State::Replying(_) | State::Draining(_) => {
                Box::pin(run_hyper(&task, &mut transport, &mut state)).await;
            }
            State::Tunnelled(upgrade) => return Box::pin(tunnel::run(&task, transport, *upgrade)).await,
            State::Closing(how) => return Box::pin(close(&task, transport, how)).await,
        }
    }
}

async fn close(task: &ClientTask, transport: Transport, how: Close) {
    match how {
        Close::Cleanly if transport.unread.is_empty() => transport.close().await,
        Close::Cleanly | Close::Lingering => transport.linger().await,
        Close::BreakingOff => transport.break_off().await,
        Close::Resetting => task.client.socket.reset_on_close(),
        Close::Refusing(began, failure) => refuse(task, transport, began, failure).await,
    }
}
