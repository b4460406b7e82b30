//! Whether the service accepts connections, and how often it has gone away.

use crate::base::time::{Nanos, SECOND};

/// Signs of an outage that are closer together than this are signs of the same one.
const SAME_OUTAGE: Nanos = SECOND;

/// What became of an attempt to connect.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Contact {
    #[default]
    Accepted,
    Refused,
    /// There was no reply: the service's machine is gone, or its accept queue is full.
    Silent,
}

#[derive(Clone, Debug, Default)]
pub struct Presence {
    pub contact: Contact,
    /// This is 0 before the first attempt.
    pub at: Nanos,
    pub outages: u64,
    /// The outages from which it has come back.
    pub restarts: u64,
    /// When the service was last known to be gone.
    gone_at: Nanos,
    /// The inodes of the sockets on which it was last seen listening.
    listeners: Vec<u32>,
}

impl Presence {
    pub fn note(&mut self, contact: Contact, now: Nanos) {
        if contact == Contact::Refused {
            // A service that has not started yet has not gone away.
            if self.at > 0 && self.contact != Contact::Refused {
                self.count_outage(now);
            }
            self.gone_at = now;
            self.listeners.clear();
        }
        if contact == Contact::Accepted {
            self.restarts = self.outages;
        }
        self.contact = contact;
        self.at = now;
    }

    /// Sockets that are all new show a restart, even one that fell between two looks and met no request.
    pub fn note_listeners(&mut self, listeners: &[u32], now: Nanos) {
        if !self.listeners.is_empty() && !listeners.iter().any(|each| self.listeners.contains(each)) {
            self.count_outage(now);
        }
        self.listeners = listeners.to_vec();
        self.note(Contact::Accepted, now);
    }

    fn count_outage(&mut self, now: Nanos) {
        self.outages += u64::from(now >= self.gone_at + SAME_OUTAGE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_restart_counts_once_however_it_was_noticed() {
        let mut presence = Presence::default();
        presence.note(Contact::Refused, 10 * SECOND);
        presence.note_listeners(&[1, 2], 20 * SECOND);
        presence.note_listeners(&[2, 3], 30 * SECOND);
        assert_eq!(presence.outages, 0);
        presence.note_listeners(&[4], 40 * SECOND);
        assert_eq!(presence.outages, 1);
        presence.note(Contact::Refused, 50 * SECOND);
        presence.note(Contact::Refused, 60 * SECOND);
        assert_eq!((presence.outages, presence.restarts), (2, 1));
        presence.note_listeners(&[5], 70 * SECOND);
        assert_eq!((presence.outages, presence.restarts), (2, 2));
    }
}
