//! What a pool's limit has done, as a snapshot has it and in words.

use serde::{Deserialize, Serialize};

use crate::base::text::{count, readable, several, time};

const NAMED: usize = 3;

/// The latest change of an automatic limit. In a dry run it is the change that there would have been.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LimitChange {
    pub age_seconds: f64,
    pub limit: Option<usize>,
    pub reason: String,
    pub description: String,
}

/// The latest run of refusals, or of those that there would have been.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refused {
    pub first_age_seconds: f64,
    pub last_age_seconds: f64,
    pub requests: u64,
    /// Those with most of them, in order. Their counts may be too low.
    pub endpoints: Vec<Sufferer>,
    pub callers: Vec<Sufferer>,
    pub spared: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sufferer {
    pub name: String,
    pub requests: u64,
}

/// These fields are part of a pool in the snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub automatic: bool,
    pub dry_run: bool,
    pub limit_change: Option<LimitChange>,
    pub would_shed_total: u64,
    pub refused: Option<Refused>,
}

impl Sufferer {
    /// Such as `GET /a (12), GET /b (3)`.
    pub fn list(all: &[Sufferer]) -> Option<String> {
        let named =
            all.iter().take(NAMED).map(|each| format!("{} ({})", readable(&each.name), count(each.requests)));
        Some(named.collect::<Vec<String>>().join(", ")).filter(|list| !list.is_empty())
    }
}

impl Policy {
    /// Some sentences on a pool that has this limit, unless it has nothing to do with limits.
    pub fn describe(&self, pool: &str, limit: Option<usize>) -> Option<String> {
        let state = match limit {
            _ if self.dry_run => {
                format!("is in a dry run, and would have shed {} so far", self.would_shed_total)
            }
            Some(limit) => format!("lets {limit} through at once"),
            None if self.automatic => "has no limit now, and gets one in an overload".to_owned(),
            None => return None,
        };
        let verb = if self.dry_run { "would have been" } else { "was" };
        let change = self.limit_change.as_ref().map_or(String::new(), |change| {
            format!(" {} ago its limit {verb} {}.", time(change.age_seconds), change.description)
        });
        let refusals = self.refused.as_ref().map_or(String::new(), |refused| self.describe_refusals(refused));
        Some(format!("The pool \"{pool}\" {state}.{change}{refusals}"))
    }

    fn describe_refusals(&self, refused: &Refused) -> String {
        let has = if self.dry_run { "would have" } else { "has" };
        let sentences = [
            Some(format!(
                " In the last {} it {has} refused {}, the latest {} ago.",
                time(refused.first_age_seconds),
                several(refused.requests, "request"),
                time(refused.last_age_seconds)
            )),
            Sufferer::list(&refused.endpoints).map(|list| format!(" Most were to {list}.")),
            Sufferer::list(&refused.callers).map(|list| format!(" Most came from {list}.")),
            Some(format!(" {}", self.why())),
            (refused.spared > 0).then(|| {
                format!(
                    " It {has} spared {} to endpoints that kept their usual time.",
                    several(refused.spared, "request")
                )
            }),
        ];
        sentences.into_iter().flatten().collect()
    }

    pub fn why(&self) -> &'static str {
        match self.automatic {
            true => {
                "Their endpoints had turned late as more requests came in, and whoever asks for most is refused first."
            }
            false => "More came than its limit and its queue allow.",
        }
    }
}
