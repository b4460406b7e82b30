//! Notices when the calling thread could not run, so that the time lost is blamed on no client, and so that
//! arrivals which the kernel merged meanwhile are looked for. Only a thread with a heartbeat ever has a stall.

use std::cell::Cell;

use crate::base::time::{MILLISECOND, Nanos};

/// A thread that has been silent for this long, and whose heartbeat is this late, has stalled.
const LATE: Nanos = 10 * MILLISECOND;
/// A thread has caught up with a stall once it has read nothing from that time for this long.
const CATCHING_UP: Nanos = 20 * MILLISECOND;

thread_local!(static WATCH: Cell<Watch> = const { Cell::new(Watch::NEW) });

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stall {
    /// The last moment at which the thread is known to have run.
    pub began: Nanos,
    pub ended: Nanos,
}

#[derive(Clone, Copy)]
struct Watch {
    beat_due: Nanos,
    ran_at: Nanos,
    latest: Stall,
    caught_up_at: Nanos,
}

impl Watch {
    const NEW: Watch =
        Watch { beat_due: Nanos::MAX, ran_at: 0, latest: Stall { began: 0, ended: 0 }, caught_up_at: 0 };

    fn run(&mut self, now: Nanos) {
        if now.saturating_sub(self.beat_due.max(self.ran_at)) > LATE {
            self.latest = Stall { began: self.ran_at, ended: now };
            self.caught_up_at = now + CATCHING_UP;
        }
        self.ran_at = self.ran_at.max(now);
    }

    fn behind(&mut self, stamp: Nanos, now: Nanos) -> Option<Stall> {
        self.run(now);
        if (self.latest.began..=self.latest.ended).contains(&stamp) {
            self.caught_up_at = now + CATCHING_UP;
        }
        (now <= self.caught_up_at).then_some(self.latest)
    }
}

fn with<T>(step: impl FnOnce(&mut Watch) -> T) -> T {
    let mut watch = WATCH.get();
    let result = step(&mut watch);
    WATCH.set(watch);
    result
}

/// The thread runs at `now`, and will call this again at `next`.
pub fn beat(now: Nanos, next: Nanos) {
    with(|watch| {
        watch.run(now);
        watch.beat_due = next;
    });
}

/// The stall during which the bytes that were just read may have begun to gather. `stamp` is the newest's arrival.
pub fn behind(stamp: Nanos, now: Nanos) -> Option<Stall> {
    with(|watch| watch.behind(stamp, now))
}

/// How much of the time from `since` to `now` the latest stall took.
pub fn lost_since(since: Nanos, now: Nanos) -> Nanos {
    with(|watch| {
        watch.run(now);
        watch.latest.ended.min(now).saturating_sub(watch.latest.began.max(since))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Nanos {
        (1000 + millis) * MILLISECOND
    }

    #[test]
    fn a_stall_runs_from_the_last_sign_of_life_and_is_soon_caught_up_with() {
        beat(at(0), at(50));
        assert_eq!(behind(at(30), at(30)), None);
        let stall = Some(Stall { began: at(30), ended: at(1300) });
        assert_eq!(behind(at(1295), at(1300)), stall);
        beat(at(1301), at(1351));
        assert_eq!(behind(at(1302), at(1305)), stall);
        assert_eq!(behind(at(1330), at(1330)), None);
        assert_eq!(lost_since(at(10), at(1340)), 1270 * MILLISECOND);
    }

    #[test]
    fn a_busy_thread_whose_heartbeat_is_late_has_not_stalled() {
        beat(at(0), at(50));
        assert!((0..200).all(|millis| behind(at(millis), at(millis)).is_none()));
    }
}
