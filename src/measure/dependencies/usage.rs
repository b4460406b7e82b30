//! The sums from which all figures of a dependency follow. They add up over time, over addresses and over a fleet.

use crate::measure::sample::labels;
use crate::measure::sums::{Sums, vocabulary};

labels! {
    /// docs/dependencies.md explains those up to `backlog_requests`. The others are the evidence for a [`Misfit`], and
    /// count *exchanges*: the times between two readings in which a connection carried data.
    ///
    /// Those that carried any out are *sends*, and in, *receipts*. One that only sent is a *start*, or an *overlap* if a
    /// call was already waiting. One that did both has a *surplus* or a *deficit* if calls and replies do not pair up.
    Sum {
        Requests = "requests",
        Calls = "calls",
        WaitingSeconds = "waiting_seconds",
        UntimedCalls = "untimed_calls",
        MissedCalls = "missed_calls",
        BackgroundSeconds = "background_seconds",
        UnreadSeconds = "unread_seconds",
        FullSeconds = "full_seconds",
        UnacknowledgedSeconds = "unacknowledged_seconds",
        FailedOpens = "failed_opens",
        Retransmissions = "retransmissions",
        BacklogCalls = "backlog_calls",
        BacklogRequests = "backlog_requests",
        Exchanges = "exchanges",
        Sends = "sends",
        Receipts = "receipts",
        Starts = "starts",
        Overlaps = "overlaps",
        Surpluses = "surpluses",
        Deficits = "deficits",
    }
}

labels! {
    /// Why a figure cannot be given.
    Misfit {
        Multiplexed = "multiplexed",
        OneWay = "one_way",
        Subscription = "subscription",
        ShortLived = "short_lived",
        NewConnections = "new_connections",
        Backlog = "backlog",
        NoRequests = "no_requests",
        FewCalls = "few_calls",
    }
}

/// Fewer events than this prove nothing.
const FEWEST: f64 = 5.0;
/// A dependency that answers less than this share of what it is sent owes no answers.
const LEAST_ANSWERED: f64 = 0.25;
/// A driver that writes a call in two pieces is seldom seen between them. These shares of the calls that were seen
/// under way, and of all exchanges, are beyond that.
const OVERLAPS_OF_STARTS: f64 = 0.05;
const OVERLAPS_OF_EXCHANGES: f64 = 0.005;
/// This share of the exchanges must be out of balance in each direction.
const UNBALANCED: f64 = 0.04;
const FEWEST_BESIDE_BACKLOG: f64 = 50.0;
const MOST_MISSED: f64 = 0.1;
const MOST_UNTIMED: f64 = 0.2;

vocabulary!(Sum);

pub type Usage = Sums<Sum, { Sum::ALL.len() }>;

impl Usage {
    /// Why a connection's silence says nothing of how long a call takes, if so.
    pub fn misfit(&self) -> Option<Misfit> {
        let calls = self.all_calls();
        let overlaps = self[Sum::Overlaps];
        let sends_while_waiting = overlaps >= FEWEST
            && overlaps >= OVERLAPS_OF_STARTS * (overlaps + self[Sum::Starts])
            && overlaps >= OVERLAPS_OF_EXCHANGES * self[Sum::Exchanges];
        // Calls or replies in several pieces tip the balance to one side only.
        let swings = self[Sum::Surpluses].min(self[Sum::Deficits]);
        let listens = self[Sum::BackgroundSeconds] >= 1.0 || self[Sum::Receipts] >= self[Sum::Sends] + FEWEST;
        if self[Sum::Sends] >= FEWEST && self[Sum::Receipts] < LEAST_ANSWERED * self[Sum::Sends] {
            Some(Misfit::OneWay)
        } else if sends_while_waiting || swings >= FEWEST.max(UNBALANCED * self[Sum::Exchanges]) {
            Some(Misfit::Multiplexed)
        } else if self[Sum::MissedCalls] > MOST_MISSED * calls {
            Some(Misfit::ShortLived)
        } else {
            (listens && calls < FEWEST).then_some(Misfit::Subscription)
        }
    }

    /// Whether the wait was for the network, because what was sent did not arrive.
    pub fn is_mostly_unacknowledged(&self) -> bool {
        self[Sum::UnacknowledgedSeconds] > self[Sum::WaitingSeconds] / 2.0
    }

    /// This includes the calls that a new connection had made before it was found.
    pub fn all_calls(&self) -> f64 {
        self[Sum::Calls] + self[Sum::UntimedCalls]
    }

    pub fn seconds_per_call(&self) -> Result<f64, Misfit> {
        let few = (self[Sum::Calls] < FEWEST).then_some(Misfit::FewCalls);
        self.misfit().or(few).map_or(Ok(self[Sum::WaitingSeconds] / self[Sum::Calls]), Err)
    }

    /// While requests fail behind a full pool, many end without having made their calls. Such times are left out.
    pub fn calls_per_request(&self) -> Result<f64, Misfit> {
        let requests = self[Sum::Requests] - self[Sum::BacklogRequests];
        match self.misfit() {
            Some(misfit) => Err(misfit),
            None if self[Sum::BacklogRequests] > 0.0 && requests < FEWEST_BESIDE_BACKLOG => {
                Err(Misfit::Backlog)
            }
            None if requests < 1.0 => Err(Misfit::NoRequests),
            None => Ok((self.all_calls() - self[Sum::BacklogCalls]).max(0.0) / requests),
        }
    }

    /// A call that was not timed is priced like the others, although it may have been a quick handshake.
    pub fn seconds_per_request(&self) -> Result<f64, Misfit> {
        let calls = self.calls_per_request()?;
        if self[Sum::UntimedCalls] > MOST_UNTIMED * self.all_calls() {
            return Err(Misfit::NewConnections);
        }
        Ok(calls * self[Sum::WaitingSeconds] / self[Sum::Calls].max(1.0))
    }
}

impl Misfit {
    pub fn description(self) -> &'static str {
        match self {
            Misfit::Multiplexed => "its connections carry several calls at once, as in HTTP/2 or a pipeline",
            Misfit::OneWay => "it does not answer what it is sent",
            Misfit::Subscription => "its connections wait for news, and not for a request's calls",
            Misfit::ShortLived => "its connections close too soon to be watched, as with one for each call",
            Misfit::NewConnections => "many of its calls were made on connections that were too new to watch",
            Misfit::Backlog => {
                "its calls cannot be paired with requests, as when those fail behind its full pool"
            }
            Misfit::NoRequests => "no request has ended",
            Misfit::FewCalls => "it has had too few calls",
        }
    }
}
