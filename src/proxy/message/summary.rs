//! One pass over a request's headers, which finds all that the proxy acts on.

use http::header::CONNECTION;
use http::uri::PathAndQuery;
use http::{Method, Version, request};

use super::trace::parse_traceparent;
use super::{grpc, hop_by_hop};
use crate::measure::{Reason, Trace};
use crate::proxy::inspect::Envelope;
use crate::wire::failure::Failure;
use crate::wire::fields::{MAX_HEADERS, has_token};
use crate::wire::forwarded;
use crate::wire::target::VerbatimTarget;

#[derive(Default)]
pub struct HeadSummary {
    pub is_grpc: bool,
    /// This is set where the body is a series of messages.
    pub envelope: Option<Envelope>,
    /// The body is a bare GraphQL document.
    pub is_graphql: bool,
    pub expects_continue: bool,
    pub upgrades: bool,
    /// It is a step of a scheme that signs in the connection, and not the request.
    pub signs_in_connection: bool,
    pub trace: Option<Trace>,
    pub has_earlier_hop: bool,
    pub(super) hosts: usize,
    pub(super) cookies: usize,
    pub(super) has_hop_by_hop: bool,
    pub(super) takes_trailers: bool,
    /// The size that the headers would have in HTTP/1.
    pub size: usize,
    has_unknown_coding: bool,
}

impl HeadSummary {
    pub fn of(head: &request::Parts) -> Self {
        let mut summary = HeadSummary::default();
        let mut codings = 0;
        for (name, value) in &head.headers {
            let name = name.as_str();
            let bytes = value.as_bytes();
            summary.size += name.len() + bytes.len() + 4;
            summary.has_hop_by_hop |= hop_by_hop::NAMES.contains(&name);
            match name {
                "host" => summary.hosts += 1,
                "authorization" | "proxy-authorization" => {
                    summary.signs_in_connection |= is_connection_scheme(bytes)
                }
                "cookie" => summary.cookies += 1,
                "content-type" => summary.note_content_type(bytes),
                "expect" => summary.expects_continue = bytes.eq_ignore_ascii_case(b"100-continue"),
                "traceparent" => summary.trace = parse_traceparent(bytes),
                "te" => summary.takes_trailers |= has_token(value, b"trailers"),
                "transfer-encoding" => {
                    codings += 1;
                    summary.has_unknown_coding = codings > 1 || !bytes.eq_ignore_ascii_case(b"chunked");
                }
                // A tunnel of HTTP/2 would carry requests that nobody times.
                "upgrade" if head.version == Version::HTTP_11 && !has_token(value, b"h2c") => {
                    summary.upgrades =
                        head.headers.get_all(CONNECTION).iter().any(|value| has_token(value, b"upgrade"));
                }
                _ => summary.has_earlier_hop |= forwarded::is_earlier_hop(name),
            }
        }
        summary
    }

    fn note_content_type(&mut self, value: &[u8]) {
        self.is_grpc = grpc::is_content_type(value);
        self.envelope = if self.is_grpc { Some(Envelope::Grpc) } else { Envelope::of(value) };
        self.is_graphql = matches!(value.strip_prefix(b"application/graphql"), Some([] | [b';', ..]));
    }

    /// Fails for a request that must not reach the service.
    pub fn validate(&self, head: &request::Parts, max_head_size: usize) -> Result<(), Failure> {
        let malformed = |cause: &'static str| Err(Failure::new(Reason::Malformed, cause));
        let needs_host = head.version == Version::HTTP_11
            || (head.version == Version::HTTP_2 && head.uri.authority().is_none());
        if self.hosts == 0 && needs_host {
            return malformed("it has no host header");
        }
        if self.hosts > 1 {
            return malformed("it has more than one host header");
        }
        if self.has_unknown_coding {
            return malformed("it has a transfer-encoding other than chunked");
        }
        let target = head.uri.path_and_query().map_or("", PathAndQuery::as_str);
        let is_path =
            target.starts_with('/') || (head.uri.scheme().is_some() && head.method != Method::CONNECT);
        let is_asterisk = target == "*" && head.method == Method::OPTIONS;
        if !is_path && !is_asterisk {
            return malformed("its target is not a path");
        }
        // For HTTP/1, hyper has checked the size.
        let length = head.extensions.get().map_or(target.len(), |VerbatimTarget(target)| target.len());
        if head.version == Version::HTTP_2 && length + self.size > max_head_size {
            let reason = if length > max_head_size { Reason::TargetTooLong } else { Reason::HeadTooLarge };
            return Err(reason.into());
        }
        if head.headers.keys_len() > MAX_HEADERS {
            return Err(Reason::HeadTooLarge.into());
        }
        Ok(())
    }
}

fn is_connection_scheme(credentials: &[u8]) -> bool {
    let scheme = credentials.trim_ascii_start().split(u8::is_ascii_whitespace).next().unwrap_or_default();
    ["NTLM", "Negotiate", "Kerberos", "Nego2"].iter().any(|name| scheme.eq_ignore_ascii_case(name.as_bytes()))
}
