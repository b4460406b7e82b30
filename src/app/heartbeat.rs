//! A worker's heartbeat. A beat that comes late measures a stall.

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::sys::clock;
use crate::sys::stall;

const INTERVAL: Nanos = 50 * MILLISECOND;
/// Timers are this late on any machine.
const JITTER: Nanos = 5 * MILLISECOND;

#[derive(Default)]
pub struct Heartbeat(Mutex<Beats>);

#[derive(Default)]
struct Beats {
    due: Nanos,
    stalled: Nanos,
}

impl Heartbeat {
    /// Beats for ever, and calls `on_beat` each time.
    pub async fn run(&self, on_beat: impl Fn(Nanos)) {
        let mut then = clock::now();
        let mut worked_then = thread_cpu_time();
        loop {
            self.0.lock().due = then + INTERVAL;
            stall::beat(then, then + INTERVAL);
            tokio::time::sleep_until(clock::instant(then + INTERVAL)).await;
            let now = clock::now();
            let worked = thread_cpu_time();
            self.0.lock().stalled += time_stalled(now - then, worked.saturating_sub(worked_then));
            on_beat(now);
            then = now;
            worked_then = worked;
        }
    }

    pub fn stalled(&self) -> Nanos {
        self.0.lock().stalled
    }

    pub fn is_overdue_by(&self, time: Nanos) -> bool {
        let due = self.0.lock().due;
        due > 0 && clock::now() > due + time
    }
}

/// A worker that was late because it worked was busy, not stalled.
fn time_stalled(elapsed: Nanos, worked: Nanos) -> Nanos {
    Some(elapsed.saturating_sub(INTERVAL.max(worked))).filter(|late| *late > JITTER).unwrap_or(0)
}

fn thread_cpu_time() -> Nanos {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as Nanos * SECOND + time.tv_nsec as Nanos
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_that_was_neither_slept_nor_worked_is_a_stall() {
        let stalls = [(52, 0), (1050, 1), (300, 298), (300, 100)]
            .map(|(elapsed, worked)| time_stalled(elapsed * MILLISECOND, worked * MILLISECOND));
        assert_eq!(stalls, [0, 1000, 0, 200].map(|millis| millis * MILLISECOND));
    }
}
