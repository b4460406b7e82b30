//! Finds where the share of misses changes, and which of the times in between are troubled.

use std::ops::Range;

/// A further change must make the misses this much likelier, as a logarithm.
const PENALTY: f64 = 7.0;
/// No segment has more points than this, which keeps the search linear. A longer level is then several segments.
const LONGEST_SEGMENT: usize = 200;
const FEWEST_MISSES: f64 = 3.0;
/// Misses must pass what is allowed by this many standard deviations.
const DEVIATIONS: f64 = 3.0;
/// Trouble has at least this many times the usual share of misses, or so much more.
const RISE: f64 = 3.0;
const LARGE_RISE: f64 = 0.25;
/// A level at which more requests than this miss is never usual, and neither is one that lasts less than these seconds.
const HIGHEST_USUAL: f64 = 0.25;
const SHORTEST_USUAL: i64 = 10;
/// Trouble that comes back within this many seconds is the same.
pub const SHORTEST_CALM: i64 = 10;
/// A gap in the data has at least so many seconds, and so many times the usual pause between requests.
const SHORTEST_GAP: i64 = 600;
const GAP_OF_PAUSES: i64 = 30;
/// An incident costs at least the budget of this many seconds, unless its requests wait this long.
const BUDGET_SECONDS: f64 = 60.0;
const LONG_WAIT_SECONDS: f64 = 4.0;

/// The requests that arrived in some time.
#[derive(Clone, Debug)]
pub struct Point {
    pub span: Range<i64>,
    pub requests: f64,
    pub misses: f64,
    pub miss_seconds: f64,
}

impl Point {
    fn join(&mut self, later: &Point) {
        self.span.end = later.span.end;
        self.requests += later.requests;
        self.misses += later.misses;
        self.miss_seconds += later.miss_seconds;
    }

    fn share(&self) -> f64 {
        self.misses / self.requests
    }

    fn length(&self) -> i64 {
        self.span.end - self.span.start
    }

    fn exceeds(&self, share: f64) -> bool {
        let allowed = share * self.requests;
        self.misses >= FEWEST_MISSES && self.misses > allowed + DEVIATIONS * (allowed * (1.0 - share)).sqrt()
    }
}

#[derive(Debug, Default)]
pub struct Stretches {
    /// These are worse than usual. One that ends at `i64::MAX` goes on.
    pub troubled: Vec<Range<i64>>,
    /// Even the rest of the time misses the objective.
    pub is_always_missed: bool,
}

/// `points` are in order of time, and each has requests. `budget` is the share that may miss.
pub fn find(points: &[Point], budget: f64) -> Stretches {
    let gap = shortest_gap(points);
    let runs = points.chunk_by(|a, b| b.span.start - a.span.end < gap);
    let segments: Vec<Point> = runs.flat_map(segments).collect();
    let Some(whole) = joined(&segments) else { return Stretches::default() };
    let is_level = |segment: &&Point| segment.length() >= SHORTEST_USUAL || segment.share() <= budget;
    let lowest = segments.iter().filter(is_level).map(Point::share).fold(1.0, f64::min);
    let usual = if lowest <= HIGHEST_USUAL { lowest } else { 0.0 };
    let limit = budget.max((RISE * usual).min(usual + LARGE_RISE));

    let mut stretches: Vec<(Point, Option<i64>)> = Vec::new();
    for (index, segment) in segments.iter().enumerate() {
        let next = segments.get(index + 1).map(|next| next.span.start);
        let is_troubled = segment.exceeds(limit);
        // A few requests cannot prove new trouble, but they can fail to prove that it has ended.
        let is_doubtful = segment.share() > limit && segment.length() < SHORTEST_CALM;
        match stretches.last_mut() {
            Some((last, after))
                if (is_troubled || is_doubtful)
                    && segment.span.start - last.span.end < gap
                    && after.is_some_and(|calm| segment.span.start - calm < SHORTEST_CALM) =>
            {
                last.join(segment);
                *after = next;
            }
            _ if is_troubled => stretches.push((segment.clone(), next)),
            _ => {}
        }
    }
    let least = budget * whole.requests * (BUDGET_SECONDS / whole.length() as f64).min(1.0);
    stretches
        .retain(|(each, _)| each.misses >= least || each.miss_seconds >= LONG_WAIT_SECONDS * each.misses);

    // Callers who wait for their answers send nothing meanwhile, so it lasts until those have come.
    let span = |(each, next): &(Point, Option<i64>)| {
        let answered = each.span.end.saturating_add((each.miss_seconds / each.misses) as i64);
        each.span.start..next.map_or(i64::MAX, |next| next.min(answered))
    };
    let troubled: Vec<Range<i64>> = stretches.iter().map(span).collect();
    let rest =
        segments.iter().filter(|segment| !troubled.iter().any(|span| span.contains(&segment.span.start)));
    let is_always_missed = usual > budget && joined(rest).is_some_and(|rest| rest.exceeds(budget));
    Stretches { troubled, is_always_missed }
}

/// A time without requests that is far longer than usual is a gap in the data, and no trouble is taken to last through it.
fn shortest_gap(points: &[Point]) -> i64 {
    let mut pauses: Vec<i64> = points.windows(2).map(|pair| pair[1].span.start - pair[0].span.end).collect();
    pauses.sort_unstable();
    let usual = pauses.get(pauses.len() / 2).copied().unwrap_or(0);
    SHORTEST_GAP.max(usual.saturating_mul(GAP_OF_PAUSES))
}

fn joined<'a>(points: impl IntoIterator<Item = &'a Point>) -> Option<Point> {
    let mut points = points.into_iter();
    let mut whole = points.next()?.clone();
    points.for_each(|point| whole.join(point));
    Some(whole)
}

/// Joins the points into the segments that explain the misses best, each with a share of its own (optimal partitioning).
fn segments(points: &[Point]) -> Vec<Point> {
    // No change can lie between two points that have no miss.
    let runs = points.chunk_by(|a, b| a.misses == 0.0 && b.misses == 0.0);
    let points: Vec<Point> = runs.filter_map(joined).collect();
    // For each number of points, the least cost of explaining them, and where the last segment then begins.
    let mut best: Vec<(f64, usize)> = vec![(0.0, 0)];
    for end in 1..=points.len() {
        let (mut requests, mut misses) = (0.0, 0.0);
        let mut least = (f64::INFINITY, end - 1);
        for start in (end.saturating_sub(LONGEST_SEGMENT)..end).rev() {
            requests += points[start].requests;
            misses += points[start].misses;
            let cost =
                best[start].0 + PENALTY + surprise(misses, requests) + surprise(requests - misses, requests);
            if cost < least.0 {
                least = (cost, start);
            }
        }
        best.push(least);
    }
    let ends = std::iter::successors(Some(points.len()), |end| (*end > 0).then(|| best[*end].1));
    let mut segments: Vec<Point> = ends.filter_map(|end| joined(&points[best[end].1..end])).collect();
    segments.reverse();
    segments
}

/// One term of a binomial distribution's negative log-likelihood.
fn surprise(part: f64, whole: f64) -> f64 {
    if part > 0.0 { -part * (part / whole).ln() } else { 0.0 }
}
