//! Tells the start of an overload from a burst, a crowd that is within capacity, and a slow dependency.
//!
//! All four put more requests into the service. Only in an overload does the backlog go on growing while replies
//! get slower and come no faster. Nothing here touches a request, and nothing is kept for longer than a backlog takes to grow.

use crate::base::time::{MILLISECOND, Nanos, SECOND, seconds};

/// Spans of this many periods are judged. A steep overload shows in the first, and a mild one only in the last.
const SPANS: [usize; 7] = [4, 8, 16, 32, 64, 128, 256];
pub const KEPT_PERIODS: usize = 288;
/// A span is compared with this many periods before it.
const BEFORE: usize = 16;
/// One worker that is 80% busy builds a queue of this length by chance about once in 10,000 requests.
pub const LEAST_BACKLOG: f64 = 40.0;
/// The backlog must grow by this share of the replies. A dependency that slows down by degrees adds less.
const LEAST_EXCESS: f64 = 0.08;
/// A backlog of this many objectives is an overload however slowly it grew.
const HOPELESS: f64 = 4.0;
/// In so many seconds, the backlog behind a slow dependency has levelled off.
const LONG: f64 = 7.0;
/// Replies must fall this far short of rising with the backlog, so that chance does not explain it.
const STANDARD_ERRORS: f64 = 3.5;
/// Replies that took their turns say more each, so they need a third of that.
const STANDARD_ERRORS_IN_TURN: f64 = STANDARD_ERRORS / 3.0;

/// A period is half an objective, within these bounds. A shorter one has too few replies, and a longer one acts late.
const SHORTEST_PERIOD: Nanos = 100 * MILLISECOND;
const LONGEST_PERIOD: Nanos = 2 * SECOND;
/// The time before the backlog is that of the quickest stretch of so many periods.
const STRETCH: usize = 4;
/// Fewer replies than this have no mean time that is worth comparing.
const FEWEST_ANSWERS: f64 = 3.0;
/// It takes this many replies to know that a service was quick.
const FEWEST_EARLIER_ANSWERS: f64 = 10.0;

/// Steady growth has at least this part of the whole in each quarter. A burst has it all in one.
const STEADY_PARTS: f64 = 10.0;
/// Its second half also grows by this share of the first. Behind a slow dependency it levels off.
const STEADY_SECOND_HALF: f64 = 0.7;
/// The second half must also grow by this many standard deviations of what chance would give.
const STEADY_DEVIATIONS: f64 = 2.0;
/// A backlog that has piled up unevenly needs only this part of the whole in each quarter, and in each half.
const PILED_QUARTER_PARTS: f64 = 16.0;
const PILED_HALF_PARTS: f64 = 3.0;
/// With a fixed number of callers, the number inside still varies by one part in this many, because a few of them are
/// always between two requests.
const HELD_PARTS: f64 = 200.0;

/// A rate counts as flat if it rose by at most this factor, plus its counting error.
const FLAT_RATE: f64 = 1.05;
/// However few the replies, no larger counting error than this is allowed for.
const MOST_RATE_ERROR: f64 = 0.3;
/// Requests took their turns if the long ones are within this factor of the mean.
const EVEN_TIMES: f64 = 1.05;
/// Replies must slow by this share of their first time, or else by a whole objective.
const LEAST_SLOWING: f64 = 0.1;
/// The latest replies began earlier, behind a shorter queue. So this share of the objective counts as too late.
pub const NEARLY_LATE: f64 = 0.8;
/// A swamped service gets this many times the requests that it answered before, and answers as many times fewer.
const SWAMPING: f64 = 2.0;

/// The first limit makes a reply take this share of the objective, unless the work itself takes longer.
const FIRST_SHARE: f64 = 0.45;

/// The seconds that a reply should take under a first limit.
pub fn first_time(usual_time: f64, objective: Nanos) -> f64 {
    (FIRST_SHARE * seconds(objective)).max(1.1 * usual_time)
}

/// What was seen in a period, or in several together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub length: f64,
    pub arrivals: f64,
    pub answers: f64,
    /// The sum of the answers' times.
    pub time: f64,
    pub time_squared: f64,
    /// How many requests the service had at the end.
    pub inside: f64,
}

impl Period {
    pub fn of_length(length: f64) -> Self {
        Period { length, ..Period::default() }
    }

    pub fn note_answer(&mut self, time: Nanos) {
        self.answers += 1.0;
        self.time += seconds(time);
        self.time_squared += seconds(time).powi(2);
    }

    /// Adds other requests of the same time.
    pub fn add_beside(&mut self, other: &Period) {
        *self = Period { length: self.length, inside: self.inside + other.inside, ..self.then(other) };
    }

    pub fn then(self, next: &Period) -> Period {
        Period {
            length: self.length + next.length,
            arrivals: self.arrivals + next.arrivals,
            answers: self.answers + next.answers,
            time: self.time + next.time,
            time_squared: self.time_squared + next.time_squared,
            inside: next.inside,
        }
    }

    /// A request whose caller gave up stays in this count, or impatient callers would hide the backlog.
    fn growth(&self) -> f64 {
        self.arrivals - self.answers
    }

    fn rate(&self) -> f64 {
        self.answers / self.length.max(f64::MIN_POSITIVE)
    }

    /// The rate of the replies that account for the time. Those that pass the queue by, such as cache hits, drop out.
    fn queued_rate(&self) -> f64 {
        self.time.powi(2) / (self.time_squared * self.length).max(f64::MIN_POSITIVE)
    }

    fn queued_time(&self) -> f64 {
        self.time_squared / self.time.max(f64::MIN_POSITIVE)
    }

    pub fn mean_time(&self) -> f64 {
        self.time / self.answers.max(1.0)
    }

    /// That of the mean time.
    pub fn standard_error(&self) -> f64 {
        let count = self.answers.max(1.0);
        ((self.time_squared / count - self.mean_time().powi(2)).max(0.0) / count).sqrt()
    }
}

/// What is known of an overload when it is found. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Overload {
    /// Replies a second.
    pub rate: f64,
    /// How many requests the service has.
    pub inside: f64,
    /// The time of the latest replies.
    pub time: f64,
    /// The mean time before the backlog.
    pub earlier_time: f64,
}

pub fn period_length(objective: Nanos) -> Nanos {
    (objective / 2).clamp(SHORTEST_PERIOD, LONGEST_PERIOD)
}

/// `periods` are the latest, oldest first.
pub fn find(periods: &[Period], objective: Nanos) -> Option<Overload> {
    SPANS.into_iter().find_map(|length| judge(periods, length, seconds(objective)))
}

fn sum(periods: &[Period]) -> Period {
    periods.iter().fold(Period::default(), Period::then)
}

fn judge(periods: &[Period], length: usize, objective: f64) -> Option<Overload> {
    let (earlier, latest) = periods.split_at(periods.len().checked_sub(length)?);
    let span = Span {
        before: sum(&earlier[earlier.len().saturating_sub(BEFORE)..]),
        quarters: [0, 1, 2, 3].map(|quarter| sum(&latest[quarter * length / 4..][..length / 4])),
        objective,
    };
    let whole = span.whole();
    if whole.growth() < LEAST_BACKLOG || !(span.is_queueing() || span.is_swamped()) {
        return None;
    }
    let earlier_time = periods
        .chunks(STRETCH)
        .map(sum)
        .filter(|stretch| stretch.answers >= FEWEST_ANSWERS)
        .map(|stretch| stretch.mean_time())
        .fold(whole.then(&span.before).mean_time(), f64::min);
    // A swamped service shows nothing of what it can do, but it can do what it did before.
    let rate = if span.is_swamped() { span.before.rate() } else { span.halves().1.queued_rate() };
    let time = if span.is_swamped() { f64::INFINITY } else { span.latest_time() };
    Some(Overload { rate, inside: whole.inside, time, earlier_time })
}

/// The latest periods, in four quarters, and the few before them.
struct Span {
    before: Period,
    quarters: [Period; 4],
    objective: f64,
}

impl Span {
    fn halves(&self) -> (Period, Period) {
        let [first, second, third, fourth] = &self.quarters;
        (first.then(second), third.then(fourth))
    }

    fn whole(&self) -> Period {
        let (first, second) = self.halves();
        first.then(&second)
    }

    fn latest_time(&self) -> f64 {
        self.quarters[2].queued_time().max(self.quarters[3].queued_time())
    }

    /// How long the service would need for the whole backlog.
    fn wait(&self) -> f64 {
        let whole = self.whole();
        whole.inside.max(whole.growth()) / self.halves().1.queued_rate()
    }

    /// Whether requests wait for something that is full.
    fn is_queueing(&self) -> bool {
        let is_answering = self.quarters[..3].iter().all(|quarter| quarter.answers > 0.0);
        is_answering
            && (self.is_held() || self.grows() && self.lags_its_backlog())
            && self.answers_no_faster()
            && self.slows()
    }

    /// The backlog behind a slow dependency levels off, so the growth must last to the end and be beyond chance.
    fn grows(&self) -> bool {
        let whole = self.whole();
        let (first, second) = self.halves();
        let is_steady = self.quarters.iter().all(|quarter| quarter.growth() >= whole.growth() / STEADY_PARTS)
            && second.growth()
                >= (STEADY_SECOND_HALF * first.growth())
                    .max(STEADY_DEVIATIONS * (second.arrivals + second.answers).sqrt())
            && whole.growth() >= LEAST_EXCESS * whole.answers;
        // Where requests are few or the excess is small, growth is uneven, and only the result tells.
        let has_piled_up = whole.length >= LONG
            && self.quarters.iter().all(|quarter| quarter.growth() >= whole.growth() / PILED_QUARTER_PARTS)
            && first.growth().min(second.growth()) >= whole.growth() / PILED_HALF_PARTS
            && whole.growth() / whole.rate() >= HOPELESS * self.objective;
        is_steady || has_piled_up
    }

    /// A fixed number of callers, such as a load tester's, fill the service at once and then keep it exactly so.
    fn is_held(&self) -> bool {
        let [first, rest @ ..] = &self.quarters;
        rest.iter().all(|quarter| (quarter.inside - first.inside).abs() <= 1.0 + first.inside / HELD_PARTS)
            && first.growth() >= first.inside / 2.0
    }

    /// Where nothing is full, replies multiply with the requests inside.
    fn answers_no_faster(&self) -> bool {
        let (first, second) = self.halves();
        let is_flat = |earlier: &Period, later: &Period| {
            later.rate() <= earlier.rate() * (FLAT_RATE + (1.0 / earlier.answers.sqrt()).min(MOST_RATE_ERROR))
        };
        is_flat(&first, &second) && is_flat(&self.quarters[1], &second)
    }

    /// Few replies can look flat by chance. So they must also fall clearly short of rising with the backlog.
    fn lags_its_backlog(&self) -> bool {
        let (first, second) = self.halves();
        let start = (first.inside - first.growth()).max(0.0);
        let middle = start + first.growth();
        let backlog_rise = (middle + second.growth() / 2.0) / (start + first.growth() / 2.0);
        // The first quarter may still hold the quick replies from before a dependency slowed down.
        let [first_quarter, second_quarter, later @ ..] = &self.quarters;
        let answers = 2.0 * first_quarter.answers.min(second_quarter.answers);
        let lag = (backlog_rise * answers / first.length / second.rate()).ln();
        // Requests that took their turns all waited about as long, which says much even of a few.
        let took_turns = later.iter().all(|quarter| {
            quarter.answers >= FEWEST_ANSWERS && quarter.queued_time() < EVEN_TIMES * quarter.mean_time()
        });
        let errors = if took_turns { STANDARD_ERRORS_IN_TURN } else { STANDARD_ERRORS };
        lag >= errors * (1.0 / answers + 1.0 / second.answers).sqrt()
    }

    /// Whether replies got slower throughout, and now come too late.
    fn slows(&self) -> bool {
        let [first, second, third, _] = self.quarters.map(|quarter| quarter.mean_time());

        let rise = (LEAST_SLOWING * first).min(self.objective);
        second > first
            && third > second + rise
            && self.latest_time() >= NEARLY_LATE * self.objective
            && self.wait() >= self.objective
    }

    /// Whether a service that was quick has all but stopped answering since far more requests began to arrive.
    /// Cores that are shared among thousands of requests finish none of them.
    fn is_swamped(&self) -> bool {
        let before = &self.before;
        let (_, second) = self.halves();
        before.answers >= FEWEST_EARLIER_ANSWERS
            && before.mean_time() <= self.objective
            && before.growth() < before.answers / 2.0
            && self
                .quarters
                .iter()
                .all(|quarter| quarter.arrivals / quarter.length >= SWAMPING * before.rate())
            && second.rate() < before.rate() / SWAMPING
    }
}
