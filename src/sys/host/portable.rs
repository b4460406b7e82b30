//! What stands in for the figures that only Linux offers.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal};

use super::service_socket::ServiceSocket;
use crate::measure::dependencies::{Reading, SocketId, Survey};
use crate::measure::host::ServiceCpu;

pub fn memory_limit() -> Option<usize> {
    None
}

pub fn children() -> Vec<Pid> {
    Vec::new()
}

pub fn listening_addresses() -> Vec<SocketAddr> {
    Vec::new()
}

pub fn running_proxies(_: impl Fn(&str) -> bool) -> Result<Vec<i32>> {
    bail!("finding the proxy needs Linux; give --pid")
}

pub fn handles_signal(_: Pid, _: Signal) -> bool {
    true
}

#[derive(Default)]
pub struct ServiceProcesses;

impl ServiceProcesses {
    pub fn read(&mut self, _: &[u32]) -> Result<ServiceCpu> {
        bail!("it needs Linux")
    }
}

#[derive(Default)]
pub struct Outgoing;

impl Outgoing {
    pub fn survey(&mut self, _: &ServiceSocket<'_>, _: &[u16]) -> Result<Survey> {
        bail!("it needs Linux")
    }

    pub fn all(&self) -> Vec<SocketId> {
        Vec::new()
    }

    pub fn read(&mut self, _: &[SocketId]) -> Result<Vec<Reading>> {
        bail!("it needs Linux")
    }
}
