//! One thing that is wrong, with its evidence.

use serde::Serialize;

use crate::base::text::count;
use crate::diagnose::incidents::{Kind, Term};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(serialize_with = "by_label")]
    pub kind: Kind,
    pub claim: String,
    pub evidence: String,
    pub cause: String,
    pub impact: String,
    pub action: String,
    #[serde(flatten)]
    pub culprit: Option<Culprit>,
    #[serde(flatten)]
    pub incident: IncidentFacts,
    /// `high` where it was measured directly, and `medium` or `low` where it was inferred.
    pub confidence: &'static str,
    /// Roughly what share of requests suffers. An outage has more than 1.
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

/// All of this is empty for a finding that is no incident.
#[derive(Clone, Debug, Default, Serialize)]
pub struct IncidentFacts {
    pub began: Option<i64>,
    pub ended: Option<i64>,
    pub dependency: Option<String>,
    pub source: Option<String>,
    pub caller: Option<String>,
    /// The mean request's time, before and during.
    pub terms: Vec<Term>,
    /// What suffers, how badly and since when, for the verdict.
    #[serde(skip)]
    pub headline: Option<String>,
    /// The route that has most of its misses, if one has.
    #[serde(skip)]
    pub route: Option<String>,
    #[serde(skip)]
    pub is_from_start: bool,
    /// Those that have any of its misses.
    #[serde(skip)]
    pub routes: Vec<String>,
    #[serde(skip)]
    pub endpoints: Vec<String>,
}

impl Finding {
    pub fn is_incident(&self) -> bool {
        self.incident.headline.is_some()
    }

    /// Whether requests suffer from it now.
    pub fn goes_on(&self) -> bool {
        self.incident.ended.is_none() && (self.is_incident() || self.harm > 1.0)
    }
}

fn by_label<S: serde::Serializer>(kind: &Kind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.label())
}

pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// Such as "all 50" or "12 of 400".
pub fn amount(part: u64, whole: u64) -> String {
    if part >= whole {
        format!("all {}", count(whole))
    } else {
        format!("{} of {}", count(part), count(whole))
    }
}
