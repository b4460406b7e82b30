//! One thing that is wrong, with its evidence.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SaturatedPool,
    Bursts,
    SlowRoute,
    HiddenQueue,
    OutOfCpu,
    Throttled,
    StalledProxy,
    Shedding,
    CallersGivingUp,
    FailingService,
    Rejections,
    HangingRequests,
    SlowerService,
    RisingTrend,
    Spike,
    RecurringSpikes,
    SteadyMisses,
    SlowUploads,
    SlowDownloads,
    LongReplies,
    ServiceDown,
    Recovered,
    SlowEndpoint,
    BrokenStreams,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub claim: String,
    pub evidence: String,
    pub cause: String,
    pub impact: String,
    pub action: String,
    #[serde(flatten)]
    pub culprit: Option<Culprit>,
    /// `high` where it was measured directly, and `medium` or `low` where it was inferred.
    pub confidence: &'static str,
    /// Roughly what share of requests suffers, with an unserved one counting double.
    #[serde(skip)]
    pub(super) harm: f64,
}

/// The endpoint that accounts for a finding, and the phase that takes most of its misses' time.
#[derive(Clone, Debug, Serialize)]
pub struct Culprit {
    pub endpoint: String,
    pub phase: Option<&'static str>,
    /// The lines of a settings file that the action asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
}

pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
