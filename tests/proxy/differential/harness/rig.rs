//! A running proxy between scripted clients and the witness. Each client has a loopback address of its own, by which
//! the service and the access log know it.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::witness::{HELD, Seen, Witness};

/// One request holds the only slot of `/refused/`, so that the proxy itself refuses all others.
pub const SETTINGS: &str = "workers = 1
timeout = '24h'
[[route]]
name = 'refused'
path = '/refused/{*rest}'
pool = 'full'
[[pool]]
name = 'full'
max_concurrency = 1
max_queue = 0";

/// Far above anything that a script waits for, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// How long the service may lag behind the proxy in reading what it was sent.
const SERVICE_LAG: Duration = Duration::from_secs(3);

/// A request in the access log.
#[derive(Debug)]
pub struct Counted {
    pub path: String,
    pub code: String,
    pub outcome: String,
}

/// Fails with the broken rule.
pub type Verdict = Result<(), &'static str>;

pub fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

pub struct Rig {
    proxy: SocketAddr,
    admin: SocketAddr,
    witness: Arc<Witness>,
    log: BufReader<File>,
    /// The log's last line, while it is unfinished.
    line: String,
    counted: HashMap<String, Vec<Counted>>,
    clients: u16,
    holder: Option<TcpStream>,
}

impl Rig {
    pub async fn new(proxy: SocketAddr, admin: SocketAddr, log: &Path, witness: Arc<Witness>) -> Self {
        let log = BufReader::new(File::open(log).unwrap());
        let (line, counted, clients, holder) = Default::default();
        let mut rig = Rig { proxy, admin, witness, log, line, counted, clients, holder };
        let (client, mut holder) = rig.connect().await;
        holder.write_all(format!("GET {HELD} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()).await.unwrap();
        until("the slot is held", async || !rig.witness.seen_from(&client).is_empty()).await;
        rig.witness.forget(&client);
        rig.holder = Some(holder);
        rig
    }

    pub async fn connect(&mut self) -> (String, TcpStream) {
        self.clients = self.clients.wrapping_add(1);
        let [high, low] = self.clients.to_be_bytes();
        let address = Ipv4Addr::new(127, 1, high, low);
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((address, 0).into()).unwrap();
        socket.set_nodelay(true).unwrap();
        (address.to_string(), socket.connect(self.proxy).await.unwrap())
    }

    /// Waits until the proxy has done with every client, and the access log says so.
    pub async fn settle(&mut self) {
        // Connections are accepted in order, so once this one is answered the gauge knows of all.
        let first_marker = self.mark_log().await;
        until("only the holder is connected", async || {
            let metrics = ask(TcpStream::connect(self.admin).await.unwrap(), "/metrics").await;
            let gauge = metrics.lines().find_map(|line| line.strip_prefix("truetail_client_connections "));
            gauge.unwrap().parse() == Ok(1.0)
        })
        .await;
        let marker = self.mark_log().await;
        until("the log has caught up", async || {
            self.read_log();
            self.counted.remove(&marker).is_some()
        })
        .await;
        self.counted.remove(&first_marker);
        let strays = self.witness.seen_from("");
        assert!(strays.is_empty(), "the service got requests that the proxy never wrote: {strays:#?}");
    }

    async fn mark_log(&mut self) -> String {
        let (client, stream) = self.connect().await;
        assert!(ask(stream, "/refused/marker").await.contains("queue_full"));
        client
    }

    fn read_log(&mut self) {
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let entry: serde_json::Value = serde_json::from_str(&std::mem::take(&mut self.line)).unwrap();
            let [client, kind, path, code, outcome] = ["client", "kind", "path", "code", "outcome"]
                .map(|key| entry[key].as_str().unwrap_or_default().to_owned());
            // A tunnel has a line of its own, behind that of its request.
            if kind != "stream" {
                self.counted.entry(client).or_default().push(Counted { path, code, outcome });
            }
        }
    }

    /// Panics unless `judge` agrees with what the service and the log have seen of this client.
    pub async fn judge(
        &mut self,
        client: &str,
        story: impl Debug,
        judge: impl Fn(&[Seen], &[Counted]) -> Verdict,
    ) {
        let counted = self.counted.remove(client).unwrap_or_default();
        let began = Instant::now();
        loop {
            let seen = self.witness.seen_from(client);
            let Err(rule) = judge(&seen, &counted) else { break };
            assert!(
                began.elapsed() < SERVICE_LAG,
                "broken: {rule}\n{story:#?}\nthe service got: {seen:#?}\ncounted: {counted:?}"
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.witness.forget(client);
    }
}

async fn ask(mut stream: TcpStream, target: &str) -> String {
    stream.write_all(format!("GET {target} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    reply
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
