//! A cross-check of the measurements.

use serde::{Deserialize, Serialize};

use super::estimate::RECENT_SECONDS;
use crate::measure::Stretch;

/// How far the two sides of Little's Law may be apart in a steady system.
const LITTLE_TOLERANCE: f64 = 0.15;

/// Little's Law as a cross-check: in a steady system, the mean in flight is the rate times the mean time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Little {
    pub measured_in_flight: f64,
    pub arrival_rps: f64,
    /// The mean time of the requests that ended.
    pub mean_seconds: f64,
    pub predicted_in_flight: f64,
    pub steady: bool,
}

impl Little {
    pub fn new(measured_in_flight: f64, arrival_rps: f64, mean_seconds: f64) -> Self {
        let predicted_in_flight = arrival_rps * mean_seconds;
        let gap = (measured_in_flight - predicted_in_flight).abs();
        let steady = gap <= (LITTLE_TOLERANCE * measured_in_flight.max(predicted_in_flight)).max(0.05);
        Little { measured_in_flight, arrival_rps, mean_seconds, predicted_in_flight, steady }
    }

    /// `None` while nothing has been in flight.
    pub fn of(history: &[Stretch]) -> Option<Self> {
        let recent: Stretch = history.iter().take(RECENT_SECONDS).collect();
        let length = recent.length();
        let mean = recent.ended.sum / recent.ended.count.max(1.0);
        (recent.request_seconds > 0.0)
            .then(|| Little::new(recent.request_seconds / length, recent.gaps.count / length, mean))
    }
}
