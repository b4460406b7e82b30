//! How much of a limit each caller has asked for.
//!
//! Anybody can invent callers, and each new one would hold less than an honest one. So only a caller who was there before
//! the overload, or who sends much, has a share of its own. All others have one together.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use crate::base::time::{Nanos, SECOND};
use crate::measure::Caller;

const CELLS: usize = 1024;
pub const TOGETHER: ShareId = CELLS;
/// It takes this many requests of others, at most, to put a caller out of its cell.
const MOST_STRENGTH: u8 = 64;
/// A caller was there before if it came this long before the limit, and has sent so many requests.
const SENIOR: (Nanos, u64) = (5 * SECOND, 3);
/// It sends much from this many requests on, and one in so many of all.
const HEAVY: (u64, u64) = (8, 50);

pub type ShareId = usize;

#[derive(Clone, Copy, Debug, Default)]
struct Cell {
    caller: Option<Caller>,
    /// Its requests less those of others who want the cell (Boyer and Moore's majority vote).
    strength: u8,
    came_at: Nanos,
    requests: u64,
    /// The requests of all callers before it came.
    earlier_requests: u64,
    /// Its requests that hold a slot or wait for one.
    asked: usize,
}

#[derive(Debug, Default)]
pub struct Shares {
    /// This is empty until it is needed. The last cell is that of all callers together.
    cells: Vec<Cell>,
    requests: u64,
    asked: usize,
}

impl Shares {
    /// Counts a request. Gives its share if there is a limit, which was set at `limited_at`.
    pub fn note(&mut self, caller: Caller, limited_at: Option<Nanos>, now: Nanos) -> Option<ShareId> {
        if self.cells.is_empty() {
            self.cells = vec![Cell::default(); CELLS + 1];
        }
        self.requests += 1;
        let mut hasher = FxHasher::default();
        caller.hash(&mut hasher);
        let id = hasher.finish() as usize % CELLS;
        let cell = &mut self.cells[id];
        if cell.caller != Some(caller) {
            cell.strength = cell.strength.saturating_sub(1);
            if cell.strength > 0 || cell.asked > 0 {
                return limited_at.map(|_| TOGETHER);
            }
            *cell = Cell {
                caller: Some(caller),
                came_at: now,
                earlier_requests: self.requests,
                ..Cell::default()
            };
        }
        cell.strength = (cell.strength + 1).min(MOST_STRENGTH);
        cell.requests += 1;
        let is_senior = cell.came_at + SENIOR.0 <= limited_at? && cell.requests >= SENIOR.1;
        let is_heavy =
            cell.requests >= HEAVY.0 && cell.requests * HEAVY.1 >= self.requests - cell.earlier_requests;
        Some(if is_senior || is_heavy { id } else { TOGETHER })
    }

    pub fn add(&mut self, id: ShareId) {
        self.cells[id].asked += 1;
        self.asked += 1;
    }

    pub fn remove(&mut self, id: ShareId) {
        self.cells[id].asked -= 1;
        self.asked -= 1;
    }

    /// What part of all requests this share would have, with one more.
    pub fn part_of(&self, id: ShareId) -> f64 {
        (self.cells[id].asked + 1) as f64 / (self.asked + 1) as f64
    }
}
