//! Where the clock stops for a reply of unknown length, with `clock = "auto"`.

use http::{Method, Uri};

use super::call::Call;
use super::coding::Coding;
use super::format::Format;

/// One JSON text is a document. A second shows that there is one on each line.
const JSON_LINES: usize = 2;
/// Plain text has no sign of its own, so it must show more: a greeting and a late result are no stream.
const TEXT_PIECES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    AtLastByte,
    /// It is a subscription, which may have nothing to say for hours.
    AtHeaders,
    AtFirstToken,
    /// At the first message, if the call stays open after that.
    AtFirstMessage,
    /// At the first token, if so many come one after the other.
    IfTokensTrickle(usize),
}

/// What a request says about the reply that it expects.
pub struct Question<'a> {
    pub method: &'a Method,
    pub uri: &'a Uri,
    pub call: Option<&'a Call>,
}

impl Stop {
    pub fn of(question: &Question<'_>, format: Format, coding: Coding) -> Self {
        let is_get = question.method == Method::GET;
        let subscribes = question.call.is_some_and(|call| call.is_subscription);
        let is_plain = coding == Coding::Identity && question.call.is_none();
        match format {
            Format::Html => Stop::AtLastByte,
            Format::Messages(_) => Stop::AtFirstMessage,
            Format::Parts if subscribes => Stop::AtHeaders,
            Format::Parts if question.call.is_some() => Stop::AtFirstToken,
            Format::Events | Format::Lines | Format::OpaqueStream => {
                let is_subscription = is_get || subscribes || question.has_watch_in_path();
                if is_subscription { Stop::AtHeaders } else { Stop::AtFirstToken }
            }
            _ if question.asks_to_watch() => Stop::AtHeaders,
            Format::Json if question.has_watch_in_path() => Stop::AtHeaders,
            Format::Json if is_plain => Stop::IfTokensTrickle(JSON_LINES),
            Format::Text if is_plain && !is_get => Stop::IfTokensTrickle(TEXT_PIECES),
            _ => Stop::AtLastByte,
        }
    }
}

impl Question<'_> {
    /// These are the parameters of Kubernetes' watches and logs, of Docker's logs, and of CouchDB's changes.
    fn asks_to_watch(&self) -> bool {
        let Some(query) = self.uri.query() else { return false };
        query.as_bytes().split(|byte| *byte == b'&').any(|pair| match pair {
            b"watch=true" | b"watch=True" | b"watch=1" | b"feed=continuous" => true,
            b"follow=true" | b"follow=True" | b"follow=1" => {
                self.uri.path().ends_with("/log") || self.uri.path().ends_with("/logs")
            }
            _ => false,
        })
    }

    /// etcd's gateway has `/v3/watch`, and Kubernetes once had `/api/v1/watch/pods`.
    fn has_watch_in_path(&self) -> bool {
        let path = self.uri.path();
        path.ends_with("/watch") || (path.starts_with("/api") && path.contains("v1/watch/"))
    }
}
