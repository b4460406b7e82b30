//! How much a client's socket keeps for which the client has no room yet. Left alone, the kernel would keep megabytes for
//! each stalled download.

use std::cell::Cell;
use std::os::fd::AsFd;

use super::kernel;
use super::tcp_info::SendState;
use crate::base::time::{MILLISECOND, Nanos};
use crate::sys::memory::{self, Pressure};

/// Accepted sockets inherit this limit from their listener.
pub(super) const USUAL: u32 = 128 << 10;
const WHEN_TIGHT: u32 = 16 << 10;
/// A far client acknowledges in bursts, and its window grows only if there is as much to send at each.
const FAR: Nanos = 2 * MILLISECOND;
const MOST_WHEN_FAR: usize = 2 << 20;

pub(super) struct UnsentLimit(Cell<u32>);

impl UnsentLimit {
    pub fn of_accepted(socket: &impl AsFd) -> Self {
        let limit = UnsentLimit(Cell::new(USUAL));
        if memory::pressure() >= Pressure::Tight {
            limit.set(socket, WHEN_TIGHT);
        }
        limit
    }

    /// Fits the limit to the connection, and gives how much a write would take now.
    pub fn room(&self, socket: &impl AsFd) -> Option<usize> {
        let state = kernel::send_state(socket)?;
        self.set(socket, fitting(&state, memory::pressure()));
        let sent_at_once = state.window.saturating_sub(state.in_flight);
        Some(state.free.min((sent_at_once + self.0.get() as usize).saturating_sub(state.unsent)))
    }

    /// Sandboxes may lack the option.
    fn set(&self, socket: &impl AsFd, limit: u32) {
        if limit != self.0.get() && kernel::limit_unsent_bytes(socket, limit).is_ok() {
            self.0.set(limit);
        }
    }
}

/// It moves in powers of two, since each change costs a system call.
fn fitting(state: &SendState, pressure: Pressure) -> u32 {
    match pressure {
        Pressure::Ample if state.round_trip >= FAR => {
            state.window.clamp(USUAL as usize, MOST_WHEN_FAR).next_power_of_two() as u32
        }
        Pressure::Ample => USUAL,
        _ => WHEN_TIGHT,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_far_client_with_a_wide_window_gets_more_and_only_while_memory_is_ample() {
        let kib = |window_kib: usize, millis: Nanos, pressure| {
            let (window, round_trip) = (window_kib << 10, millis * MILLISECOND);
            fitting(&SendState { free: 0, window, in_flight: 0, unsent: 0, round_trip }, pressure) >> 10
        };
        assert_eq!([0, 700, 9000].map(|window| kib(window, 50, Pressure::Ample)), [128, 1024, 2048]);
        assert_eq!([kib(9000, 0, Pressure::Ample), kib(9000, 50, Pressure::Tight)], [128, 16]);
    }
}
