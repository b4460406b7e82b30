//! One timer for all the deadlines of one task.

use std::cell::{Cell, RefCell};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use crate::clock;
use crate::time::{MILLISECOND, Nanos};

/// An alarm this late was held up by a stall of our own. What it waited for may have come meanwhile, unread.
const LATE: Nanos = 50 * MILLISECOND;
const GRACE: Nanos = 10 * MILLISECOND;

/// Deadlines move with every request, and nearly always later. So the timer is left where it is, and is set
/// anew only for an earlier deadline or when it rings too early.
#[derive(Default)]
pub struct Alarm {
    timer: RefCell<Option<Pin<Box<Sleep>>>>,
    set_for: Cell<Nanos>,
    woke_late_at: Cell<Nanos>,
}

impl Alarm {
    /// Each deadline of the task must be polled every time that the task runs.
    pub fn poll(&self, cx: &mut Context<'_>, deadline: Nanos) -> Poll<()> {
        if deadline == Nanos::MAX {
            return Poll::Pending;
        }
        let mut timer = self.timer.borrow_mut();
        let timer = timer.get_or_insert_with(|| {
            self.set_for.set(deadline);
            Box::pin(sleep_until(clock::instant(deadline)))
        });
        loop {
            let has_grace = deadline <= self.woke_late_at.get();
            let due = if has_grace { self.woke_late_at.get() + GRACE } else { deadline };
            if due >= self.set_for.get() {
                // Or it would never ring for a task that always uses up its turn.
                ready!(pin!(unconstrained(timer.as_mut())).poll(cx));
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
            timer.as_mut().reset(clock::instant(due));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;
    use crate::time::SECOND;

    #[tokio::test(start_paused = true)]
    async fn it_rings_for_the_deadline_of_the_moment() {
        let (alarm, start) = (Alarm::default(), clock::now());
        for (abandoned, wanted) in [(1, 60), (500, 70)] {
            assert!(poll_fn(|cx| Poll::Ready(alarm.poll(cx, start + abandoned * SECOND))).await.is_pending());
            poll_fn(|cx| alarm.poll(cx, start + wanted * SECOND)).await;
            assert_eq!((clock::now() - start) / SECOND, wanted);
        }
    }
}
