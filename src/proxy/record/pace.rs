//! Tells a reply that is long because it keeps coming, such as a stream of tokens, from one that is late.

use crate::base::time::Nanos;

const FEWEST_PIECES: u32 = 3;

/// How the pieces of a reply's body have followed its head.
#[derive(Clone, Copy)]
pub struct Pace {
    head_at: Nanos,
    moved_at: Nanos,
    pieces: u32,
    longest_pause: Nanos,
}

impl Pace {
    pub fn new(head_at: Nanos) -> Self {
        Pace { head_at, moved_at: head_at, pieces: 0, longest_pause: 0 }
    }

    pub fn note_piece(&mut self, now: Nanos) {
        self.longest_pause = self.longest_pause_at(now);
        self.moved_at = now;
        self.pieces = self.pieces.saturating_add(1);
    }

    /// Whether no single pause accounts for half of the time since the head.
    pub fn is_steady(&self, now: Nanos) -> bool {
        self.pieces >= FEWEST_PIECES && self.longest_pause_at(now) < now.saturating_sub(self.head_at) / 2
    }

    fn longest_pause_at(&self, now: Nanos) -> Nanos {
        self.longest_pause.max(now.saturating_sub(self.moved_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_steady(pieces: &[Nanos], now: Nanos) -> bool {
        let mut pace = Pace::new(0);
        pieces.iter().for_each(|at| pace.note_piece(*at));
        pace.is_steady(now)
    }

    #[test]
    fn a_reply_with_one_long_pause_is_late_wherever_the_pause_lies() {
        assert!(is_steady(&[100, 200, 300], 400));
        assert!(!is_steady(&[397, 398, 399], 400));
        assert!(!is_steady(&[1, 2, 3], 400));
    }
}
