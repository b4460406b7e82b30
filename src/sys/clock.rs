//! The process's monotonic clock, and its relation to the wall clock.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

use crate::base::time::{MICROSECOND, MILLISECOND, Nanos, SECOND, from_duration};

static START: LazyLock<Nanos> = LazyLock::new(monotonic);

/// The clock's reading at the start, so that moments before the start have a reading too.
const AT_START: Nanos = 1_000_000 * SECOND;

thread_local!(static OFFSETS: Cell<Offsets> = Cell::new(Offsets::new(measure_offset())));

pub fn now() -> Nanos {
    let start = *START;
    AT_START + monotonic().saturating_sub(start)
}

/// A request reads the clock six times, and `Instant`'s arithmetic would cost more than the readings.
#[cfg(not(test))]
fn monotonic() -> Nanos {
    read(ClockId::Monotonic)
}

/// Unit tests go by the runtime's clock, which they can pause.
#[cfg(test)]
fn monotonic() -> Nanos {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    from_duration(ORIGIN.elapsed())
}

/// How long the calling thread has run.
pub fn thread_cpu_time() -> Nanos {
    read(ClockId::ThreadCPUTime)
}

#[inline]
fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as Nanos * SECOND + time.tv_nsec as Nanos
}

/// The same moment on the runtime's clock. It is early by the time between the two readings, and never late.
pub fn instant(at: Nanos) -> Instant {
    let present = Instant::now();
    let now = now();
    present + Duration::from_nanos(at.saturating_sub(now))
        - Duration::from_nanos(now.saturating_sub(at.max(AT_START)))
}

/// Nanoseconds since 1970.
pub fn wall() -> Nanos {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, from_duration)
}

/// The wall-clock time of a past moment. It is the same at each call, unless the clock has been stepped.
pub fn to_wall(at: Nanos) -> SystemTime {
    let mut offsets = OFFSETS.get();
    offsets.check(now(), measure_offset());
    OFFSETS.set(offsets);
    UNIX_EPOCH + Duration::from_nanos(at.saturating_add_signed(offsets.current))
}

/// The moment of a kernel timestamp, which is in wall-clock time. Never after `now`.
pub fn from_stamp(stamp: Nanos, now: Nanos) -> Nanos {
    let mut offsets = OFFSETS.get();
    let at = offsets.convert(stamp, now, measure_offset);
    OFFSETS.set(offsets);
    at
}

fn measure_offset() -> i64 {
    let attempt = || {
        let before = now();
        let wall = wall();
        let after = now();
        (after - before, wall as i64 - after as i64)
    };
    // Losing the core between the readings would look like a step of the clock.
    let mut best = attempt();
    for _ in 0..3 {
        if best.0 > 5 * MICROSECOND {
            best = best.min(attempt());
        }
    }
    best.1
}

/// Wall clock minus monotonic clock. It changes only when the wall clock is stepped.
#[derive(Clone, Copy)]
struct Offsets {
    current: i64,
    previous: i64,
    stepped_at: Nanos,
    checked_at: Nanos,
}

impl Offsets {
    const NOISE: Nanos = MILLISECOND;
    /// Under load many stamps are up to this old, and one look at the wall clock serves all that are read together.
    const USUAL_AGE: Nanos = 10 * MILLISECOND;

    fn new(current: i64) -> Self {
        Offsets { current, previous: current, stepped_at: 0, checked_at: 0 }
    }

    fn check(&mut self, now: Nanos, fresh: i64) {
        if fresh.abs_diff(self.current) > Self::NOISE {
            *self = Offsets { current: fresh, previous: self.current, stepped_at: now, ..*self };
        }
        self.checked_at = now;
    }

    fn convert(&mut self, stamp: Nanos, now: Nanos, measure: impl Fn() -> i64) -> Nanos {
        let by = |offset: i64| stamp.saturating_add_signed(-offset);
        if now.abs_diff(by(self.current)) <= Self::NOISE {
            return by(self.current).min(now);
        }
        let is_usual = now.checked_sub(by(self.current)).is_some_and(|age| age <= Self::USUAL_AGE);
        if !is_usual || now > self.checked_at + Self::NOISE {
            self.check(now, measure());
        }
        // The stamp is from before the last step or after it. The wrong reading is off by the whole step, so
        // it lies in the future, or further in the past than the right one.
        let candidates = [(by(self.current), now), (by(self.previous), self.stepped_at)];
        let possible = candidates.into_iter().filter(|(at, latest)| *at <= latest + Self::NOISE);
        possible.map(|(at, _)| at).max().unwrap_or(now).min(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stepped_wall_clock_changes_no_age() {
        let offset = 1_800_000_000 * SECOND as i64;
        let arrival = 90_000 * SECOND;
        let now = 90_002 * SECOND;
        for step in [0, 3600, -3600].map(|seconds| seconds * SECOND as i64) {
            for stamped_with in [offset, offset + step] {
                let stamp = arrival.saturating_add_signed(stamped_with);
                assert_eq!(
                    Offsets::new(offset).convert(stamp, now, || offset + step),
                    arrival,
                    "step {step}"
                );
            }
        }
    }
}
