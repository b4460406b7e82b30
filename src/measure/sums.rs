//! A number for each word of a fixed vocabulary. Such numbers add up over time and over a fleet.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// No sum of a real instance comes near this, and many of them can still be added.
const LARGEST_SUM: f64 = 1e18;

pub trait Vocabulary<const N: usize>: Copy {
    const WORDS: [Self; N];

    fn index(self) -> usize;

    fn word(self) -> &'static str;
}

/// Makes an enum of `labels!` a [`Vocabulary`].
macro_rules! vocabulary {
    ($name:ident) => {
        impl crate::measure::sums::Vocabulary<{ $name::ALL.len() }> for $name {
            const WORDS: [Self; $name::ALL.len()] = $name::ALL;

            fn index(self) -> usize {
                self as usize
            }

            fn word(self) -> &'static str {
                self.label()
            }
        }
    };
}
pub(super) use vocabulary;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sums<K, const N: usize>([f64; N], PhantomData<K>);

impl<K, const N: usize> Sums<K, N> {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|sum| *sum == 0.0)
    }
}

impl<K, const N: usize> Default for Sums<K, N> {
    fn default() -> Self {
        Sums([0.0; N], PhantomData)
    }
}

impl<K: Vocabulary<N>, const N: usize> Index<K> for Sums<K, N> {
    type Output = f64;

    fn index(&self, key: K) -> &f64 {
        &self.0[key.index()]
    }
}

impl<K: Vocabulary<N>, const N: usize> IndexMut<K> for Sums<K, N> {
    fn index_mut(&mut self, key: K) -> &mut f64 {
        &mut self.0[key.index()]
    }
}

impl<K, const N: usize> AddAssign<&Self> for Sums<K, N> {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours += theirs);
    }
}

impl<'a, K, const N: usize> FromIterator<&'a Sums<K, N>> for Sums<K, N> {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(parts: I) -> Self {
        let mut whole = Sums::default();
        parts.into_iter().for_each(|part| whole += part);
        whole
    }
}

/// Sums that are zero are left out.
impl<K: Vocabulary<N>, const N: usize> Serialize for Sums<K, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rounded = K::WORDS.map(|key| (key.word(), (self[key] * 1e6).round() / 1e6));
        serializer.collect_map(rounded.into_iter().filter(|(_, value)| *value > 0.0))
    }
}

/// A sum that a later release has added is passed over.
impl<'de, K: Vocabulary<N>, const N: usize> Deserialize<'de> for Sums<K, N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut sums = Sums::default();
        for (word, value) in BTreeMap::<String, f64>::deserialize(deserializer)? {
            if !(0.0..=LARGEST_SUM).contains(&value) {
                return Err(de::Error::custom(format!("the sum {word:?} cannot be {value:e}")));
            }
            if let Some(key) = K::WORDS.into_iter().find(|key| key.word() == word) {
                sums[key] = value;
            }
        }
        Ok(sums)
    }
}
