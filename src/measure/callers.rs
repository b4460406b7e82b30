//! Who sends the requests. Anybody can invent any number of callers, so only the busiest are kept.

use core::net::IpAddr;
use std::fmt;

const KEPT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Caller {
    Address(IpAddr),
    /// A hash of the value of `caller_header`.
    Key(u32),
}

impl Caller {
    /// Reads what `Display` writes.
    pub fn from_label(label: &str) -> Option<Self> {
        match label.strip_prefix('#') {
            Some(hash) => u32::from_str_radix(hash, 16).ok().map(Caller::Key),
            None => label.parse().ok().map(Caller::Address),
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Caller::Address(address) => address.to_canonical().fmt(f),
            Caller::Key(hash) => write!(f, "#{hash:08x}"),
        }
    }
}

/// These count only since the caller last got its place, so they are never too high.
#[derive(Clone, Copy, Debug)]
pub struct CallerCounts {
    pub caller: Caller,
    pub requests: u32,
    pub misses: u32,
    pub seconds: f32,
    /// Its requests, and those of all who had its place before.
    weight: u32,
}

/// A new caller takes the place of the one with the least weight, so whoever sends over an eighth of the requests is
/// always among them (Metwally's Space-Saving).
#[derive(Clone, Debug, Default)]
pub struct Callers(Vec<CallerCounts>);

impl Callers {
    pub fn add(&mut self, caller: Caller, is_missed: bool, seconds: f64) {
        let index =
            self.0.iter().position(|each| each.caller == caller).unwrap_or_else(|| self.make_room(caller));
        let counts = &mut self.0[index];
        counts.weight = counts.weight.saturating_add(1);
        counts.requests = counts.requests.saturating_add(1);
        counts.misses = counts.misses.saturating_add(is_missed.into());
        counts.seconds += seconds as f32;
    }

    fn make_room(&mut self, caller: Caller) -> usize {
        let new = |weight: u32| CallerCounts { caller, requests: 0, misses: 0, seconds: 0.0, weight };
        let lightest = self.0.iter().enumerate().min_by_key(|(_, each)| each.weight);
        match lightest.map(|(index, each)| (index, each.weight)).filter(|_| self.0.len() == KEPT) {
            Some((index, weight)) => {
                self.0[index] = new(weight);
                index
            }
            None => {
                self.0.push(new(0));
                self.0.len() - 1
            }
        }
    }

    pub fn merge(&mut self, other: &Callers) {
        for theirs in &other.0 {
            match self.0.iter_mut().find(|ours| ours.caller == theirs.caller) {
                Some(ours) => {
                    ours.weight = ours.weight.saturating_add(theirs.weight);
                    ours.requests = ours.requests.saturating_add(theirs.requests);
                    ours.misses = ours.misses.saturating_add(theirs.misses);
                    ours.seconds += theirs.seconds;
                }
                None => self.0.push(*theirs),
            }
        }
        self.0.sort_by_key(|each| std::cmp::Reverse(each.requests));
        self.0.truncate(KEPT);
    }

    pub fn iter(&self) -> impl Iterator<Item = &CallerCounts> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_invented_callers_does_not_push_out_a_busy_one() {
        let mut callers = Callers::default();
        for number in 1..100_000 {
            callers.add(Caller::Key(if number % 4 == 0 { 0 } else { number }), false, 0.0);
        }
        let busiest = callers.iter().max_by_key(|each| each.requests).unwrap();
        assert_eq!(
            (busiest.caller, busiest.requests, callers.iter().count()),
            (Caller::Key(0), 24_999, KEPT)
        );
    }
}
