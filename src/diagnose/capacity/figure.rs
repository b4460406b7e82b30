//! An estimated value with its uncertainty.

use serde::{Deserialize, Serialize};

/// A value, and the range that holds it about 19 times in 20.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Figure {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Figure {
    pub fn spanning(value: f64, ends: [f64; 2]) -> Self {
        Figure {
            value,
            low: ends.into_iter().fold(value, f64::min),
            high: ends.into_iter().fold(value, f64::max),
        }
    }

    /// How wide the range is, as a share of the value.
    pub fn margin(self) -> f64 {
        (self.high - self.low) / self.value
    }

    pub fn times(self, factor: f64) -> Self {
        Figure { value: self.value * factor, low: self.low * factor, high: self.high * factor }
    }

    pub fn around(value: f64, margin: f64) -> Self {
        Figure::spanning(value, [value * (1.0 + margin), value / (1.0 + margin)])
    }
}
