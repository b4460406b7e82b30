//! Running averages of a pool's requests, which forget within some dozens of them.

use crate::base::time::Nanos;

/// The weight of the newest request.
const WEIGHT: f64 = 1.0 / 32.0;

#[derive(Debug, Default)]
pub struct Typical {
    /// The mean of the objectives' reciprocals, so that the strict routes of a pool count most.
    urgency: Option<f64>,
    time: Option<f64>,
    deviation: f64,
}

fn blend(mean: &mut Option<f64>, value: f64) -> f64 {
    *mean.insert(mean.map_or(value, |mean| mean + WEIGHT * (value - mean)))
}

impl Typical {
    pub fn note_objective(&mut self, objective: Nanos) {
        blend(&mut self.urgency, 1.0 / objective.max(1) as f64);
    }

    pub fn note_time(&mut self, time: Nanos) {
        let mean = blend(&mut self.time, time as f64);
        self.deviation += WEIGHT * ((time as f64 - mean).abs() - self.deviation);
    }

    pub fn objective(&self) -> Nanos {
        self.urgency.map_or(0, |urgency| (1.0 / urgency) as Nanos)
    }

    /// The service's mean time.
    pub fn time(&self) -> Nanos {
        self.time.unwrap_or(0.0) as Nanos
    }

    /// A time within which the service answers most requests.
    pub fn long_time(&self) -> Nanos {
        self.time() + (2.0 * self.deviation) as Nanos
    }
}
