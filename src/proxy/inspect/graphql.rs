//! Whether a GraphQL response tells of a failure, and whose (GraphQL, October 2021, 7.1).
//!
//! The specification fixes no codes, but says that only an error in a field's execution has a `path`, and that a
//! request which was refused before its execution has no `data`.

use super::fault::{Fault, begins_with_any};
use super::json::Json;

/// A code with one of these in it is the service's fault, whatever else it says. Both lists are in lower case, and
/// have no separators.
#[rustfmt::skip]
const SERVICE_WORDS: [&str; 12] = [
    "internal", "server", "unavailable", "timeout", "timedout", "deadline", "unexpected", "downstream", "upstream",
    "subrequest", "gateway", "database",
];
#[rustfmt::skip]
const CALLER_WORDS: [&str; 28] = [
    "auth", "forbidden", "denied", "permission", "login", "signin", "jwt", "expired", "baduser", "badrequest", "input",
    "valid", "parse", "syntax", "notfound", "notsupported", "persisted", "operationresolution", "conflict",
    "alreadyexists", "precondition", "constraint", "ratelimit", "toomanyrequests", "complex", "depth",
    "introspection", "dataexception",
];
/// So much of a code or a message is searched for those words.
const MAX_SEARCHED: usize = 64;
/// Several libraries refuse a caller with no code. Only a message's beginning counts, since a database's refusal of
/// the service has the same words further on.
#[rustfmt::skip]
const REFUSALS: [&str; 9] = [
    "unauthenticated", "unauthorized", "not authenticated", "not authori", "forbidden", "user is not authenticated",
    "authentication required", "you must be logged in", "you do not have permission",
];

/// Reads one response. The parts of a deferred one, and a subscription's payloads, lie one level further down.
pub fn read_response(json: &mut Json<'_>, may_nest: bool) -> Option<Fault> {
    if !json.enter_object() {
        return None;
    }
    let mut fault = None;
    let mut has_data = false;
    let mut has_bare_error = false;
    while let Some(key) = json.key() {
        match key {
            b"errors" if json.peek() == Some(b'[') => {
                json.enter_array();
                while json.has_element() {
                    let found = read_error(json);
                    has_bare_error |= found.is_none() && !json.is_cut();
                    fault = fault.max(found);
                }
            }
            b"incremental" | b"completed" if may_nest && json.peek() == Some(b'[') => {
                json.enter_array();
                while json.has_element() {
                    fault = fault.max(read_response(json, false));
                }
            }
            b"payload" if may_nest => fault = fault.max(read_response(json, false)),
            _ => {
                has_data |= key == b"data";
                json.skip();
            }
        }
        if fault == Some(Fault::Service) && may_nest {
            return fault;
        }
    }
    fault.max(has_bare_error.then_some(if has_data { Fault::Service } else { Fault::Caller }))
}

/// Gives nothing for an error that has only a message which says nothing to us, or is cut off before its code.
fn read_error(json: &mut Json<'_>) -> Option<Fault> {
    if !json.enter_object() {
        return None;
    }
    let mut by_code = None;
    let mut has_code = false;
    let mut message: &[u8] = &[];
    let mut has_path = false;
    let mut has_place = false;
    while let Some(key) = json.key() {
        match key {
            b"message" => message = json.string().unwrap_or_default(),
            b"path" => has_path = json.skip() == Some(b'['),
            b"locations" => has_place = json.skip() == Some(b'['),
            b"extensions" if json.peek() == Some(b'{') => {
                json.enter_object();
                while let Some(key) = json.key() {
                    has_code |= key == b"code";
                    by_code = by_code.max(read_code(key, json));
                }
            }
            _ => by_code = by_code.max(read_code(key, json)),
        }
    }
    match by_code {
        Some(fault) => Some(fault),
        None if begins_with_any(message, &REFUSALS) => Some(Fault::Caller),
        None if json.is_cut() => None,
        None if has_path => Some(Fault::Service),
        None if has_place => Some(Fault::Caller),
        None => (has_code || has_any(&squeeze(message), &SERVICE_WORDS)).then_some(Fault::Service),
    }
}

/// Each server has its own key for an error's code. The value of any other key is skipped.
fn read_code(key: &[u8], json: &mut Json<'_>) -> Option<Fault> {
    if !matches!(key, b"code" | b"classification" | b"errorType" | b"type" | b"status" | b"statusCode") {
        json.skip();
        return None;
    }
    if json.peek() != Some(b'"') {
        return Fault::of_status(json.integer()?);
    }
    let code = squeeze(json.whole_string()?);
    if has_any(&code, &SERVICE_WORDS) {
        Some(Fault::Service)
    } else if has_any(&code, &CALLER_WORDS) {
        Some(Fault::Caller)
    } else {
        Fault::of_status(code.parse().ok()?)
    }
}

/// Makes `NOT_FOUND`, `NotFound` and `not-found` the same.
fn squeeze(text: &[u8]) -> String {
    let signs = text.iter().take(MAX_SEARCHED).filter(|byte| byte.is_ascii_alphanumeric());
    signs.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}
