//! A service that calls another system, and that system.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};
use tokio::task::{JoinHandle, JoinSet};

use super::{pause, raw_service};

/// Answers each byte after as many milliseconds as that says, and a zero never. All of it ends with its task.
pub async fn store(address: &str) -> (SocketAddr, JoinHandle<()>) {
    let listener = TcpListener::bind(address).await.unwrap();
    let address = listener.local_addr().unwrap();
    let task = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            connections.spawn(async move {
                while let Ok(time) = stream.read_u8().await {
                    if time > 0 {
                        pause(time.into()).await;
                        stream.write_u8(0).await.unwrap();
                    }
                }
            });
        }
    });
    (address, task)
}

/// A service that makes two calls of so many milliseconds for each request, through a pool of this size.
pub async fn pooled_service(store: SocketAddr, size: usize, time: Arc<AtomicU8>) -> SocketAddr {
    let (give_back, pool) = mpsc::unbounded_channel();
    for _ in 0..size {
        give_back.send(TcpStream::connect(store).await.unwrap()).unwrap();
    }
    let pool = Arc::new(Mutex::new(pool));
    service_that(move || {
        let (pool, give_back, time) = (pool.clone(), give_back.clone(), time.load(SeqCst));
        async move {
            let mut connection = pool.lock().await.recv().await.unwrap();
            for _ in 0..2 {
                connection.write_u8(time).await.unwrap();
                connection.read_u8().await.unwrap();
            }
            give_back.send(connection).unwrap();
        }
    })
    .await
}

pub async fn service_that<F: Future<Output = ()> + Send>(
    work: impl Fn() -> F + Clone + Send + 'static,
) -> SocketAddr {
    raw_service(move |mut peer| {
        let work = work.clone();
        async move {
            peer.head().await;
            work().await;
            peer.send("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").await;
        }
    })
    .await
}
