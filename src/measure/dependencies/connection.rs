//! Follows one connection from reading to reading: its calls, and how long it waited for their answers.

use super::exchange::Exchange;
use super::habits::Habits;
use super::moment::{LONGEST_TICK, Moment};
use super::reading::Counters;
use super::usage::{Sum, Usage};
use super::wait::Wait;
use crate::base::time::{Nanos, seconds};

/// After background work, a connection is suspect until it has had this many calls that were a request's.
const CALLS_TO_CLEAR: u8 = 8;

#[derive(Clone, Debug)]
pub struct Connection {
    last: Counters,
    read_at: Nanos,
    /// The moment's `busy_time` at that reading.
    busy_time: Nanos,
    wait: Option<Wait>,
    /// It was taken for idle by a guess. If a reply comes next, it was waiting.
    may_wait: bool,
    suspicion: u8,
}

impl Connection {
    /// A connection whose past is not counted.
    pub fn found(counters: Counters, moment: &Moment, habits: &Habits) -> Self {
        let whole = Exchange::between(&Counters::default(), &counters, false, habits);
        let is_waiting = whole.is_waiting && !whole.is_guessed;
        let since = moment.now.saturating_sub(counters.sent.age);
        let mut wait = is_waiting.then(|| Wait::begin(since, false, true));
        wait.iter_mut().for_each(|wait| wait.review(moment));
        Connection {
            last: counters,
            read_at: moment.now,
            busy_time: moment.busy_time,
            wait,
            may_wait: false,
            suspicion: 0,
        }
    }

    /// A connection that has opened since the last survey. Only its present call can be timed.
    pub fn opened(counters: Counters, moment: &Moment, habits: &Habits, usage: &mut Usage) -> Self {
        let mut connection = Connection::found(counters, moment, habits);
        if moment.had_requests_at(moment.now.saturating_sub(counters.sent.age)) {
            let is_waiting = connection.is_waiting();
            let calls = Exchange::between(&Counters::default(), &counters, false, habits).calls;
            usage[Sum::UntimedCalls] += (calls - f64::from(is_waiting)).max(0.0);
            usage[Sum::Calls] += f64::from(is_waiting);
        }
        connection.wait.iter_mut().for_each(|wait| wait.add(seconds(counters.sent.age), usage));
        connection
    }

    /// Whether it waits on a request's behalf.
    pub fn is_waiting(&self) -> bool {
        self.wait.as_ref().is_some_and(Wait::is_counted)
    }

    /// Whether it is taken up by work that is no request's.
    pub fn is_background(&self) -> bool {
        self.suspicion == CALLS_TO_CLEAR && self.wait.is_some()
    }

    /// When it last sent or received.
    pub fn used_at(&self) -> Nanos {
        self.read_at.saturating_sub(self.last.sent.age.min(self.last.received.age))
    }

    /// The kernel counts a repeated SYN as data that was sent again, which leaves a count below zero.
    pub fn segments_sent(&self) -> u32 {
        self.last.sent.segments.cast_signed().max(0).cast_unsigned()
    }

    pub fn update(&mut self, now: Counters, moment: &Moment, habits: &mut Habits, usage: &mut Usage) {
        let exchange = Exchange::between(&self.last, &now, self.wait.is_some(), habits);
        // This is what the reading stands for. A time without requests is no part of it.
        let length = seconds(if moment.is_busy { moment.busy_time - self.busy_time } else { moment.length });
        let times = match habits.stamps_suffice() {
            true => self.times_by_stamps(&exchange, moment),
            false => Times::sampled(&exchange, length),
        };
        let was_guessed = self.may_wait || self.wait.as_ref().is_some_and(|wait| wait.is_guessed);
        self.add_to_earlier_call(&exchange, times.of_earlier_call, moment, usage);
        if exchange.sent.segments > 0 {
            self.add_calls(&exchange, times.of_new_calls, moment, usage);
        } else if self.may_wait && !exchange.is_empty() && moment.is_busy {
            usage[Sum::WaitingSeconds] += seconds(exchange.last_call());
        }
        if !exchange.is_empty() {
            self.may_wait = exchange.is_guessed && !exchange.is_waiting;
            exchange.note_evidence(was_guessed, usage);
            exchange.teach(habits);
        }

        let replied_at = moment.now.saturating_sub(now.received.age);
        if now.has_unread
            && !exchange.is_waiting
            && (moment.may_have_orphans() || !moment.has_outlived(replied_at))
        {
            usage[Sum::UnreadSeconds] += length.min(seconds(now.received.age + LONGEST_TICK));
        }
        usage[Sum::UnacknowledgedSeconds] += if now.is_retransmitting { length } else { 0.0 };
        usage[Sum::Retransmissions] += f64::from(now.retransmissions.wrapping_sub(self.last.retransmissions));
        self.last = now;
        self.read_at = moment.now;
        self.busy_time = moment.busy_time;
    }

    /// Where calls are further apart than readings, the stamps give each one's time, with far less scatter.
    fn times_by_stamps(&self, exchange: &Exchange, moment: &Moment) -> Times {
        let elapsed = moment.now.saturating_sub(self.read_at);
        let of_earlier_call = match (exchange.sent.segments, exchange.received.segments) {
            _ if self.wait.is_none() => 0,
            (0, _) => exchange.last_call().saturating_sub(self.last.sent.age),
            (_, 0) => elapsed.saturating_sub(exchange.sent.age),
            _ if exchange.is_waiting => elapsed.saturating_sub(exchange.received.age),
            _ => elapsed.saturating_sub(exchange.sent.age) / 2,
        };
        let of_new_calls = exchange.calls * seconds(exchange.last_call());
        Times {
            of_earlier_call: seconds(of_earlier_call),
            of_new_calls: of_new_calls.min(seconds(elapsed + LONGEST_TICK)),
        }
    }

    /// Adds to the wait that the last reading found, and ends it if anything has been sent or received since.
    fn add_to_earlier_call(&mut self, exchange: &Exchange, seconds: f64, moment: &Moment, usage: &mut Usage) {
        let Some(wait) = &mut self.wait else { return };
        let goes_on = exchange.is_empty();
        if goes_on {
            wait.review(moment);
        }
        wait.add(seconds, usage);
        if wait.is_background() && !wait.is_guessed {
            self.suspicion = CALLS_TO_CLEAR;
        } else if !goes_on {
            self.suspicion = self.suspicion.saturating_sub(1);
        }
        if let Some(wait) = self.wait.take_if(|_| !goes_on) {
            wait.end(usage);
        }
    }

    fn add_calls(&mut self, exchange: &Exchange, seconds: f64, moment: &Moment, usage: &mut Usage) {
        let Exchange { calls, is_waiting, is_guessed, .. } = *exchange;
        let sent_at = moment.now.saturating_sub(exchange.sent.age);
        let had_requests = moment.had_requests_at(sent_at);
        if is_waiting {
            let mut wait = Wait::begin(sent_at, self.suspicion > 0, is_guessed);
            wait.review(moment);
            wait.add(seconds, usage);
            let is_held = self.suspicion > 0;
            usage[Sum::Calls] += if had_requests { (calls - f64::from(is_held)).max(0.0) } else { 0.0 };
            self.wait = Some(wait);
        } else if had_requests {
            usage[Sum::Calls] += calls;
            usage[Sum::WaitingSeconds] += seconds;
            self.suspicion = self.suspicion.saturating_sub(1);
        }
    }
}

/// The seconds that a connection waited between two readings.
struct Times {
    of_earlier_call: f64,
    of_new_calls: f64,
}

impl Times {
    /// Readings come at random moments. So the share of them that find a wait is the share of the time that it takes.
    fn sampled(exchange: &Exchange, length: f64) -> Self {
        let waited = if exchange.is_waiting { length } else { 0.0 };
        match exchange.sent.segments {
            0 => Times { of_earlier_call: waited, of_new_calls: 0.0 },
            _ => Times { of_earlier_call: 0.0, of_new_calls: waited },
        }
    }
}
