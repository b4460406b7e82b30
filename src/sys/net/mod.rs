//! Sockets, and what the kernel knows about them. All `unsafe` of the crate is here.
#![allow(unsafe_code)]

mod arrival;
mod bypass;
mod client_socket;
pub mod descriptors;
#[cfg_attr(not(target_os = "linux"), path = "kernel_portable.rs")]
mod kernel;
mod listener;
mod outbox;
mod stamps;
mod tcp_info;
pub mod tls;
mod unsent;
mod write_all;

pub use arrival::{Arrival, Arrivals};
pub use bypass::Bypass;
pub use client_socket::ClientSocket;
pub use kernel::{
    accept_queue, limit_unsent_bytes, run_only_when_idle, socket_buffers, thread_cpu_time,
    use_built_in_resolver, with_huge_pages,
};
pub use listener::{Acceptor, keepalive, listen, open, reserve};
pub use outbox::{BatchedWriter, DirectWrite};
pub use stamps::{has_stamps, try_stamps};
pub use write_all::poll_write_all;
