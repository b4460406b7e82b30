//! A worker's heartbeat. A beat that comes late measures a stall.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::sys::clock;
use crate::sys::stall;

const INTERVAL: Nanos = 50 * MILLISECOND;
/// Waking up is all that an unused proxy spends. So after this long without a connection, it beats less often.
const UNUSED_AFTER: Nanos = 10 * SECOND;
const UNUSED_INTERVAL: Nanos = 250 * MILLISECOND;
/// Timers are this late on any machine.
const JITTER: Nanos = 5 * MILLISECOND;

#[derive(Default)]
pub struct Heartbeat {
    beats: Mutex<Beats>,
    connections: Notify,
}

#[derive(Default)]
struct Beats {
    due: Nanos,
    stalled: Nanos,
}

impl Heartbeat {
    /// Beats for ever, and calls `on_beat` each time.
    pub async fn run(&self, has_connections: impl Fn() -> bool, on_beat: impl Fn(Nanos)) {
        let mut then = clock::now();
        let mut worked_then = clock::thread_cpu_time();
        let mut used_at = then;
        loop {
            if has_connections() {
                used_at = then;
            }
            let interval = if then > used_at + UNUSED_AFTER { UNUSED_INTERVAL } else { INTERVAL };
            self.beats.lock().due = then + interval;
            stall::beat(then, then + interval);
            tokio::select! {
                () = tokio::time::sleep_until(clock::instant(then + interval)) => {}
                () = self.connections.notified(), if interval > INTERVAL => used_at = clock::now(),
            }
            let now = clock::now();
            let worked = clock::thread_cpu_time();
            self.beats.lock().stalled +=
                time_stalled(now - then, interval, worked.saturating_sub(worked_then));
            on_beat(now);
            then = now;
            worked_then = worked;
        }
    }

    /// Brings the beats back to their usual pace at once, since they also keep the memory budget.
    pub fn note_connection(&self) {
        self.connections.notify_one();
    }

    pub fn stalled(&self) -> Nanos {
        self.beats.lock().stalled
    }

    pub fn is_overdue_by(&self, time: Nanos) -> bool {
        let due = self.beats.lock().due;
        due > 0 && clock::now() > due + time
    }
}

/// A worker that was late because it worked was busy, not stalled.
fn time_stalled(elapsed: Nanos, interval: Nanos, worked: Nanos) -> Nanos {
    Some(elapsed.saturating_sub(interval.max(worked))).filter(|late| *late > JITTER).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_that_was_neither_slept_nor_worked_is_a_stall() {
        let stalls = [(52, 0), (1050, 1), (300, 298), (300, 100)]
            .map(|(elapsed, worked)| time_stalled(elapsed * MILLISECOND, INTERVAL, worked * MILLISECOND));
        assert_eq!(stalls, [0, 1000, 0, 200].map(|millis| millis * MILLISECOND));
    }
}
