//! Whether a word has been shown to be a route's, so that it may appear in a template.
//!
//! A word may be somebody's name or secret. The less it looks like a route's, and the more its place looks like a
//! parameter's, the more requests must share it.

use super::randomness::Spelling;
use super::vocabulary;

/// No word is shown before it has been seen this often.
pub const SHOWN_FROM: u64 = 6;
/// One person seldom asks for one path this often, and a route that matters soon gets there.
const SHARED_FROM: u64 = 50;
/// So many requests are no longer a few, wherever their word stands.
const BEYOND_DOUBT_FROM: u64 = 500;
/// A place with so many unfamiliar words may well be a parameter.
const MANY_WORDS: usize = 8;
/// A word stands out if it is this many times as common as the median word of its place, as `me` is among users.
pub const BUSY_FACTOR: u64 = 4;

/// What a word's own letters say about it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Familiarity {
    /// It is made of words that many routes have, or is built like a method's name.
    #[default]
    Familiar,
    Unfamiliar,
    /// It may be a random token.
    Doubtful,
}

impl Familiarity {
    /// `place` is the word before it.
    pub fn of(word: &str, place: &str) -> Self {
        let is_name = |text: &str| Spelling::of(text) == Spelling::Name;
        let is_method = vocabulary::has_verb(word)
            && !vocabulary::is_collection(place)
            && vocabulary::words_of(word).iter().all(|part| is_name(part));
        if is_method || (vocabulary::has_only_known_words(word) && !vocabulary::is_numbered(word)) {
            Familiarity::Familiar
        } else if !is_name(word) {
            Familiarity::Doubtful
        } else if vocabulary::is_method_at_root(word, place) {
            Familiarity::Familiar
        } else {
            Familiarity::Unfamiliar
        }
    }
}

/// How many requests must share an operation's name before it is shown. A client may put anything there.
pub fn operation_shown_from(name: &str) -> u64 {
    if Spelling::of(&name.to_ascii_lowercase()) == Spelling::Random { SHARED_FROM } else { SHOWN_FROM }
}

/// What has been seen behind one template.
pub struct Place {
    pub follows_collection: bool,
    /// The requests that have had a parameter there.
    pub with_parameter: u64,
    /// How often each word has been seen that is not familiar, in rising order.
    pub unfamiliar_counts: Vec<u64>,
}

impl Place {
    pub fn shows(&self, familiarity: Familiarity, seen: u64) -> bool {
        let counts = &self.unfamiliar_counts;
        let is_one_of_many = counts.len() >= MANY_WORDS;
        let stands_out = !is_one_of_many || seen >= BUSY_FACTOR * counts[counts.len() / 2];
        let holds_values = self.follows_collection || self.with_parameter > 0;
        match familiarity {
            Familiarity::Familiar => seen >= SHOWN_FROM,
            Familiarity::Unfamiliar if seen >= BEYOND_DOUBT_FROM => true,
            Familiarity::Unfamiliar if self.follows_collection => seen >= SHARED_FROM && stands_out,
            Familiarity::Unfamiliar if holds_values || is_one_of_many => seen >= SHARED_FROM,
            Familiarity::Unfamiliar => seen >= SHOWN_FROM,
            // Among many tokens, a few always happen to look less random than the others.
            Familiarity::Doubtful if holds_values => {
                seen >= SHARED_FROM && stands_out && BUSY_FACTOR * seen >= self.with_parameter
            }
            Familiarity::Doubtful => seen >= SHARED_FROM,
        }
    }
}
