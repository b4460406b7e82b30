//! Another process's accept queue, through sock_diag, which needs no privileges.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use netlink_packet_core::Nla;
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::inet::{self, InetResponse};
use netlink_packet_sock_diag::unix::{self, ShowFlags, UnixRequest};

use super::service_socket::{Listeners, Owner, ServiceSocket};
use super::sock_diag::{SockDiag, owner_of};
use crate::measure::host::AcceptQueue;

/// `None` while the service does not listen.
pub fn find(service: &ServiceSocket<'_>) -> Result<Option<Listeners>> {
    match service {
        ServiceSocket::Unix(path) => find_unix(path),
        ServiceSocket::Tcp(addresses) => {
            // Else a remote service would be given the queue of a local wildcard listener on the same port.
            let is_local = |address: &&SocketAddr| UdpSocket::bind((address.ip(), 0)).is_ok();
            let local: Vec<&SocketAddr> = addresses.iter().filter(is_local).collect();
            ensure!(addresses.is_empty() || !local.is_empty(), "the service is on another machine");
            let listeners = tcp_listeners()?;
            Ok(local.into_iter().find_map(|address| find_tcp(&listeners, *address)))
        }
    }
}

fn tcp_listeners() -> Result<Vec<InetResponse>> {
    let mut all = Vec::new();
    let keep = |listener: &InetResponse| all.push(listener.clone());
    SockDiag::open()?.dump_tcp(&inet::StateFlags::LISTEN, &inet::ExtensionFlags::SKMEMINFO, keep)?;
    Ok(all)
}

/// Chooses as the kernel does: the exact address before a wildcard. Listeners that share a port add up.
fn find_tcp(listeners: &[InetResponse], address: SocketAddr) -> Option<Listeners> {
    let target = match address.ip().to_canonical() {
        IpAddr::V4(ip) if ip.is_unspecified() => std::net::Ipv4Addr::LOCALHOST.into(),
        ip => ip,
    };
    let rank = |listener: &InetResponse| {
        let id = &listener.header.socket_id;
        let v6_only = listener.nlas.contains(&inet::nlas::Nla::SkV6Only(true));
        match id.source_address.to_canonical() {
            _ if id.source_port != address.port() => None,
            bound if bound == target => Some(0),
            bound if bound.is_unspecified() && bound.is_ipv4() == target.is_ipv4() => Some(1),
            bound => (bound.is_unspecified() && bound.is_ipv6() && !v6_only).then_some(2),
        }
    };
    let best = listeners.iter().filter_map(rank).min()?;
    let chosen = listeners.iter().filter(|listener| rank(listener) == Some(best));
    let drops = |listener: &InetResponse| {
        listener.nlas.iter().find_map(|nla| {
            if let inet::nlas::Nla::MemInfo(info) = nla { Some(u64::from(info.drops)) } else { None }
        })
    };
    let queue = AcceptQueue {
        waiting: chosen.clone().map(|each| u64::from(each.header.recv_queue)).sum(),
        limit: chosen.clone().map(|each| u64::from(each.header.send_queue)).sum(),
        drops: chosen.clone().map(drops).sum(),
    };
    let owner = owner_of(chosen.clone().next()?);
    Some(Listeners { queue, owner, inodes: chosen.map(|each| each.header.inode).collect() })
}

/// Found by its file, because the service may know it by another path. Nothing is dropped there: a caller waits.
fn find_unix(path: &Path) -> Result<Option<Listeners>> {
    let Ok(file) = std::fs::metadata(path) else { return Ok(None) };
    let state_flags = unix::StateFlags::LISTEN;
    let show_flags = ShowFlags::VFS | ShowFlags::RQLEN;
    let request = UnixRequest { state_flags, inode: 0, show_flags, cookie: [0xff; 8] };
    let mut listeners = Vec::new();
    SockDiag::open()?.dump(SockDiagMessage::UnixRequest(request), |each| listeners.push(each))?;
    let owner = Owner { user: file.uid(), cgroup: None };
    // The kernel's own form of a device number. On an overlay file system, `stat` gives another device.
    let device = libc::major(file.dev()) << 20 | libc::minor(file.dev());
    let candidates = listeners.iter().filter_map(|message| {
        let SockDiagMessage::UnixResponse(listener) = message else { return None };
        // The library keeps these two fields to itself, but will write them out.
        let mut vfs = [0; 8];
        listener.nlas.iter().find(|nla| matches!(nla, unix::nlas::Nla::Vfs(_)))?.emit_value(&mut vfs);
        let waiting = listener.number_of_pending_connection()?;
        let limit = listener.max_number_of_pending_connection()?;
        let queue = AcceptQueue { waiting: waiting.into(), limit: limit.into(), drops: None };
        let found = Listeners { queue, owner, inodes: vec![listener.header.inode] };
        (vfs[..4] == (file.ino() as u32).to_ne_bytes()).then_some((vfs[4..] == device.to_ne_bytes(), found))
    });
    Ok(candidates.max_by_key(|(same_device, _)| *same_device).map(|(_, found)| found))
}
