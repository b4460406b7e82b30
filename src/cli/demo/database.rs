//! A stand-in for a database, and a pool of connections to it.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;

use super::rig::ANY_PORT;
use crate::base::time::Nanos;
use crate::config::NamedAddress;
use crate::sys::{clock, net};

pub struct Database {
    port: u16,
    idle: RefCell<Vec<TcpStream>>,
    turns: Semaphore,
    /// The calls so far, and the time that they took.
    truth: Cell<(u64, Nanos)>,
}

impl Database {
    pub async fn start(connections: usize) -> Result<Self> {
        let listener = TcpListener::from_std(net::listen(ANY_PORT.parse()?)?)?;
        let address = listener.local_addr()?;
        spawn_local(async move {
            while let Ok((stream, _)) = listener.accept().await {
                spawn_local(answer(stream));
            }
        });
        let mut idle = Vec::new();
        for _ in 0..connections {
            idle.push(TcpStream::connect(address).await?);
        }
        let turns = Semaphore::new(connections);
        Ok(Database { port: address.port(), idle: RefCell::new(idle), turns, truth: Cell::default() })
    }

    pub fn named(&self) -> NamedAddress {
        NamedAddress { name: "database".to_owned(), host: None, port: self.port }
    }

    /// Waits for a free connection, and makes a call that takes this long.
    pub async fn query(&self, time: Nanos) -> Result<()> {
        let _turn = self.turns.acquire().await?;
        let mut connection =
            self.idle.borrow_mut().pop().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        let began = clock::now();
        connection.write_u64(time).await?;
        connection.read_u8().await?;
        self.truth.update(|(calls, waited)| (calls + 1, waited + clock::now() - began));
        self.idle.borrow_mut().push(connection);
        Ok(())
    }

    /// The mean time of a call, as the service itself has seen it.
    pub fn mean_call(&self) -> Option<Nanos> {
        let (calls, waited) = self.truth.get();
        waited.checked_div(calls)
    }
}

async fn answer(mut stream: TcpStream) -> io::Result<()> {
    loop {
        tokio::time::sleep(Duration::from_nanos(stream.read_u64().await?)).await;
        stream.write_u8(0).await?;
    }
}
