//! The process's memory budget: how close it is to `max_memory`, and giving freed memory back to the system.
//!
//! It goes by resident memory, so that it holds for whatever takes the memory, and by what the workers find in their
//! sockets. Those are figures for the whole process, and so is the budget.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU8, AtomicUsize};

use crate::base::time::{MILLISECOND, Nanos, SECOND};

/// How much more a request may come to need once its reply flows. That is set aside while it waits. The most
/// that `cargo bench -- memory` finds in clear text is 16 KiB, with an HTTP/2 service.
const REPLY_RESERVE: usize = 18 << 10;
/// About the most that a new request or connection takes at once. It decides how often memory is measured.
const ARRIVAL_COST: usize = 64 << 10;
/// Memory is measured again when arrivals may have taken this fraction of what was free.
const MEASUREMENTS_UNTIL_FULL: usize = 8;

/// Buffers stay small from here, early enough that those which have grown still fit.
const TIGHT_PERCENT: usize = 60;
/// Requests are shed from here. The rest is for the bodies of those that were admitted.
const FULL_PERCENT: usize = 88;
/// Even a refusal takes memory, so from here connections are turned away. Only memory that is really used counts.
const EXHAUSTED_PERCENT: usize = 93;
/// Only from here is a transfer closed that has been making progress.
const LAST_RESORT_PERCENT: usize = 97;
/// Stalled clients are closed until the budget is down to this, so that more than a few new requests fit.
const RELIEVED_PERCENT: usize = 80;

/// How often freed memory goes back to the system. What has gone back costs page faults when it is needed again.
const COLLECT_EVERY: Nanos = 4 * SECOND;
/// While requests are shed, memory that is free and still resident would shed more of them.
const COLLECT_EVERY_WHEN_FULL: Nanos = 250 * MILLISECOND;

static BUDGET: OnceLock<Budget> = OnceLock::new();

/// How much of the budget is in use. Each level includes the measures of those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Pressure {
    Ample,
    /// Windows and buffers are kept small.
    Tight,
    /// New requests are shed, except for probes.
    Full,
    /// New connections are turned away, and so are heads that have not arrived whole.
    Exhausted,
}

/// What would have to be freed to end the present pressure.
#[derive(Clone, Copy, Debug)]
pub struct Shortage {
    pub pressure: Pressure,
    pub bytes: usize,
    /// No more than this can be gained from sockets, since the rest of theirs does not count against the budget.
    pub in_sockets: usize,
    pub is_last_resort: bool,
}

struct Budget {
    limit: usize,
    socket_allowance: usize,
    statm: File,
    set_aside: AtomicUsize,
    waiting_requests: AtomicUsize,
    socket_bytes: AtomicUsize,
    /// As last measured.
    used: AtomicUsize,
    until_measurement: AtomicIsize,
    pressure: AtomicU8,
}

/// Sets the limit for the rest of the process's life. It fails where the system does not show resident memory.
/// Socket buffers count against the limit only with what they take beyond their allowance.
pub fn set_limit(limit: usize, socket_allowance: usize) -> io::Result<()> {
    // The file stays open, because descriptors may run out together with memory.
    let statm = File::open("/proc/self/statm")?;
    BUDGET.get_or_init(|| Budget {
        limit,
        socket_allowance,
        statm,
        set_aside: 0.into(),
        waiting_requests: 0.into(),
        socket_bytes: 0.into(),
        used: 0.into(),
        until_measurement: 0.into(),
        pressure: 0.into(),
    });
    Ok(())
}

pub fn limit() -> Option<usize> {
    BUDGET.get().map(|budget| budget.limit)
}

/// Keeps this much free for what needs memory only for a moment, as a scrape does.
pub fn set_aside(bytes: usize) {
    if let Some(budget) = BUDGET.get() {
        budget.set_aside.store(bytes, Relaxed);
    }
}

pub fn pressure() -> Pressure {
    const LEVELS: [Pressure; 4] = [Pressure::Ample, Pressure::Tight, Pressure::Full, Pressure::Exhausted];
    BUDGET.get().map_or(Pressure::Ample, |budget| LEVELS[usize::from(budget.pressure.load(Relaxed))])
}

/// The pressure that a new request or connection meets. A burst of them is measured as it comes.
pub fn pressure_on_arrival() -> Pressure {
    pressure_after(ARRIVAL_COST)
}

/// The pressure after something that may have taken this many bytes.
pub(super) fn pressure_after(cost: usize) -> Pressure {
    if let Some(budget) = BUDGET.get()
        && budget.until_measurement.fetch_sub(cost as isize, Relaxed) <= cost as isize
    {
        budget.measure();
    }
    pressure()
}

/// Some sockets that were found to hold `before` now hold `after`.
pub fn count_socket_bytes(before: usize, after: usize) {
    if let Some(budget) = BUDGET.get().filter(|_| before != after) {
        budget.socket_bytes.fetch_add(after.wrapping_sub(before), Relaxed);
        pressure_after(after.saturating_sub(before));
    }
}

/// Whether the budget is so nearly broken that nothing more may be taken in.
pub(super) fn is_last_resort() -> bool {
    BUDGET.get().is_some_and(Budget::is_last_resort)
}

impl Budget {
    fn is_last_resort(&self) -> bool {
        self.used.load(Relaxed) > self.limit / 100 * LAST_RESORT_PERCENT
    }

    /// There is none while new requests are admitted.
    fn shortage(&self, was_exhausted: bool) -> Option<Shortage> {
        let percent = self.limit / 100;
        let (used, reserved) = (self.used.load(Relaxed), self.reserved());
        // Giving freed memory back often ends exhaustion for a moment, with no room for anything to finish in.
        let pressure = match was_exhausted && used > FULL_PERCENT * percent {
            true => Pressure::Exhausted,
            false => pressure_of(used, reserved, self.limit),
        };
        let bytes = match pressure {
            Pressure::Ample | Pressure::Tight => return None,
            Pressure::Full => used + reserved - RELIEVED_PERCENT * percent,
            Pressure::Exhausted => used - FULL_PERCENT * percent,
        };
        Some(Shortage {
            pressure,
            bytes,
            in_sockets: self.in_sockets(),
            is_last_resort: self.is_last_resort(),
        })
    }

    fn in_sockets(&self) -> usize {
        self.socket_bytes.load(Relaxed).saturating_sub(self.socket_allowance)
    }

    fn reserved(&self) -> usize {
        self.waiting_requests.load(Relaxed) * REPLY_RESERVE
    }

    fn measure(&self) {
        let Some(resident) = self.resident() else { return };
        let used = resident + self.in_sockets() + self.set_aside.load(Relaxed);
        let reserved = self.reserved();
        self.used.store(used, Relaxed);
        self.pressure.store(pressure_of(used, reserved, self.limit) as u8, Relaxed);
        let free = self.limit.saturating_sub(used + reserved);
        self.until_measurement.store((free / MEASUREMENTS_UNTIL_FULL) as isize, Relaxed);
    }

    fn resident(&self) -> Option<usize> {
        let mut text = [0; 128];
        let length = self.statm.read_at(&mut text, 0).ok()?;
        let pages: usize = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * rustix::param::page_size())
    }
}

fn pressure_of(used: usize, reserved: usize, limit: usize) -> Pressure {
    let percent = limit / 100;
    if used > EXHAUSTED_PERCENT * percent {
        Pressure::Exhausted
    } else if used + reserved > FULL_PERCENT * percent {
        Pressure::Full
    } else if used + reserved > TIGHT_PERCENT * percent {
        Pressure::Tight
    } else {
        Pressure::Ample
    }
}

/// Sets memory aside for one request's reply, until it is dropped.
pub struct Reservation(Option<&'static Budget>);

impl Reservation {
    pub fn for_reply() -> Self {
        Reservation(BUDGET.get().inspect(|budget| _ = budget.waiting_requests.fetch_add(1, Relaxed)))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(budget) = self.0 {
            budget.waiting_requests.fetch_sub(1, Relaxed);
        }
    }
}

/// One thread's upkeep. The allocator keeps each thread's freed memory until that thread gives it back.
#[derive(Default)]
pub struct Upkeep {
    collected_at: Nanos,
}

impl Upkeep {
    /// Much has just been freed, so the next run gives it back.
    pub fn hurry(&mut self) {
        self.collected_at = 0;
    }

    /// It must be called several times a second. Gives what is still lacking afterwards.
    pub fn run(&mut self, now: Nanos) -> Option<Shortage> {
        let before = pressure();
        let interval = match before {
            Pressure::Ample | Pressure::Tight => COLLECT_EVERY,
            Pressure::Full => COLLECT_EVERY_WHEN_FULL,
            Pressure::Exhausted => 0,
        };
        if now >= self.collected_at + interval {
            self.collected_at = now;
            mimalloc::collect(true);
        }
        let budget = BUDGET.get()?;
        budget.measure();
        budget.shortage(before == Pressure::Exhausted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_shrink_before_requests_are_shed_and_a_reserve_never_turns_connections_away() {
        let levels = [(500, 0), (500, 200), (500, 400), (500, 9000), (950, 0)]
            .map(|(used, reserved)| pressure_of(used, reserved, 1000));
        assert_eq!(
            levels,
            [Pressure::Ample, Pressure::Tight, Pressure::Full, Pressure::Full, Pressure::Exhausted]
        );
    }
}
