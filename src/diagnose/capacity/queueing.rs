//! What a pool of workers does at a given load: Erlang C, with the Allen-Cunneen correction for variability.
//! For one worker that is Kingman's formula.

use serde::{Deserialize, Serialize};

const SERVICE_TIME_POINTS: usize = 500;
const BISECTIONS: usize = 20;

/// A distribution of times.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    pub mean_seconds: f64,
    /// This and the other variabilities are squared coefficients of variation.
    pub variability: f64,
}

/// Rates are the whole service's, in requests a second. Times are those of the requests that use the pool.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub workers: u32,
    pub capacity: f64,
    /// The share of the requests that use the pool.
    pub share: f64,
    pub arrival_variability: f64,
    pub service_variability: f64,
    /// What a request takes without waiting, where that is more than its time with a worker.
    pub unqueued: Option<Times>,
}

impl Model {
    pub fn unqueued(&self) -> Times {
        let mean_seconds = f64::from(self.workers) / (self.capacity * self.share);
        self.unqueued.unwrap_or(Times { mean_seconds, variability: self.service_variability })
    }

    /// The chance of having to wait, and the mean of such a wait, which is taken to be exponential.
    fn waiting(&self, rate: f64) -> (f64, f64) {
        let busy = rate / self.capacity;
        let load = busy * f64::from(self.workers);
        let erlang_b =
            (1..=self.workers).fold(1.0, |lost, each| load * lost / (f64::from(each) + load * lost));
        let variability = (self.arrival_variability + self.service_variability) / 2.0;
        (erlang_b / (1.0 - busy * (1.0 - erlang_b)), variability / ((self.capacity - rate) * self.share))
    }

    /// `rate` is below the capacity, here and in `percentile`.
    pub fn mean_time(&self, rate: f64) -> f64 {
        let (chance, wait) = self.waiting(rate);
        self.unqueued().mean_seconds + chance * wait
    }

    /// The time that this share of requests stays within.
    pub fn percentile(&self, rate: f64, share: f64) -> f64 {
        let times = self.service_times();
        let waiting = self.waiting(rate);
        // Markov's inequality gives the search its upper end.
        let longest = self.mean_time(rate) / (1.0 - share);
        highest(longest, |time| share_above(time, &times, waiting) > 1.0 - share)
    }

    /// The highest rate at which this share of requests takes at most `objective`.
    pub fn knee(&self, objective: f64, share: f64) -> Option<f64> {
        let times = self.service_times();
        let holds = |rate: f64| share_above(objective, &times, self.waiting(rate)) <= 1.0 - share;
        holds(0.0).then(|| highest(self.capacity, holds))
    }

    /// A gamma distribution with the service's mean and variability, as times and their shares.
    fn service_times(&self) -> Vec<(f64, f64)> {
        let Times { mean_seconds, variability } = self.unqueued();
        let shape = 1.0 / variability.clamp(0.001, 25.0);
        let reach = 12.0 / shape + 5.0 / shape.sqrt();
        // The steps are even in the logarithm of the time.
        let step = (reach + reach.ln_1p()) / SERVICE_TIME_POINTS as f64;
        let logs = (0..SERVICE_TIME_POINTS).map(|index| index as f64 * step - reach);
        let points = logs.map(|log| (log.exp() * mean_seconds, (shape * (1.0 + log - log.exp())).exp()));
        let total: f64 = points.clone().map(|(_, weight)| weight).sum();
        points.map(|(time, weight)| (time, weight / total)).collect()
    }
}

fn share_above(limit: f64, service_times: &[(f64, f64)], (chance, wait): (f64, f64)) -> f64 {
    let late = |time: f64| if time >= limit { 1.0 } else { chance * ((time - limit) / wait).exp() };
    service_times.iter().map(|(time, share)| share * late(*time)).sum()
}

/// The highest value below `limit` for which `holds`, which holds from 0 up to some point.
fn highest(limit: f64, holds: impl Fn(f64) -> bool) -> f64 {
    let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
        middle if holds(middle) => (middle, high),
        middle => (low, middle),
    };
    (0..BISECTIONS).fold((0.0, limit), halve).0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exponential(workers: u32, service_time: f64) -> Model {
        Model {
            workers,
            capacity: f64::from(workers) / service_time,
            share: 1.0,
            unqueued: None,
            arrival_variability: 1.0,
            service_variability: 1.0,
        }
    }

    fn assert_near(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 0.01, "{found}, not {expected}");
    }

    #[test]
    fn one_server_matches_the_textbook() {
        let model = exponential(1, 0.01);
        for (rate, times) in [(50.0, 2.0), (80.0, 5.0), (90.0, 10.0)] {
            assert_near(model.mean_time(rate), times * 0.01);
            assert_near(model.percentile(rate, 0.99), 4.605 * times * 0.01);
            assert_near(model.knee(4.605 * times * 0.01, 0.99).unwrap(), rate);
        }
    }

    #[test]
    fn erlang_c_and_fixed_times_match_their_closed_forms() {
        // Two servers at half load: a third of the requests wait.
        assert_near(exponential(2, 1.0).waiting(1.0).0, 1.0 / 3.0);
        // Pollaczek-Khinchine: fixed service times halve the wait.
        assert_near(Model { service_variability: 0.0, ..exponential(1, 1.0) }.mean_time(0.8), 3.0);
    }

    #[test]
    fn an_objective_that_fails_without_load_has_no_knee() {
        assert_eq!(exponential(4, 0.2).knee(0.5, 0.99), None);
    }
}
