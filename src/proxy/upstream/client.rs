//! truetail's own calls, for `ramp`, `report` and OTLP. They go over the same kind of
//! connections as the proxy makes to its service.

use std::cell::Cell;
use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use http::header::HOST;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, response};
use http_body_util::combinators::MapErr;
use http_body_util::{BodyExt, Full};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::address::{Address, Scheme};
use super::connector::Connector;
use super::lease::Lease;
use super::send::{Caller, send};
use super::service::Service;
use super::settings::ConnectionSettings;
use crate::base::time::{Nanos, SECOND};
use crate::measure::{Code, Outcome, Reason};
use crate::sys::clock;
use crate::sys::net::tls;
use crate::wire::body::{BodyError, LARGEST_READ};
use crate::wire::failure::Failure;

#[derive(Clone, Debug)]
pub struct Url {
    pub address: Address,
    pub target: PathAndQuery,
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let host_start = text.find("://").map_or(0, |at| at + 3);
        let (origin, target) =
            text.split_at(text[host_start..].find(['/', '?']).map_or(text.len(), |at| host_start + at));
        let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));
        Ok(Url { address: origin.parse()?, target: target.parse().map_err(|_| "percent-encode the path")? })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.address, self.target)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Answered(StatusCode),
    Failed(Reason),
    /// Too many were in flight already.
    Unsent,
    Interrupted,
}

impl Ending {
    /// The outcome that the proxy would give the same ending.
    pub fn outcome(self) -> Outcome {
        match self {
            Ending::Answered(status) => Code::Http(status.as_u16()).outcome(),
            Ending::Failed(reason) => reason.outcome(),
            Ending::Unsent => Outcome::Shed,
            Ending::Interrupted => Outcome::Abandoned,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Ending::Answered(status) => status.as_str(),
            Ending::Failed(reason) => reason.label(),
            Ending::Unsent => "unsent",
            Ending::Interrupted => "interrupted",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Order {
    pub method: Method,
    pub target: PathAndQuery,
    pub body: Bytes,
}

pub struct Client {
    /// Ends every call at once.
    pub stop: CancellationToken,
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub timeout: Nanos,
    swept_at: Cell<Nanos>,
    url: Url,
    connector: Connector,
}

impl Client {
    pub fn new(url: &Url, authorities: Option<&Path>) -> Result<Self> {
        let service = Arc::new(Service::new(url.address.clone()));
        if url.address.scheme == Scheme::Https {
            service.set_tls(&tls::client(authorities)?);
        }
        let settings = ConnectionSettings { idle_timeout: SECOND, ..ConnectionSettings::default() };
        let headers = HeaderMap::from_iter([(HOST, HeaderValue::from_str(url.address.authority.as_str())?)]);

        Ok(Client {
            stop: CancellationToken::new(),
            method: Method::GET,
            headers,
            body: Bytes::new(),
            timeout: 10 * SECOND,
            swept_at: Cell::new(0),
            url: url.clone(),
            connector: Connector::new(service, settings),
        })
    }

    /// The request that the client was made for.
    pub fn usual(&self) -> Order {
        Order { method: self.method.clone(), target: self.url.target.clone(), body: self.body.clone() }
    }

    pub async fn call(&self, order: &Order) -> Ending {
        match self.stop.run_until_cancelled(self.exchange(order, |_| true)).await {
            Some(Ok(head)) => Ending::Answered(head.status),
            Some(Err(failure)) => Ending::Failed(failure.reason),
            None => Ending::Interrupted,
        }
    }

    /// The body of a successful reply.
    pub async fn fetch(&self, limit: usize) -> Result<Vec<u8>> {
        let (mut body, order) = (Vec::new(), self.usual());
        let head = self.exchange(&order, |chunk| {
            body.extend_from_slice(chunk);
            body.len() <= limit
        });
        let head = head.await;
        ensure!(body.len() <= limit, "its reply is larger than {}", bytesize::ByteSize(limit as u64));
        match head?.status {
            StatusCode::OK => Ok(body),
            status => bail!("it answered {status}"),
        }
    }

    /// The reply, with the first `limit` bytes of its body.
    pub async fn ask(&self, order: &Order, limit: usize) -> Result<(response::Parts, Vec<u8>)> {
        let mut body = Vec::new();
        let head = self.exchange(order, |chunk| {
            body.extend(chunk.iter().take(limit - body.len()));
            true
        });
        Ok((head.await?, body))
    }

    /// Reads the reply's body for as long as `on_data` gives true.
    async fn exchange(
        &self,
        order: &Order,
        mut on_data: impl FnMut(&[u8]) -> bool,
    ) -> Result<response::Parts, Failure> {
        let whole = async {
            let (head, mut lease) = self.send(order).await?;
            while let Some(frame) = poll_fn(|cx| lease.poll_body(cx, || Some(LARGEST_READ), None)).await {
                let frame = frame.map_err(|error| Failure::new(Reason::CutReply, error))?;
                if frame.data_ref().is_some_and(|data| !on_data(data)) {
                    return Err(Reason::CutReply.into());
                }
            }
            lease.release(clock::now());
            Ok(head)
        };
        timeout(Duration::from_nanos(self.timeout), whole).await.unwrap_or(Err(Reason::ReplyTimeout.into()))
    }

    async fn send(&self, order: &Order) -> Result<(response::Parts, Lease), Failure> {
        let now = clock::now();
        if now >= self.swept_at.get() + SECOND / 10 {
            self.swept_at.set(now);
            self.connector.sweep(now);
        }
        let (mut head, ()) = Request::new(()).into_parts();
        head.method = order.method.clone();
        head.uri = Uri::from(order.target.clone());
        head.headers = self.headers.clone();
        let protocol = self.connector.service.usual_protocol();
        send(&self.connector, protocol, &mut head, &mut FixedBody(&order.body), now).await
    }
}

/// A request whose body is in memory, and whose timeout lies around the whole exchange.
struct FixedBody<'a>(&'a Bytes);

impl Caller for FixedBody<'_> {
    type Body = MapErr<Full<Bytes>, fn(Infallible) -> BodyError>;

    fn body(&self, _may_retry: bool) -> Self::Body {
        Full::new(self.0.clone()).map_err(|never| match never {})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn a_url_never_panics_and_always_has_a_path(text in "(http://)?(a:1)?[a:/?#é ]{0,8}") {
            prop_assert!(text.parse::<Url>().ok().is_none_or(|url| url.target.as_str().starts_with('/')));
        }
    }
}
