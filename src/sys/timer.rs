//! One timer for all the deadlines of one task.

use std::cell::{Cell, RefCell};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use crate::base::time::{MILLISECOND, Nanos};
use crate::sys::clock;

/// A timer that fires this late was held up by a stall of our own. What it waited for may have come meanwhile,
/// so the task gets a short grace to read it.
const LATE: Nanos = 50 * MILLISECOND;
const GRACE: Nanos = 10 * MILLISECOND;

/// Deadlines move with every request, and nearly always to a later time. So the runtime's timer is left where it
/// is, and is set anew only for an earlier deadline, or when it fires too early.
#[derive(Default)]
pub struct Timer {
    sleep: RefCell<Option<Pin<Box<Sleep>>>>,
    set_for: Cell<Nanos>,
    woke_late_at: Cell<Nanos>,
}

impl Timer {
    /// Ready once `deadline` has passed. The task must poll each of its deadlines every time that it runs, and no other
    /// task may poll any.
    pub fn poll(&self, cx: &mut Context<'_>, deadline: Nanos) -> Poll<()> {
        if deadline == Nanos::MAX {
            return Poll::Pending;
        }
        let mut sleep = self.sleep.borrow_mut();
        let is_running = sleep.as_ref().is_some_and(|sleep| !sleep.is_elapsed());
        if is_running && deadline >= self.set_for.get() {
            // It will wake the task in time, and already has its waker.
            return Poll::Pending;
        }
        let sleep = sleep.get_or_insert_with(|| {
            self.set_for.set(deadline);
            Box::pin(sleep_until(clock::instant(deadline)))
        });
        loop {
            let has_grace = deadline <= self.woke_late_at.get();
            let due = if has_grace { self.woke_late_at.get() + GRACE } else { deadline };
            if due >= self.set_for.get() {
                // tokio withholds a timer from a task that has used up its budget, which a busy task always has.
                ready!(pin!(unconstrained(sleep.as_mut())).poll(cx));
                let now = clock::now();
                if !has_grace && now > due + LATE {
                    self.woke_late_at.set(now);
                    continue;
                }
                if due <= now {
                    return Poll::Ready(());
                }
            }
            self.set_for.set(due);
            sleep.as_mut().reset(clock::instant(due));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;
    use crate::base::time::SECOND;

    #[tokio::test(start_paused = true)]
    async fn it_fires_for_the_deadline_of_the_moment() {
        let timer = Timer::default();
        let start = clock::now();
        for (abandoned, wanted) in [(1, 60), (500, 70)] {
            assert!(poll_fn(|cx| Poll::Ready(timer.poll(cx, start + abandoned * SECOND))).await.is_pending());
            poll_fn(|cx| timer.poll(cx, start + wanted * SECOND)).await;
            assert_eq!((clock::now() - start) / SECOND, wanted);
        }
    }
}
