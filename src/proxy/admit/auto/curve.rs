//! Throughput against the limit, as the latest trials measured it: a weighted line through their logarithms.
//!
//! One trial is noisy, and would now and then send the limit far up. The further the limit has moved, the more
//! plainly the line shows whether that brought anything.

/// After each trial, all that is known keeps this much of its weight.
const KEPT: f64 = 0.65;

#[derive(Debug, Default)]
pub struct Curve {
    weight: f64,
    sum_x: f64,
    sum_y: f64,
    sum_xx: f64,
    sum_xy: f64,
}

impl Curve {
    pub fn add(&mut self, limit: f64, rate: f64, weight: f64) {
        let x = limit.ln();
        let y = rate.ln();
        self.weight += weight;
        self.sum_x += weight * x;
        self.sum_y += weight * y;
        self.sum_xx += weight * x * x;
        self.sum_xy += weight * x * y;
    }

    pub fn fade(&mut self) {
        for sum in [&mut self.weight, &mut self.sum_x, &mut self.sum_y, &mut self.sum_xx, &mut self.sum_xy] {
            *sum *= KEPT;
        }
    }

    /// The mean throughput, which is 0 before the first trial.
    pub fn rate(&self) -> f64 {
        if self.weight > 0.0 { (self.sum_y / self.weight).exp() } else { 0.0 }
    }

    /// This is 1 where throughput follows the limit, and 0 where only latency does.
    pub fn elasticity(&self) -> f64 {
        let variance = self.sum_xx - self.sum_x * self.sum_x / self.weight;
        let covariance = self.sum_xy - self.sum_x * self.sum_y / self.weight;
        if variance > 1e-9 { covariance / variance } else { 0.0 }
    }
}
