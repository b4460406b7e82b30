//! When a client's bytes reached the kernel.
//!
//! The kernel stamps each segment, but TCP merges those that wait and keeps the newest stamp. After a stall, all
//! that is known of a connection's bytes is a range. They are taken to have come evenly over it, which suits steady
//! traffic and errs on the slow side for a late burst.

use crate::base::time::Nanos;

/// When some bytes reached the kernel, and how long they lay there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arrival {
    pub at: Nanos,
    pub waited: Nanos,
    pub is_estimated: bool,
}

impl Arrival {
    pub fn exact(at: Nanos, read_at: Nanos) -> Self {
        Arrival { at, waited: read_at.saturating_sub(at), is_estimated: false }
    }
}

/// The arrivals of the first and the last of some bytes that were read together. Usually the two are the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrivals {
    first_at: Nanos,
    pub last: Arrival,
}

impl From<Arrival> for Arrivals {
    fn from(arrival: Arrival) -> Self {
        Arrivals { first_at: arrival.at, last: arrival }
    }
}

impl Arrivals {
    pub fn between(first_at: Nanos, last: Arrival) -> Self {
        Arrivals { first_at: first_at.min(last.at), last }
    }

    pub fn is_range(&self) -> bool {
        self.first_at < self.last.at
    }

    pub fn first(&self) -> Arrival {
        self.after(0, 1)
    }

    /// The arrival of the byte that follows `part` of the `whole`.
    pub fn after(&self, part: usize, whole: usize) -> Arrival {
        if !self.is_range() || part >= whole {
            return self.last;
        }
        let length = self.last.at - self.first_at;
        let at = self.first_at + (length as f64 * part as f64 / whole as f64) as Nanos;
        Arrival { at, waited: self.last.waited + (self.last.at - at), is_estimated: true }
    }

    /// Takes the arrivals of the first `part` of the `whole`, and keeps those of the rest.
    pub fn take(&mut self, part: usize, whole: usize) -> Arrivals {
        let taken = Arrivals { first_at: self.first_at, last: self.after(part, whole) };
        self.first_at = taken.last.at;
        taken
    }

    /// These bytes and the `later` ones together. An exact arrival is of bytes that have been dealt with.
    pub fn followed_by(self, later: Arrivals) -> Arrivals {
        if self.is_range() && later.is_range() { Arrivals::between(self.first_at, later.last) } else { later }
    }
}

/// The bytes that gathered on a socket during a stall, while some of them are unread.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub arrivals: Arrivals,
    pub bytes: usize,
}

impl Backlog {
    /// The arrivals of the next `count` bytes, which were read at `now`.
    pub fn take(&mut self, count: usize, now: Nanos) -> Arrivals {
        let mut taken = self.arrivals.take(count, self.bytes);
        taken.last.waited = now.saturating_sub(taken.last.at);
        self.bytes = self.bytes.saturating_sub(count);
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_is_spread_evenly_over_its_reads_and_ends_at_the_kernels_stamp() {
        let mut backlog =
            Backlog { arrivals: Arrivals::between(1000, Arrival::exact(2000, 2010)), bytes: 100 };
        let first = backlog.take(40, 2010);
        assert_eq!(first.first(), Arrival { at: 1000, waited: 1010, is_estimated: true });
        assert_eq!([first.after(20, 40).at, first.last.at], [1200, 1400]);
        let rest = backlog.take(60, 2050);
        assert_eq!(rest.after(30, 60), Arrival { at: 1700, waited: 350, is_estimated: true });
        assert_eq!(rest.last, Arrival::exact(2000, 2050));
    }
}
