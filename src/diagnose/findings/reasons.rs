//! Each recorded reason in words: what happened, why it usually does, and what to do.

use crate::measure::Reason;

pub struct Explanation {
    /// `{n}` stands for an amount, such as "all 50" or "12 of 400".
    pub event: &'static str,
    pub cause: &'static str,
    pub action: &'static str,
}

const SHED_ACTION: &str =
    "Add capacity. If the limit is a number and the service has room, raise it or make it \"auto\".";

#[rustfmt::skip]
pub fn explain(reason: Reason) -> Explanation {
    use Reason::*;
    let [event, cause, action] = match reason {
        ServiceStatus => [
            "The service answered {n} requests with an error status",
            "It runs and answers. Why it answers so cannot be seen from outside.",
            "Read the service's log for that time. truetail_requests_total has the status codes.",
        ],
        ErrorInBody => [
            "The service answered {n} requests with a 200 whose body tells of a failure",
            "It runs, and a resolver, a method or one of their dependencies fails.",
            "Read the service's log for that time. Its own status codes, and a balancer's, show nothing of this.",
        ],
        Refused => [
            "The service refused {n} connections",
            "Nothing listens at the address: it has crashed, is restarting, or upstream names the wrong port.",
            "See whether its process runs, why it last ended, and on which port it listens.",
        ],
        Dns => [
            "The service's name had no address for {n} requests",
            "The name in upstream is wrong, or the resolver is failing.",
            "Look the name up from where truetail runs.",
        ],
        ServiceTls => [
            "The TLS handshake with the service failed for {n} requests",
            "Its certificate has expired, is for another name, or is not from upstream_ca.",
            "truetail's log has the handshake's error.",
        ],
        NoReply => [
            "The service closed the connection without a reply to {n} requests",
            "A worker died or was killed while it had the request.",
            "Look in its log for crashes and worker timeouts, and in the kernel's for out-of-memory kills.",
        ],
        CutReply => [
            "The service cut {n} replies short",
            "It failed, or was stopped, after it had sent the headers.",
            "Look in its log for crashes, and for errors while it wrote a body.",
        ],
        InvalidReply => [
            "The service's replies to {n} requests were not valid HTTP",
            "It speaks another protocol on that port, or frames its replies wrongly.",
            "truetail's log says what was wrong with them. Check the scheme in upstream.",
        ],
        ConnectTimeout => [
            "No connection to the service came about for {n} requests",
            "Its accept queue is full, or its machine does not answer.",
            "Look at truetail_accept_queue for the upstream side, and at the network between the two.",
        ],
        ReplyTimeout => [
            "The service did not answer {n} requests in time",
            "It took them, and sent nothing for as long as timeout: a lock, a backlog or a dependency.",
            "Take a thread dump of the service. If the work is meant to take that long, raise the route's timeout.",
        ],
        BodyTimeout => [
            "The service fell silent within {n} replies",
            "It sent the headers, and then nothing for as long as timeout.",
            "Take a thread dump of the service. A stream that truetail does not recognise needs clock = \"headers\".",
        ],
        Deadline => [
            "The caller's gRPC deadline passed for {n} calls",
            "Answers take longer than the callers allow.",
            "Find the slow phase, or have the callers allow more time.",
        ],
        QueueFull => [
            "truetail shed {n} requests at a full queue",
            "More requests arrive than max_concurrency lets through, and max_queue was reached.",
            SHED_ACTION,
        ],
        QueueTimeout => [
            "truetail shed {n} requests because no slot came free in time",
            "More requests arrive than max_concurrency lets through.",
            SHED_ACTION,
        ],
        ConnectionLimit => [
            "truetail shed {n} requests at its limit on connections",
            "max_connections was reached, or the file descriptors ran out.",
            "Compare truetail_client_connections with its limit, and raise the one that binds.",
        ],
        Memory => [
            "truetail shed {n} requests for want of memory",
            "So many requests were open at once that it came close to max_memory.",
            "Find out why they stay open. If that load is normal, raise the container's memory limit, or max_memory.",
        ],
        LocalPorts => [
            "truetail shed {n} requests because it had no free local port",
            "It opens connections to the service faster than the kernel frees their ports.",
            "Turn on the service's keep-alive, or reach it by a unix socket. Else widen net.ipv4.ip_local_port_range.",
        ],
        StreamLimit => [
            "truetail shed {n} requests at max_streams",
            "One HTTP/2 connection had too many requests open at once.",
            "Find why they are slow, or raise max_streams.",
        ],
        Drain => [
            "truetail cut {n} requests off as it shut down",
            "They were still open when drain_timeout ran out.",
            "Raise drain_timeout, and the platform's grace period with it.",
        ],
        ClientLeft => [
            "Callers abandoned {n} requests before their answer",
            "Answers take longer than the callers' deadlines, or do not come at all.",
            "Find the slow phase, and set an objective within their patience.",
        ],
        ClientNotReading => [
            "Clients stopped reading {n} replies",
            "They took nothing for as long as client_timeout.",
            "The access log has their addresses.",
        ],
        RateLimited => [
            "The service answered {n} requests with 429",
            "A rate limit has been reached.",
            "Find out whose they are. If they are a load test's, its figures describe only the rest.",
        ],
        Malformed | ClientTls => [
            "truetail rejected {n} requests that were not valid HTTP or TLS",
            "A scanner, a broken client, or one that speaks the wrong protocol to this port.",
            "truetail's log says what was wrong with them, and who sent them.",
        ],
        HeadTooLarge | TargetTooLong => [
            "truetail rejected {n} requests whose head was too large",
            "Their cookies, headers or URL pass max_head_size.",
            "Raise max_head_size if they come from real clients.",
        ],
        ClientTooSlow => [
            "truetail rejected {n} requests that stopped arriving",
            "Their clients sent nothing for as long as client_timeout.",
            "Raise client_timeout if they are real clients.",
        ],
    };
    Explanation { event, cause, action }
}
