//! The fixed vocabulary of measurement, and the record of one ended request.

use std::fmt;
use std::ops::{Index, IndexMut};

use crate::base::time::Nanos;

/// An enum whose variants are label values.
macro_rules! labels {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $label:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($variant,)+ }

        impl $name {
            pub const ALL: [Self; [$($label),+].len()] = [$(Self::$variant),+];

            pub fn label(self) -> &'static str {
                match self { $(Self::$variant => $label,)+ }
            }

            #[allow(dead_code, reason = "only some vocabularies are ever read back")]
            pub fn from_label(label: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|each| each.label() == label)
            }
        }
    };
}
pub(crate) use labels;

labels! {
    /// How a request ended. Each has exactly one.
    Outcome {
        Ok = "ok",
        Error = "error",
        Timeout = "timeout",
        Shed = "shed",
        Abandoned = "abandoned",
        Rejected = "rejected",
    }
}

labels! {
    /// Why a request was not `ok`.
    Reason {
        ServiceStatus = "service_status",
        Dns = "dns",
        Refused = "refused",
        ServiceTls = "service_tls",
        NoReply = "no_reply",
        InvalidReply = "invalid_reply",
        CutReply = "cut_reply",
        ConnectTimeout = "connect_timeout",
        ReplyTimeout = "reply_timeout",
        BodyTimeout = "body_timeout",
        Deadline = "deadline",
        QueueFull = "queue_full",
        QueueTimeout = "queue_timeout",
        ConnectionLimit = "connection_limit",
        StreamLimit = "stream_limit",
        Memory = "memory",
        LocalPorts = "local_ports",
        Drain = "drain",
        ClientLeft = "client_left",
        ClientNotReading = "client_not_reading",
        Malformed = "malformed",
        HeadTooLarge = "head_too_large",
        TargetTooLong = "target_too_long",
        ClientTooSlow = "client_too_slow",
        ClientTls = "client_tls",
        RateLimited = "rate_limited",
        ErrorInBody = "error_in_body",
    }
}

impl Reason {
    pub fn outcome(self) -> Outcome {
        use Reason::*;
        match self {
            ServiceStatus | ErrorInBody => Outcome::Error,
            Dns | Refused | ServiceTls | NoReply | InvalidReply | CutReply => Outcome::Error,
            ConnectTimeout | ReplyTimeout | BodyTimeout | Deadline => Outcome::Timeout,
            QueueFull | QueueTimeout | ConnectionLimit | StreamLimit | Memory | LocalPorts | Drain => {
                Outcome::Shed
            }
            ClientLeft | ClientNotReading => Outcome::Abandoned,
            Malformed | HeadTooLarge | TargetTooLong | ClientTooSlow | ClientTls | RateLimited => {
                Outcome::Rejected
            }
        }
    }
}

labels! {
    /// The parts of a request's time, in order.
    Phase {
        Front = "front",
        Kernel = "kernel",
        Read = "read",
        Queue = "queue",
        Connect = "connect",
        Upload = "upload",
        Upstream = "upstream",
        Transfer = "transfer",
    }
}

labels! {
    /// The methods that get a label value of their own.
    Method {
        Get = "GET",
        Post = "POST",
        Put = "PUT",
        Delete = "DELETE",
        Head = "HEAD",
        Patch = "PATCH",
        Options = "OPTIONS",
        Connect = "CONNECT",
        Trace = "TRACE",
        Query = "QUERY",
        Other = "_OTHER",
    }
}

labels! {
    /// gRPC's statuses, in the order of their numbers on the wire.
    GrpcStatus {
        Ok = "OK",
        Cancelled = "CANCELLED",
        Unknown = "UNKNOWN",
        InvalidArgument = "INVALID_ARGUMENT",
        DeadlineExceeded = "DEADLINE_EXCEEDED",
        NotFound = "NOT_FOUND",
        AlreadyExists = "ALREADY_EXISTS",
        PermissionDenied = "PERMISSION_DENIED",
        ResourceExhausted = "RESOURCE_EXHAUSTED",
        FailedPrecondition = "FAILED_PRECONDITION",
        Aborted = "ABORTED",
        OutOfRange = "OUT_OF_RANGE",
        Unimplemented = "UNIMPLEMENTED",
        Internal = "INTERNAL",
        Unavailable = "UNAVAILABLE",
        DataLoss = "DATA_LOSS",
        Unauthenticated = "UNAUTHENTICATED",
    }
}

labels! {
    /// What a summary counts about requests, besides their outcomes and reasons.
    Mark {
        Missed = "missed",
        SlowUpload = "slow_upload",
        SlowDownload = "slow_download",
        LongReply = "long_reply",
        BrokenStream = "broken_stream",
        CallerMistake = "caller_mistake",

        UnclockedOk = "unclocked_ok",
        UnclockedFailed = "unclocked_failed",
    }
}

/// The status that a request ended with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Http(u16),
    Grpc(GrpcStatus),
}

impl Code {
    /// Reads what `Display` writes.
    pub fn from_label(label: &str) -> Option<Self> {
        label.parse().ok().map(Code::Http).or_else(|| GrpcStatus::from_label(label).map(Code::Grpc))
    }

    /// The outcome of a load tester's request, which has no route that could name further errors.
    pub fn outcome(self) -> Outcome {
        self.failure(&[]).map_or(Outcome::Ok, Reason::outcome)
    }

    /// Why this status from the service is not `ok`, if it is not.
    pub fn failure(self, error_codes: &[Code]) -> Option<Reason> {
        use GrpcStatus::*;
        match self {
            _ if error_codes.contains(&self) => Some(Reason::ServiceStatus),
            Code::Http(429) => Some(Reason::RateLimited),
            Code::Http(500..)
            | Code::Grpc(
                Unknown | DeadlineExceeded | ResourceExhausted | Internal | Unavailable | DataLoss,
            ) => Some(Reason::ServiceStatus),
            _ => None,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Code::Http(status) => status.fmt(f),
            Code::Grpc(status) => status.label().fmt(f),
        }
    }
}

/// Time by phase.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Phases([Nanos; Phase::ALL.len()]);

impl Phases {
    pub fn total(&self) -> Nanos {
        self.0.iter().sum()
    }

    /// Keeps only the first `total` of the time.
    pub fn truncate(&mut self, mut total: Nanos) {
        for phase in &mut self.0 {
            *phase = total.min(*phase);
            total -= *phase;
        }
    }
}

impl Index<Phase> for Phases {
    type Output = Nanos;

    fn index(&self, phase: Phase) -> &Nanos {
        &self.0[phase as usize]
    }
}

impl IndexMut<Phase> for Phases {
    fn index_mut(&mut self, phase: Phase) -> &mut Nanos {
        &mut self.0[phase as usize]
    }
}

/// A W3C trace id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceId(pub [u8; 16]);

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// The trace that a request belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trace {
    pub id: TraceId,
    pub parent: u64,
    /// Only a sampled trace can be looked up, so only such a one becomes an exemplar.
    pub sampled: bool,
}

/// Which series a measurement belongs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An ordinary request, in flight until it ends or turns out to be a stream.
    Timed,
    /// A request that ended before its head was accepted, so it was never in flight.
    Invalid,
    /// A health check, which is counted and not timed.
    Probe,
    /// A tunnel, or what follows the headers where a route's `clock` stops there. Its request has ended by itself.
    Stream,
    /// A request that is a stream from its arrival.
    Unclocked,
}

/// The part of a request's time in which we waited for its client.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClientTime {
    /// The client had yet to send more of its head or its body.
    pub sending: Nanos,
    /// The client had yet to take what we had for it.
    pub reading: Nanos,
}

impl ClientTime {
    pub fn total(&self) -> Nanos {
        self.sending.saturating_add(self.reading)
    }
}

/// What is known of a reply that went on after its clock had stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StreamTimes {
    /// The request's time until its clock stopped.
    pub latency: Nanos,
    /// The longest wait for the service's next token or message.
    pub longest_gap: Nanos,
    /// How the stream ended. One that its client left is `Abandoned` here, though its request is `Ok`.
    pub ending: Outcome,
}

/// One request or stream that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub method: Method,
    pub code: Code,
    pub failure: Option<Reason>,
    pub phases: Phases,
    /// This is set where the request belongs to a sampled trace.
    pub trace: Option<TraceId>,
    pub client_time: ClientTime,
    /// The reply began within the objective, and came piece by piece without a long pause.
    pub kept_moving: bool,
    /// The caller left, and the route's other requests suggest that no answer would have come.
    pub looks_unserved: bool,
    /// The body of a 200 says what a 4xx would.
    pub is_caller_mistake: bool,
    pub stream: Option<StreamTimes>,
}

impl Sample {
    /// A request of which nothing is known but its end and its phases.
    #[cfg(test)]
    pub fn of(failure: Option<Reason>, phases: Phases) -> Self {
        Sample {
            method: Method::Get,
            code: Code::Http(200),
            failure,
            phases,
            trace: None,
            client_time: ClientTime::default(),
            kept_moving: false,
            looks_unserved: false,
            is_caller_mistake: false,
            stream: None,
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.failure.map_or(Outcome::Ok, Reason::outcome)
    }

    /// The time that the request is judged by. Only a stream's phases reach further.
    pub fn latency(&self) -> Nanos {
        self.stream.map_or_else(|| self.phases.total(), |stream| stream.latency)
    }

    /// The phases until the clock stopped.
    pub fn clocked_phases(&self) -> Phases {
        let mut phases = self.phases;
        phases.truncate(self.latency());
        phases
    }

    /// Whether the service ended a stream with a failure. An error among its events is that of a single call.
    pub fn is_broken_stream(&self) -> bool {
        self.stream.is_some() && self.outcome() == Outcome::Error && self.failure != Some(Reason::ErrorInBody)
    }
}
