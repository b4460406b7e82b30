use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{TEST_TIMEOUT, pause};

/// Either end of a connection, byte by byte.
pub struct Peer(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Peer {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        Peer(BufReader::new(stream))
    }

    pub async fn connect(address: SocketAddr) -> Self {
        Peer::new(TcpStream::connect(address).await.unwrap())
    }

    /// A failure shows in what is read afterwards.
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let _ = self.0.write_all(bytes.as_ref()).await;
        self
    }

    pub async fn ask(&mut self, line: &str, headers: &[&str]) -> &mut Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.send(format!("{line} HTTP/1.1\r\nHost: shop.test\r\n{headers}\r\n")).await
    }

    /// Sends the head of a 200 whose body comes in chunks.
    pub async fn begin_chunks(&mut self, content_type: &str) -> &mut Self {
        self.send(format!(
            "HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nTransfer-Encoding: chunked\r\n\r\n"
        ))
        .await
    }

    /// An empty chunk is the last.
    pub async fn chunk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()).await
    }

    /// Up to and including `end`, or all until the connection ends.
    pub async fn until(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        let read = async {
            while !bytes.ends_with(end.as_bytes())
                && let Ok(byte) = self.0.read_u8().await
            {
                bytes.push(byte);
            }
        };
        timeout(TEST_TIMEOUT, read).await.unwrap_or_else(|_| panic!("{end:?} never came"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    pub async fn rest(&mut self) -> String {
        self.until("\0the end").await
    }

    /// Status 0 where there was none, or where it was cut.
    pub async fn reply(&mut self) -> Reply {
        let head = self.head().await.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        let whole = timeout(TEST_TIMEOUT, self.0.read_exact(&mut body)).await.unwrap().is_ok();
        let status = head.get(9..12).filter(|_| whole).map_or(0, |status| status.parse().unwrap());
        Reply { status, head, body: String::from_utf8_lossy(&body).into_owned() }
    }

    /// Sends these bytes and the FIN together, which a busy machine could otherwise part.
    #[cfg(target_os = "linux")]
    pub async fn half_close_with(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        socket2::SockRef::from(self.0.get_ref()).set_tcp_cork(true).unwrap();
        self.send(bytes).await.0.shutdown().await.unwrap();
        self
    }

    pub fn reset(self) {
        socket2::SockRef::from(self.0.get_ref()).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    }
}

pub async fn get(address: SocketAddr, target: &str) -> Reply {
    let request = format!("GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    Peer::connect(address).await.send(request).await.reply().await
}

/// Closes these connections, late enough for that not to be a half-close.
pub async fn leave<T>(clients: T) {
    pause(60).await;
    drop(clients);
}
