//! What the unit tests have in common.

use fastrand::Rng;
use proptest::test_runner::{Config, RngSeed};

const SEED_VARIABLE: &str = "TEST_SEED";
const DEFAULT_SEED: u64 = 99;

/// Every property test uses a fixed seed, so that a failure repeats. The variable `TEST_SEED` chooses another.
pub fn seeded(cases: u32) -> Config {
    let seed = std::env::var(SEED_VARIABLE)
        .map_or(DEFAULT_SEED, |text| text.parse().expect("TEST_SEED must be a whole number"));
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// How the times of a simulated service are distributed.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Fixed,
    Exponential,
    LogNormal,
    /// One in ten takes ten times as long.
    TwoHumped,
}

impl Shape {
    pub const ALL: [Shape; 4] = [Shape::Fixed, Shape::Exponential, Shape::LogNormal, Shape::TwoHumped];

    /// Draws a time from a distribution whose mean is 1.
    pub fn draw(self, random: &mut Rng) -> f64 {
        match self {
            Shape::Fixed => 1.0,
            Shape::Exponential => -(1.0 - random.f64()).ln(),
            Shape::LogNormal => {
                let radius = (2.0 * Shape::Exponential.draw(random)).sqrt();
                (radius * (std::f64::consts::TAU * random.f64()).cos() - 0.5).exp()
            }
            Shape::TwoHumped => (if random.u8(..10) == 0 { 10.0 } else { 1.0 }) / 1.9,
        }
    }
}
