//! What a content type says about how a body is built.

/// No type that matters here has a longer name.
const MAX_NAME_LENGTH: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    /// Server-sent events.
    Events,
    /// A JSON text on each line.
    Lines,
    /// The parts of a deferred GraphQL response, or of a subscription.
    Parts,
    /// Messages that each begin with a flag and their length.
    Messages(Envelope),
    /// A stream whose pieces we cannot tell apart, such as a camera's pictures.
    OpaqueStream,
    /// Plain text, or a body that has no type. Many frameworks send tokens so.
    Text,
    Html,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Envelope {
    Grpc,
    GrpcWeb,
    /// gRPC-Web in base64.
    GrpcWebText,
    Connect,
}

impl Envelope {
    /// This is quick for the content types that have none.
    pub fn of(content_type: &[u8]) -> Option<Self> {
        let name = content_type.get(b"application/".len()..)?;
        if !name.starts_with(b"grpc") && !name.starts_with(b"connect+") {
            return None;
        }
        let Format::Messages(envelope) = Format::of(content_type) else { return None };
        Some(envelope)
    }
}

impl Format {
    pub fn of(content_type: &[u8]) -> Self {
        // Most replies have one of these two, and need not be looked at further.
        if content_type.starts_with(b"text/html") {
            return Format::Html;
        }
        if matches!(content_type, b"application/json" | b"application/json; charset=utf-8") {
            return Format::Json;
        }
        let end = memchr::memchr(b';', content_type).unwrap_or(content_type.len());
        let (name, parameters) = content_type.split_at(end);
        let name = name.trim_ascii();
        let mut buffer = [0; MAX_NAME_LENGTH];
        let Some(lower) = buffer.get_mut(..name.len()) else { return Format::Other };
        lower.copy_from_slice(name);
        lower.make_ascii_lowercase();
        match &*lower {
            b"text/event-stream" => Format::Events,
            b"" | b"text/plain" | b"text/markdown" => Format::Text,
            b"text/html" => Format::Html,
            b"multipart/mixed" => Format::Parts,
            b"multipart/x-mixed-replace" => Format::OpaqueStream,
            name => {
                name.strip_prefix(b"application/").map_or(Format::Other, |name| application(name, parameters))
            }
        }
    }
}

fn application(name: &[u8], parameters: &[u8]) -> Format {
    match name {
        // Kubernetes marks its watches so, in CBOR and protobuf too.
        _ if parameters.ends_with(b"stream=watch") => Format::OpaqueStream,
        b"x-ndjson" | b"ndjson" | b"jsonl" | b"x-jsonl" | b"jsonlines" | b"x-jsonlines" => Format::Lines,
        b"stream+json" | b"x-json-stream" => Format::Lines,
        b"vnd.amazon.eventstream" | b"cbor-seq" => Format::OpaqueStream,
        _ if name.ends_with(b"json-seq") => Format::Lines,
        _ if name.starts_with(b"connect+") => Format::Messages(Envelope::Connect),
        _ if name.starts_with(b"grpc-web-text") => Format::Messages(Envelope::GrpcWebText),
        _ if name.starts_with(b"grpc-web") => Format::Messages(Envelope::GrpcWeb),
        _ if name == b"grpc" || name.starts_with(b"grpc+") => Format::Messages(Envelope::Grpc),
        _ if name.ends_with(b"json") || name == b"json-rpc" => Format::Json,
        _ => Format::Other,
    }
}
