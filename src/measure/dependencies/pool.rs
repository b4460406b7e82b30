//! Learns the size of a pool of connections from how their number changes.

/// A pool has stopped growing once requests have queued for it through so many surveys in a row.
const SURVEYS_WITHOUT_GROWTH: u8 = 3;
const LATELY_SECONDS: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PoolSize {
    Known(u32),
    /// It has been seen to grow on demand, and not yet to stop.
    Growing,
    /// A single connection may be shared by any number of calls, until requests are seen to queue for it.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Pool {
    most: u32,
    last: u32,
    has_grown: bool,
    has_been_full: bool,
    crowded_surveys: u8,
    /// The seconds since the last survey in which all connections waited and more requests were inside, less the others.
    crowded_lead: f64,
    /// The share of the time in which it has lately been full.
    full_share: f64,
}

impl Pool {
    pub fn note_round(&mut self, seconds: f64, is_full: bool, has_more_requests: bool) {
        self.crowded_lead += if is_full && has_more_requests { seconds } else { -seconds };
        self.full_share += (f64::from(is_full) - self.full_share) * (seconds / LATELY_SECONDS).min(0.5);
    }

    /// What a service opens while it has no requests, it has not opened on demand.
    pub fn note_survey(&mut self, connections: u32, is_on_demand: bool) {
        let was_crowded = std::mem::take(&mut self.crowded_lead) > 0.0;
        let is_steady = std::mem::replace(&mut self.last, connections) == connections;
        if connections > self.most {
            self.most = connections;
            self.has_grown |= is_on_demand;
            self.crowded_surveys = 0;
        } else if was_crowded && is_steady {
            self.crowded_surveys = self.crowded_surveys.saturating_add(1);
            if self.crowded_surveys >= SURVEYS_WITHOUT_GROWTH {
                // There may have been more once, as while old and new workers overlapped in a reload.
                self.most = connections;
                self.has_grown = false;
                self.has_been_full = true;
            }
        } else {
            self.crowded_surveys = 0;
        }
    }

    pub fn is_mostly_full(&self) -> bool {
        self.full_share > 0.5
    }

    pub fn size(&self) -> PoolSize {
        match self.most {
            0 | 1 if !self.has_been_full => PoolSize::Unknown,
            _ if self.has_grown => PoolSize::Growing,
            most => PoolSize::Known(most),
        }
    }
}
