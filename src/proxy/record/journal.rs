//! Carries events from the workers to the ledger, without making a worker wait for a scrape.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::vec::Drain;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rtrb::{Consumer, Producer, PushError, RingBuffer};
use slab::Slab;

use crate::base::time::Nanos;
use crate::measure::{Event, Ledger, Templates, Ticket};

/// A worker replays this many events at a time, if the ledger is free. Fewer would find the ledger out of the
/// CPU's cache more often, and more would hold up the next request.
const BATCH: usize = 256;
/// With this many waiting it waits for the ledger instead. Nothing is ever dropped.
const BACKLOG_LIMIT: usize = 1 << 17;
const RING_SIZE: usize = BATCH + BATCH / 4;

type TimedEvent = (Nanos, Ticket, Event);

/// One worker's events. The worker writes them into a ring, which needs no lock.
#[derive(Default)]
struct Inbox {
    ring: Option<Consumer<TimedEvent>>,
    /// These are older than all that are in the ring.
    entries: Vec<TimedEvent>,
}

impl Inbox {
    /// Empties the ring, and gives all events in their order.
    fn collect(&mut self) -> &mut Vec<TimedEvent> {
        if let Some(ring) = &mut self.ring
            && let Ok(written) = ring.read_chunk(ring.slots())
        {
            self.entries.extend(written);
        }
        &mut self.entries
    }
}

struct Replay {
    ledger: Ledger,
    /// Each inbox is swapped with its batch, so that neither is allocated again.
    batches: Vec<Vec<TimedEvent>>,
}

/// The one ledger, and the events that are on their way to it.
pub struct SharedLedger {
    replay: Mutex<Replay>,
    inboxes: Vec<Mutex<Inbox>>,
}

impl SharedLedger {
    pub fn new(ledger: Ledger, workers: usize) -> Self {
        let replay = Replay { ledger, batches: vec![Vec::new(); workers] };
        SharedLedger { replay: Mutex::new(replay), inboxes: (0..workers).map(|_| Mutex::default()).collect() }
    }

    /// The ledger, with every event so far applied.
    pub fn lock(&self) -> MappedMutexGuard<'_, Ledger> {
        let mut replay = self.replay.lock();
        self.apply_all(&mut replay);
        MutexGuard::map(replay, |replay| &mut replay.ledger)
    }

    /// What has been learnt of paths. This is `None` while the ledger is busy, or if it learns none.
    pub fn try_templates(&self) -> Option<Templates> {
        let mut replay = self.replay.try_lock()?;
        self.apply_all(&mut replay);
        replay.ledger.templates()
    }

    fn apply_all(&self, Replay { ledger, batches }: &mut Replay) {
        for (inbox, batch) in self.inboxes.iter().zip(batches.iter_mut()) {
            std::mem::swap(inbox.lock().collect(), batch);
        }
        // This merges by time, and keeps each worker's own order.
        let mut rests: Vec<Drain<'_, TimedEvent>> = batches.iter_mut().map(|batch| batch.drain(..)).collect();
        let next_time =
            |rest: &&mut Drain<'_, TimedEvent>| rest.as_slice().first().map_or(Nanos::MAX, |entry| entry.0);
        while let Some((at, ticket, event)) = rests.iter_mut().min_by_key(next_time).and_then(Iterator::next)
        {
            ledger.apply(at, ticket, event);
        }
        drop(rests);
        for batch in batches {
            batch.shrink_to(4 * BATCH);
        }
    }
}

/// One worker's queue of events for the ledger.
pub struct Journal {
    shared: Arc<SharedLedger>,
    worker: u32,
    ring: RefCell<Producer<TimedEvent>>,
    /// The events since this worker's last replay. No more than these can be waiting.
    written: Cell<usize>,
    tickets: RefCell<Slab<()>>,
}

impl Journal {
    /// There must be only one for each worker.
    pub fn new(shared: Arc<SharedLedger>, worker: usize) -> Self {
        let (producer, consumer) = RingBuffer::new(RING_SIZE);
        shared.inboxes[worker].lock().ring = Some(consumer);
        Journal {
            shared,
            worker: worker as u32,
            ring: RefCell::new(producer),
            written: Cell::new(0),
            tickets: RefCell::default(),
        }
    }

    /// A ticket that stays taken until `Event::Ended` is written with it.
    pub fn ticket(&self) -> Ticket {
        Ticket { worker: self.worker, number: self.tickets.borrow_mut().insert(()) as u32 }
    }

    #[inline]
    pub fn write(&self, at: Nanos, ticket: Ticket, event: Event) {
        let is_end = matches!(event, Event::Ended(_));
        // An ending pays for the replay, because by then its client has the answer. So do the steps of a long
        // transfer, which may be many without any ending.
        let may_replay = is_end || matches!(event, Event::ServiceMoved { .. } | Event::ClientWait { .. });
        if let Err(PushError::Full(entry)) = self.ring.borrow_mut().push((at, ticket, event)) {
            self.spill(entry);
        }
        let waiting = self.written.get() + 1;
        self.written.set(waiting);
        if is_end {
            self.tickets.borrow_mut().try_remove(ticket.number as usize);
        }
        if may_replay && waiting >= BATCH {
            self.replay(waiting);
        }
    }

    /// Makes room in the ring, which is full.
    #[cold]
    fn spill(&self, entry: TimedEvent) {
        self.shared.inboxes[self.worker as usize].lock().collect().push(entry);
    }

    #[inline(never)]
    fn replay(&self, waiting: usize) {
        let replay = if waiting < BACKLOG_LIMIT {
            self.shared.replay.try_lock()
        } else {
            Some(self.shared.replay.lock())
        };
        if let Some(mut replay) = replay {
            self.shared.apply_all(&mut replay);
            self.written.set(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::measure::fixtures::{ended, ledger};
    use crate::measure::{Histogram, Reason};
    use crate::testing::seeded;

    #[test]
    fn no_event_is_lost_while_a_scrape_holds_the_ledger() {
        let (ledger, began) = ledger();
        let shared = Arc::new(SharedLedger::new(ledger, 1));
        let journal = Journal::new(shared.clone(), 0);
        let scrape = shared.lock();
        for now in 0..5000 {
            let ticket = journal.ticket();
            for event in [began.clone(), Event::Admitted, ended(None, 1)] {
                journal.write(now, ticket, event);
            }
        }
        drop(scrape);
        let route = &shared.lock().snapshot(5000).routes[0];
        assert_eq!((route.totals.objective_requests, route.in_flight.len()), (5000, 0));
    }

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn started_is_ended_plus_in_flight_under_random_cancellation(
            steps in prop::collection::vec((0..2usize, 0..40u8, any::<prop::sample::Index>()), 0..900),
        ) {
            let (ledger, began) = ledger();
            let shared = Arc::new(SharedLedger::new(ledger, 2));
            let journals = [0, 1].map(|worker| Journal::new(shared.clone(), worker));
            let mut open = Vec::<(Ticket, usize)>::new();
            let mut started = 0;
            for (now, (worker, action, which)) in (0..).zip(steps) {
                let write = |ticket: Ticket, event| journals[ticket.worker as usize].write(now, ticket, event);
                match action {
                    0 => {
                        let snapshot = shared.lock().snapshot(now);
                        let route = &snapshot.routes[0];
                        let pool = &snapshot.pools[0];
                        let ended: u64 = route.totals.by_outcome.iter().map(Histogram::count).sum();
                        prop_assert_eq!(route.in_flight.len(), open.len());
                        prop_assert_eq!(started, ended + open.len() as u64);
                        let at_stage = |stage| open.iter().filter(|each| each.1 == stage).count() as u64;
                        prop_assert_eq!((pool.queued.level(), pool.active.level()), (at_stage(1), at_stage(2)));
                    }
                    _ if action < 12 || open.is_empty() => {
                        open.push((journals[worker].ticket(), 0));
                        write(open[open.len() - 1].0, began.clone());
                        started += 1;
                    }
                    12..18 => write(open.swap_remove(which.index(open.len())).0, ended(Some(Reason::ClientLeft), now)),
                    _ => {
                        let index = which.index(open.len());
                        let (ticket, stage) = open[index];
                        write(ticket, [Event::Queued, Event::Admitted, Event::Answered, ended(None, now)][stage].clone());
                        open[index].1 += 1;
                        open.retain(|each| each.1 < 4);
                    }
                }
            }
        }
    }
}
