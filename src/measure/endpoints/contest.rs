//! Finds the common words of a folded place in constant memory, by the algorithm of Misra and Gries.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A word can gain a lead only with more than one in so many of the place's requests.
const CONTENDERS: usize = 32;
const WINNING_LEAD: u32 = 30;

#[derive(Clone, Debug, Default)]
pub struct Contest {
    /// Each word's hash, and its lead over the others.
    contenders: Vec<(u64, u32)>,
    winners: usize,
}

impl Contest {
    /// One that nobody can win any more.
    pub fn closed() -> Self {
        Contest { contenders: Vec::new(), winners: CONTENDERS }
    }

    /// Gives whether this word has earned a branch of its own.
    pub fn vote(&mut self, word: &str) -> bool {
        if self.winners >= CONTENDERS {
            return false;
        }
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(word);
        match self.contenders.iter().position(|(known, _)| *known == hash) {
            Some(index) if self.contenders[index].1 + 1 >= WINNING_LEAD => {
                self.contenders.swap_remove(index);
                self.winners += 1;
                return true;
            }
            Some(index) => self.contenders[index].1 += 1,
            None if self.contenders.len() < CONTENDERS => self.contenders.push((hash, 1)),
            None => self.contenders.retain_mut(|(_, lead)| {
                *lead -= 1;
                *lead > 0
            }),
        }
        false
    }
}
