//! What is looked for in a request's body as it passes.

use std::task::Poll;

use http::{Method, request};

use crate::proxy::dialogues::MethodKey;
use crate::proxy::inspect::{Call, CallReader, MessageScanner};
use crate::proxy::message::summary::HeadSummary;

pub enum UploadWatch {
    Nothing,
    /// The body may be a GraphQL or JSON-RPC call, whatever its content type says.
    Call(CallReader),
    /// The body is a stream of messages, between which its client may be quiet.
    Messages(Box<MessageScanner>, MethodKey),
}

impl UploadWatch {
    pub fn of(
        head: &request::Parts,
        summary: &HeadSummary,
        has_length: bool,
        reads_operations: bool,
    ) -> Self {
        match summary.envelope {
            Some(envelope) if !has_length => {
                UploadWatch::Messages(Box::new(MessageScanner::new(envelope)), MethodKey::of(head.uri.path()))
            }
            None if reads_operations && head.method == Method::POST => {
                UploadWatch::Call(CallReader::new(summary.is_graphql))
            }
            _ => UploadWatch::Nothing,
        }
    }

    /// Gives the call, once.
    pub fn feed(&mut self, piece: &[u8], is_last: bool) -> Option<Call> {
        match self {
            UploadWatch::Nothing => {}
            UploadWatch::Messages(messages, _) => _ = messages.feed(piece),
            UploadWatch::Call(reader) => {
                if let Poll::Ready(call) = reader.feed(piece, is_last) {
                    *self = UploadWatch::Nothing;
                    return call;
                }
            }
        }
        None
    }

    /// The call's method, while its client is between two messages.
    pub fn paused_method(&self) -> Option<MethodKey> {
        let UploadWatch::Messages(messages, method) = self else { return None };
        messages.is_between_messages().then_some(*method)
    }
}
