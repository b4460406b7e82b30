//! The search that both fits use.

/// The worker counts that are tried. Those between them fit much the same.
pub const WORKER_COUNTS: [usize; 6] = [1, 2, 4, 8, 16, 32];

/// Where `score` is highest, by golden-section search. It must have only one peak between the ends.
pub fn peak([mut low, mut high]: [f64; 2], steps: usize, score: impl Fn(f64) -> f64) -> f64 {
    const SECTION: f64 = 0.618_034;
    let scored = |at: f64| (at, score(at));
    let mut left = scored(high - SECTION * (high - low));
    let mut right = scored(low + SECTION * (high - low));
    for _ in 0..steps {
        if left.1 > right.1 {
            high = right.0;
            right = left;
            left = scored(high - SECTION * (high - low));
        } else {
            low = left.0;
            left = right;
            right = scored(low + SECTION * (high - low));
        }
    }
    low.midpoint(high)
}
