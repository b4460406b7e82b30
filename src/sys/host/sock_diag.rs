//! Asks the kernel about the sockets of our network namespace. That needs no privileges.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Result, bail};
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload, Nla};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
use socket2::{Socket, Type};

use super::service_socket::Owner;

/// The kernel answers a whole batch before we read any of it, and drops what our buffer cannot hold.
const LOOK_UPS_AT_ONCE: usize = 32;

/// After an error, answers to the failed question may still come, so it must not be asked another.
pub struct SockDiag {
    socket: Socket,
    buffer: Vec<u8>,
}

impl SockDiag {
    pub fn open() -> Result<Self> {
        let socket = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM, Some(libc::NETLINK_SOCK_DIAG.into()))?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        Ok(SockDiag { socket, buffer: vec![0; 32 << 10] })
    }

    /// Shows each socket that the request matches.
    pub fn dump(&mut self, request: SockDiagMessage, mut show: impl FnMut(SockDiagMessage)) -> Result<()> {
        self.send([request], NLM_F_DUMP)?;
        loop {
            let length = self.socket.read(&mut self.buffer)?;
            let mut rest = &self.buffer[..length];
            while !rest.is_empty() {
                let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest)?;
                rest = rest.get((message.header.length as usize).next_multiple_of(4)..).unwrap_or_default();
                match message.payload {
                    NetlinkPayload::InnerMessage(each) => show(each),
                    NetlinkPayload::Error(error) => return Err(error.to_io().into()),
                    NetlinkPayload::Done(done) if done.code < 0 => {
                        return Err(io::Error::from_raw_os_error(-done.code).into());
                    }
                    _ => return Ok(()),
                }
            }
        }
    }

    /// Shows each TCP socket in these states, in IPv4 and IPv6.
    pub fn dump_tcp(
        &mut self,
        states: &StateFlags,
        extensions: &ExtensionFlags,
        mut show: impl FnMut(&InetResponse),
    ) -> Result<()> {
        for socket_id in [SocketId::new_v4(), SocketId::new_v6()] {
            self.dump(tcp_request(socket_id, states, extensions), |message| {
                if let SockDiagMessage::InetResponse(socket) = message {
                    show(&socket);
                }
            })?;
        }
        Ok(())
    }

    /// Shows each of these TCP sockets with its `tcp_info`, in their order, and `None` for one that has gone. Unlike a
    /// dump, this does not walk the kernel's whole table.
    pub fn look_up(
        &mut self,
        sockets: &[&SocketId],
        mut show: impl FnMut(Option<&InetResponse>),
    ) -> Result<()> {
        for batch in sockets.chunks(LOOK_UPS_AT_ONCE) {
            let request =
                |id: &&SocketId| tcp_request((*id).clone(), &StateFlags::all(), &ExtensionFlags::INFO);
            self.send(batch.iter().map(request), 0)?;
            for _ in batch {
                let length = self.socket.read(&mut self.buffer)?;
                match NetlinkMessage::<SockDiagMessage>::deserialize(&self.buffer[..length])?.payload {
                    NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(socket)) => {
                        show(Some(&socket))
                    }
                    NetlinkPayload::Error(error) => match error.to_io() {
                        gone if matches!(gone.raw_os_error(), Some(libc::ENOENT | libc::ESTALE)) => {
                            show(None)
                        }
                        error => return Err(error.into()),
                    },
                    _ => bail!("the kernel's answer is not about a TCP socket"),
                }
            }
        }
        Ok(())
    }

    fn send(&mut self, requests: impl IntoIterator<Item = SockDiagMessage>, flags: u16) -> io::Result<()> {
        let mut length = 0;
        for request in requests {
            let mut message = NetlinkMessage::from(request);
            message.header.flags = NLM_F_REQUEST | flags;
            message.finalize();
            message.serialize(&mut self.buffer[length..]);
            length += message.buffer_len();
        }
        self.socket.send(&self.buffer[..length]).map(drop)
    }
}

pub fn owner_of(socket: &InetResponse) -> Owner {
    /// Linux has this attribute since 5.9, and the library has no name for it.
    const CGROUP_ID: u16 = 21;

    let attribute = socket.nlas.iter().find(|nla| nla.kind() == CGROUP_ID && nla.value_len() == 8);
    let cgroup = attribute.map(|nla| {
        let mut id = [0; 8];
        nla.emit_value(&mut id);
        u64::from_ne_bytes(id)
    });
    Owner { user: socket.header.uid, cgroup }
}

fn tcp_request(socket_id: SocketId, states: &StateFlags, extensions: &ExtensionFlags) -> SockDiagMessage {
    SockDiagMessage::InetRequest(InetRequest {
        family: if socket_id.source_address.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: extensions.clone(),
        states: states.clone(),
        socket_id,
    })
}
