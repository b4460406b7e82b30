//! A request that has begun and not ended, and how it stands against its objective meanwhile.

use super::rules::{Judgement, Rules};
use super::sample::{Mark, Phase, Sample};
use super::traffic::OpenVisit;
use crate::base::time::Nanos;

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Outside,
    Queued,
    Active(OpenVisit),
    /// Its visit to the service is over.
    Back {
        began: Nanos,
        ended: Nanos,
    },
}

/// What the objective's counters have already taken of a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counted {
    pub as_request: bool,
    pub as_miss: bool,
    pub as_long_reply: bool,
}

/// An open request as a snapshot shows it.
#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    pub age: Nanos,
    /// The phase is rough: `Upstream` stands for all the time for which the request holds a slot.
    pub phase: Phase,
    /// The part of its age that it has spent waiting for a slot.
    pub queued: Nanos,
    /// It is overdue, and has had no progress from the service for as long as the objective.
    pub is_stuck: bool,
    /// What would be made of it, were it served now.
    pub judgement: Judgement,
}

/// A request whose clock has stopped, and whose reply goes on. Until it ends, the windows show it as if it had ended
/// then.
#[derive(Clone, Copy, Debug)]
pub struct OpenStream {
    pub since: Nanos,
    pub sample: Sample,
    /// It never ends by itself, so a stop does not wait for it.
    pub is_subscription: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenRequest {
    pub stage: Stage,
    pub counted: Counted,
    started: Nanos,
    /// Since when the service has owed the next step.
    moved_at: Nanos,
    kept_moving: bool,
    queued: Nanos,
    /// The waits for the client that have ended.
    client_time: Nanos,
    awaits_client_since: Option<Nanos>,
}

impl OpenRequest {
    pub fn new(started: Nanos, now: Nanos) -> Self {
        OpenRequest {
            stage: Stage::Outside,
            counted: Counted::default(),
            started,
            moved_at: now,
            kept_moving: false,
            queued: 0,
            client_time: 0,
            awaits_client_since: None,
        }
    }

    pub fn leave_queue(&mut self, now: Nanos) {
        self.queued = now.saturating_sub(self.started);
    }

    pub fn note_progress(&mut self, now: Nanos, kept_moving: bool) {
        self.moved_at = now;
        self.kept_moving = kept_moving;
    }

    pub fn note_client(&mut self, now: Nanos, client_time: Nanos, is_awaited: bool) {
        self.moved_at = now;
        self.client_time = client_time;
        self.awaits_client_since = is_awaited.then_some(now);
    }

    /// `pool_moved_at` is when the service last made progress with any request of this one's pool.
    pub fn at(&self, now: Nanos, rules: &Rules, pool_moved_at: Nanos) -> InFlight {
        let age = now.saturating_sub(self.started);
        let waiting = self.awaits_client_since.map_or(0, |since| now.saturating_sub(since));
        let own = rules.own_time(age, self.client_time + waiting);
        let is_overdue = own > rules.objective;
        let (phase, moved_at) = match self.stage {
            // A queue that moves is an overload, and no hang.
            Stage::Queued => (Phase::Queue, self.moved_at.max(pool_moved_at)),
            Stage::Active(_) => (Phase::Upstream, self.moved_at),
            Stage::Outside | Stage::Back { .. } => (Phase::Transfer, now),
        };
        let is_silent = self.awaits_client_since.is_none() && now.saturating_sub(moved_at) > rules.objective;
        let judgement = Judgement {
            honest: Some(age),
            client_time: age - own,
            is_missed: is_overdue,
            is_excused: false,
            mark: (is_overdue && self.kept_moving).then_some(Mark::LongReply),
        };
        let queued = match self.stage {
            Stage::Queued => age,
            Stage::Active(_) | Stage::Back { .. } => self.queued,
            Stage::Outside => 0,
        };
        InFlight { age, phase, queued, is_stuck: is_overdue && is_silent, judgement }
    }
}
