//! What the unit tests have in common.

use proptest::test_runner::{Config, RngSeed};

const SEED_VARIABLE: &str = "TEST_SEED";
const DEFAULT_SEED: u64 = 99;

/// Every property test uses a fixed seed, so that a failure repeats. The variable `TEST_SEED` chooses another.
pub fn seeded(cases: u32) -> Config {
    let seed = std::env::var(SEED_VARIABLE)
        .map_or(DEFAULT_SEED, |text| text.parse().expect("TEST_SEED must be a whole number"));
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}
