//! The PROXY header, in which a TCP load balancer names its client before that client's first bytes.

use std::future::poll_fn;
use std::net::IpAddr;
use std::rc::Rc;

use proxy_header::{Error, ParseConfig, ProxyHeader};

use super::http1;
use super::timeouts::{poll_bytes, wait_for_more};
use super::transport::Transport;
use crate::measure::Reason;
use crate::proxy::client::Client;
use crate::proxy::task::ClientTask;
use crate::sys::clock;
use crate::sys::net::Arrival;
use crate::wire::failure::Failure;

const MISSING: &str = "proxy_protocol is on, and the connection does not begin with a valid PROXY header";

/// Gives the client that a trusted peer names, and else the peer itself. A missing or broken header counts as a
/// request without a head. A connection that ends before or right after its header counts as nothing.
pub async fn accept(peer: Rc<Client>, mut transport: Transport) -> Option<(Rc<Client>, Transport)> {
    let task = ClientTask::of_connection(peer.clone()).await;
    let idle_since = clock::now();
    let began = poll_fn(|cx| poll_bytes(cx, &task, &mut transport, idle_since)).await?;
    let source = match read(&task, &mut transport, began).await {
        Ok(source) => source,
        Err(failure) => {
            http1::refuse(&task, transport, began, failure).await;
            return None;
        }
    };
    drop(task);
    let client = match source {
        Some(source) if peer.is_trusted => Rc::new(Rc::into_inner(peer)?.with_address(source)),
        Some(_) => {
            peer.note_dropped_claim("the PROXY header");
            peer
        }
        None => peer,
    };
    Some((client, transport))
}

/// The header of a balancer's own connection, such as a health check, names nobody.
async fn read(
    task: &ClientTask,
    transport: &mut Transport,
    began: Arrival,
) -> Result<Option<IpAddr>, Failure> {
    let config = ParseConfig { include_tlvs: false, ..ParseConfig::default() };
    loop {
        match ProxyHeader::parse(&transport.unread, config) {
            Ok((header, length)) => {
                let source = header.proxied_address().map(|address| address.source.ip());
                transport.unread = transport.unread.slice(length..);
                return Ok(source);
            }
            Err(Error::BufferTooShort) => wait_for_more(task, transport, began).await.map_err(cut_short)?,
            Err(_) => return Err(Failure::new(Reason::Malformed, MISSING)),
        }
    }
}

fn cut_short(failure: Failure) -> Failure {
    match failure.reason {
        Reason::ClientLeft => Failure::new(Reason::Malformed, "the connection ended within its PROXY header"),
        _ => failure,
    }
}
