//! A client's connection, from its acceptance until its protocol is known.

use std::net::{IpAddr, TcpStream};
use std::rc::Rc;

use tracing::debug;

use super::timeouts::{wait_for_more, wait_for_request};
use super::transport::Transport;
use super::{http1, http2, proxy_protocol, tls};
use crate::measure::Reason;
use crate::proxy::client::Client;
use crate::proxy::guard::ConnectionGuard;
use crate::proxy::task::ClientTask;
use crate::proxy::worker::Worker;
use crate::sys::clock;
use crate::sys::net::{Arrival, ClientSocket};
use crate::wire::failure::Failure;
use crate::wire::frames::PREFACE;

/// Runs a connection to its end. The rarer branches are boxed, so that an idle connection's task stays small.
pub async fn serve(worker: Rc<Worker>, stream: TcpStream, address: IpAddr, guard: ConnectionGuard) {
    let socket = match ClientSocket::new(stream) {
        Ok(socket) => socket,
        Err(error) => {
            let failure = Failure::new(Reason::ConnectionLimit, error);
            return worker.shared.records.failure_log.write_for_connection(address, &failure, clock::now());
        }
    };
    let acceptor = worker.routing().tls.clone();
    let mut transport = Transport::clear(socket.clone());
    let mut client = Rc::new(Client::new(worker, socket, address, acceptor.is_some(), guard));
    if client.worker.settings().proxy_protocol {
        let Some(named) = Box::pin(proxy_protocol::accept(client, transport)).await else { return };
        (client, transport) = named;
    }
    let task = ClientTask::of_connection(client).await;
    if let Some(acceptor) = acceptor {
        let Some(secured) = Box::pin(tls::accept(&task, transport, acceptor)).await else { return };
        transport = secured;
    }
    let Some(arrival) = wait_for_protocol(&task, &mut transport).await else {
        return Box::pin(transport.close()).await;
    };
    if transport.unread.starts_with(PREFACE) {
        debug!(parent: task.client.recorder.span(), "speaks HTTP/2");
        Box::pin(http2::serve(task, transport)).await
    } else {
        debug!(parent: task.client.recorder.span(), "speaks HTTP/1");
        http1::serve(task, transport, arrival).await
    }
}

/// Reads until the first bytes either are HTTP/2's preface or cannot become it. Gives their arrival.
async fn wait_for_protocol(task: &ClientTask, transport: &mut Transport) -> Option<Arrival> {
    let arrival = wait_for_request(task, transport).await?;
    while transport.unread.len() < PREFACE.len() && PREFACE.starts_with(&transport.unread) {
        if let Err(failure) = wait_for_more(task, transport, arrival).await {
            task.client.fail_without_head(arrival, failure);
            return None;
        }
    }
    Some(arrival)
}
