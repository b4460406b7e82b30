//! The soak's traffic besides its faults, and the service's side of it. Every body is checked, in both directions.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Semaphore};

use crate::support::{Peer, pause};

const UPLOAD_BYTES: usize = 20_000;
const FAILED_CALL: &str =
    r#"{"data":null,"errors":[{"message":"down","extensions":{"code":"INTERNAL_SERVER_ERROR"}}]}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Quick,
    Upload,
    /// The service answers an upload before it has read it.
    Early,
    Stream,
    Call,
    FailedCall,
    Query,
    /// It takes one of four workers for 20 ms.
    Work,
}

impl Deed {
    const ALL: [Deed; 8] = [
        Deed::Quick,
        Deed::Upload,
        Deed::Early,
        Deed::Stream,
        Deed::Call,
        Deed::FailedCall,
        Deed::Query,
        Deed::Work,
    ];

    pub fn draw(random: &mut fastrand::Rng) -> Deed {
        match random.u32(..1000) {
            0..20 => Deed::Upload,
            20..22 => Deed::Early,
            22..32 => Deed::Stream,
            32..52 => Deed::Call,
            52..54 => Deed::FailedCall,
            54..59 => Deed::Query,
            _ => Deed::Quick,
        }
    }

    pub fn named(name: &str) -> Option<Deed> {
        Deed::ALL.into_iter().find(|deed| format!("{deed:?}") == name)
    }

    /// Each request has its own number, so that a body which reaches the wrong one shows.
    fn request_body(self, number: &str) -> String {
        match self {
            Deed::Upload | Deed::Early => number.repeat(UPLOAD_BYTES / number.len()),
            Deed::Call | Deed::FailedCall => {
                format!(r#"{{"query":"query {self:?} {{ item(id: {number}) }}"}}"#)
            }
            Deed::Stream => number.to_owned(),
            Deed::Quick | Deed::Query | Deed::Work => String::new(),
        }
    }

    fn reply_body(self, number: &str) -> String {
        match self {
            Deed::Stream => format!("data: {number}\n\n").repeat(3),
            Deed::FailedCall => FAILED_CALL.to_owned(),
            _ => format!(r#"{{"data":{{"item":{number}}}}}"#),
        }
    }
}

pub struct Inside {
    workers: Semaphore,
    database: Mutex<TcpStream>,
}

impl Inside {
    pub async fn new(database: SocketAddr) -> Arc<Self> {
        Arc::new(Inside {
            workers: Semaphore::new(4),
            database: Mutex::new(TcpStream::connect(database).await.unwrap()),
        })
    }

    /// The request's head has been read. A wrong body gets a 418, on which its client fails.
    pub async fn answer(&self, peer: &mut Peer, deed: Deed, number: &str) {
        let expected = deed.request_body(number);
        let body = deed.reply_body(number);
        let reply = |status: u16| {
            format!(
                "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
        };
        if deed == Deed::Early {
            peer.send(reply(200)).await;
        }
        let mut upload = vec![0; expected.len()];
        let is_whole = peer.0.read_exact(&mut upload).await.is_ok();
        match deed {
            Deed::Early => return assert!(!is_whole || upload == expected.as_bytes()),
            _ if upload != expected.as_bytes() => {
                peer.send(reply(418)).await;
                return;
            }
            Deed::Stream => {
                peer.begin_chunks("text/event-stream").await;
                for event in body.split_inclusive("\n\n").chain([""]) {
                    peer.chunk(event).await;
                    pause(u64::from(!event.is_empty())).await;
                }
                return;
            }
            Deed::Query => {
                let mut database = self.database.lock().await;
                database.write_u8(1).await.unwrap();
                database.read_u8().await.unwrap();
            }
            Deed::Work => {
                let _worker = self.workers.acquire().await;
                pause(20).await;
            }
            _ => {}
        }
        peer.send(reply(200)).await;
    }
}

pub enum Caller {
    Http1(http1::SendRequest<Full<Bytes>>, SocketAddr),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Caller {
    pub async fn http1(proxy: SocketAddr) -> Self {
        let (sender, connection) = http1::handshake(connect(proxy).await).await.unwrap();
        tokio::spawn(connection);
        Caller::Http1(sender, proxy)
    }

    /// So many callers share one connection.
    pub async fn http2(proxy: SocketAddr, count: usize) -> Vec<Self> {
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), connect(proxy).await).await.unwrap();
        tokio::spawn(connection);
        (0..count).map(|_| Caller::Http2(sender.clone())).collect()
    }

    /// Gives the outcome that truetail must have counted.
    pub async fn ask(&mut self, deed: Deed, route: u32, number: u64) -> &'static str {
        let number = number.to_string();
        let body = deed.request_body(&number);
        let request =
            Request::builder().method(if body.is_empty() { "GET" } else { "POST" }).header("host", "a");
        let path = if deed == Deed::Work { "/work".to_owned() } else { format!("/r{route}/7") };
        let target = format!("{path}?{deed:?}?{number}");
        if let Caller::Http1(sender, proxy) = self
            && sender.ready().await.is_err()
        {
            *self = Caller::http1(*proxy).await;
        }
        let reply = match self {
            Caller::Http1(sender, _) => {
                sender.send_request(request.uri(target).body(body.into()).unwrap()).await
            }
            Caller::Http2(sender) => {
                sender.send_request(request.uri(format!("http://a{target}")).body(body.into()).unwrap()).await
            }
        };
        let (head, body) = reply.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        match head.status.as_u16() {
            503 => return "shed",
            504 => return "timeout",
            status => assert_eq!((status, body), (200, deed.reply_body(&number).into()), "{deed:?}"),
        }
        if deed == Deed::FailedCall { "error" } else { "ok" }
    }
}

async fn connect(proxy: SocketAddr) -> TokioIo<TcpStream> {
    let stream = TcpStream::connect(proxy).await.unwrap();
    stream.set_nodelay(true).unwrap();
    TokioIo::new(stream)
}
