//! Lets the verdict say what the worst incident is, where that explains it.

use super::finding::Finding;
use crate::diagnose::incidents::Kind;
use crate::diagnose::verdict::{Ground, State, Verdict};

/// `findings` are in their order. With `is_about_now`, an incident that goes on makes the verdict `unwell`, although it may
/// still be too young to show in a window's percentile.
pub fn lead_with<'a>(
    verdict: Verdict,
    findings: impl IntoIterator<Item = &'a Finding>,
    is_about_now: bool,
) -> Verdict {
    let first = findings.into_iter().next();
    let Some((first, headline)) = first.and_then(|first| Some((first, first.incident.headline.clone()?)))
    else {
        return verdict;
    };
    let ended = first.incident.ended;
    let told =
        |verdict: Verdict| Verdict { state: State::Unwell, sentence: headline.clone(), ended, ..verdict };
    let is_elsewhere = |route: &String| verdict.suffering.iter().any(|each| each != route);
    let hides_another = ended.is_some() && first.incident.route.as_ref().is_some_and(is_elsewhere);
    match verdict.ground {
        Ground::Misses if !hides_another => told(verdict),
        Ground::Silence if ended.is_none() && first.kind != Kind::HangingRequests => told(verdict),
        Ground::TurnedAway if ended.is_none() && first.kind != Kind::SteadyMisses => told(verdict),
        Ground::Met if ended.is_none() && is_about_now && !first.incident.is_from_start => told(verdict),
        Ground::Met | Ground::Misses if ended.is_some() => {
            Verdict { sentence: format!("{} {headline}", verdict.sentence), ..verdict }
        }
        Ground::Down if ended.is_none() && first.kind == Kind::ServiceDown => {
            let extent = headline.strip_prefix(&format!("{}.", first.claim)).unwrap_or_default();
            Verdict { sentence: format!("{}{extent}", verdict.sentence), ..verdict }
        }
        _ => verdict,
    }
}
