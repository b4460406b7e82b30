//! What HAProxy's termination states and Envoy's response flags say of a request. Its status may not show it.

use crate::measure::Reason;

/// The first letter says who ended the request, and the second in which step. Small letters are timeouts.
pub fn of_haproxy(state: &str) -> Option<Reason> {
    use Reason::*;
    Some(match state.as_bytes().first_chunk()? {
        [b'C', _] => ClientLeft,
        [b'c', b'D' | b'L'] => ClientNotReading,
        [b'c', b'H'] => ClientTooSlow,
        [b's', b'Q'] => QueueTimeout,
        [b's', b'C'] => ConnectTimeout,
        [b's', b'D' | b'L'] => BodyTimeout,
        [b's', _] => ReplyTimeout,
        [b'S', b'C'] => Refused,
        [b'S' | b'P' | b'D' | b'U' | b'K' | b'I' | b'R', b'D' | b'L'] => CutReply,
        [b'S' | b'D' | b'U' | b'K' | b'I' | b'R', _] => NoReply,
        _ => return None,
    })
}

/// There may be several, as in `UF,URX`. Once the service's own status has gone out, a failure cuts the reply.
pub fn of_envoy(flags: &str, status: Option<u16>) -> Option<Reason> {
    use Reason::*;
    let has_begun = status.is_some_and(|status| (200..400).contains(&status));
    flags.split(',').find_map(|flag| {
        Some(match flag {
            "DC" | "DR" => ClientLeft,
            "UC" | "UR" | "LR" | "UPE" if has_begun => CutReply,
            "UT" | "SI" | "UMSDR" | "DT" if has_begun => BodyTimeout,
            "UC" | "UR" => NoReply,
            "UT" | "SI" | "UMSDR" | "DT" => ReplyTimeout,
            "UF" | "UH" => Refused,
            // Envoy's own failure of a gRPC call has the status 200.
            "UO" | "NC" | "URX" | "OM" | "NR" if has_begun => NoReply,
            "RL" => RateLimited,
            _ => return None,
        })
    })
}
