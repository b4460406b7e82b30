//! What a load tester's statuses say of a request's outcome.

use anyhow::{Result, bail};

use super::heading::words;
use crate::measure::{Code, GrpcStatus, Outcome};

const SUCCESSES: [&str; 8] = ["ok", "success", "succeeded", "true", "yes", "1", "pass", "passed"];
const FAILURES: [&str; 6] = ["false", "no", "ko", "nok", "notok", "timedout"];
/// These also name a failure as the first or last word of a longer name, such as `ConnectionError`.
const FAILURE_WORDS: [&str; 8] =
    ["err", "error", "errors", "fail", "failed", "failure", "timeout", "exception"];
const NEGATIONS: [&str; 4] = ["no", "not", "non", "without"];

/// A sample without a status counts as served.
pub fn of_sample(status: Option<&str>, is_grpc: bool) -> Result<Outcome> {
    status.map_or(Ok(Outcome::Ok), if is_grpc { of_grpc } else { of_cell })
}

/// Load testers write 0 for a request that got no answer.
pub fn of_http(status: u16) -> Outcome {
    match status {
        0 => Outcome::Error,
        499 => Outcome::Abandoned,
        _ => Code::Http(status).outcome(),
    }
}

/// A gRPC status by its number, of which 0 is success, or by its name in any spelling.
fn of_grpc(cell: &str) -> Result<Outcome> {
    let status = cell.parse().ok().and_then(|number: usize| GrpcStatus::ALL.get(number).copied());
    match status.or_else(|| grpc_status_named(cell)) {
        Some(GrpcStatus::Cancelled) => Ok(Outcome::Abandoned),
        Some(status) => Ok(Code::Grpc(status).outcome()),
        None => bail!("{cell:?} is not a gRPC status"),
    }
}

fn grpc_status_named(cell: &str) -> Option<GrpcStatus> {
    GrpcStatus::from_label(&words(cell).join("_").to_uppercase().replace("CANCELED", "CANCELLED"))
}

/// An HTTP status, or a word that can mean only one thing.
pub fn of_cell(cell: &str) -> Result<Outcome> {
    let digits = cell.split([' ', '.', ',']).next().unwrap_or_default();
    if let Ok(status @ (0 | 100..600)) = digits.parse() {
        return Ok(of_http(status));
    }
    let words = words(cell);
    let is_in = |list: &[&str], word: &String| list.contains(&word.as_str());
    let names_failure = words.first().into_iter().chain(words.last()).any(|word| is_in(&FAILURE_WORDS, word))
        && !words.iter().any(|word| is_in(&NEGATIONS, word));
    if SUCCESSES.contains(&cell.to_lowercase().as_str()) {
        Ok(Outcome::Ok)
    } else if cell.is_empty()
        || is_in(&FAILURES, &words.concat())
        || names_failure
        || cell.starts_with("Non HTTP response code")
    {
        Ok(Outcome::Error)
    } else if grpc_status_named(cell).is_some() {
        of_grpc(cell)
    } else {
        bail!(
            "{cell:?} is not an HTTP status, nor a word such as ok or error; for gRPC's numbers, head the column grpc_status"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_counts_only_where_it_can_mean_one_thing() {
        for word in ["OK", "200 OK", "TRUE", "404", "NotFound"] {
            assert_eq!(of_cell(word).unwrap(), Outcome::Ok, "{word}");
        }
        for word in [
            "",
            "0",
            "KO",
            "ConnectionError",
            "read timeout",
            "Error: reset",
            "DeadlineExceeded",
            "Non HTTP response code: x",
        ] {
            assert_eq!(of_cell(word).unwrap(), Outcome::Error, "{word}");
        }
        for word in ["normal", "nominal", "no error", "NO_ERROR", "failover", "tokyo", "14", "-", "?"] {
            assert!(of_cell(word).unwrap_err().to_string().contains(word));
        }
    }
}
