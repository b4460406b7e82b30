use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http::Method;
use proptest::prelude::*;

use super::call::Dialect;
use super::coding::MAX_DECODED;
use super::oracle::{call_in, check_body, fault_in};
use super::*;
use crate::measure::GrpcStatus;

const SERVICE: Option<Fault> = Some(Fault::Service);
const CALLER: Option<Fault> = Some(Fault::Caller);
const OUTAGE: &str = r#"{"errors":[{"message":"gone","path":["orders"]}],"data":null}"#;

fn operation(body: &str) -> Option<String> {
    check_body(body.as_bytes(), 3);
    call_in(body.as_bytes(), 1000, false).map(|call| call.operation.label().to_owned())
}

fn fault(dialect: Dialect, format: Format, body: &str) -> Option<Fault> {
    check_body(body.as_bytes(), 3);
    fault_in(body.as_bytes(), 1000, FailureReader::new(dialect, format, Coding::Identity))
}

#[test]
fn a_call_is_named_however_its_client_writes_it() {
    for (body, name) in [
        (r#"{"operationName":"Cart","variables":{"a":"}\"\\"},"query":"query Cart { id }"}"#, "Cart"),
        (r##"{ "query": "# mine\n\tmutation\nPay($id: ID!) { pay }", "operationName": null }"##, "Pay"),
        (r#"{"query":"fragment F on U { a { b } } query Me @live { ...F }"}"#, "Me"),
        (
            r#"{"query":"query A { a } query B { b }","variables":{"operationName":"C"},"operationName":"B"}"#,
            "B",
        ),
        (r#"{"query":"{ me { id } }"}"#, "{anonymous}"),
        (
            r#"{"operationName":"Cart","extensions":{"persistedQuery":{"version":1,"sha256Hash":"ab"}}}"#,
            "Cart",
        ),
        (r#"{"extensions":{"persistedQuery":{"sha256Hash":"ab"}}}"#, "{anonymous}"),
        (r#"{"doc_id":"81","variables":{}}"#, "{anonymous}"),
        (r#"[{"query":"query A { a }"},{"query":"query A { a }"}]"#, "A"),
        (r#"[{"query":"query A { a }"},{"query":"query B { a }"}]"#, "{batch}"),
        (r#"{"method":"tools\/call","params":{"method":"x"},"jsonrpc":"2.0","id":1}"#, "tools/call"),
        (r#"{"id":1,"method":"getinfo","params":[]}"#, "getinfo"),
        (r#"{"jsonrpc":"2.0","method":"<b>\u0007"}"#, "{rare}"),
    ] {
        assert_eq!(operation(body).as_deref(), Some(name), "{body}");
    }
    let document = call_in(b"subscription News { a }", 4, true).unwrap();
    assert!(document.is_subscription && document.operation.label() == "News");
}

#[test]
fn other_json_is_no_call() {
    for body in [
        r#"{"query":"red shoes"}"#,
        r#"{"query":"query plans explained"}"#,
        r#"{"query":"{job=\"shop\"}"}"#,
        r#"{"query":{"match":{"a":1}}}"#,
        r#"{"id":7,"query":"select 1","variables":{}}"#,
        r#"{"id":7,"method":"card"}"#,
        r#"{"method":"card","params":{}}"#,
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
        "[1,2]",
        "query=a",
    ] {
        assert_eq!(operation(body), None, "{body}");
    }
}

#[test]
fn the_beginning_of_a_long_request_is_enough_or_tells_nothing() {
    let long = "x".repeat(100_000);
    for (body, name) in [
        (format!(r#"{{"query":"query Big {{ {long} }}"}}"#), Some("Big")),
        (
            format!(r#"{{"operationName":"Save","variables":{{"a":"{long}"}},"query":"{{ a }}"}}"#),
            Some("Save"),
        ),
        (format!(r#"{{"method":"tools/call","params":"{long}","jsonrpc":"2.0"}}"#), Some("tools/call")),
        (format!(r#"{{"variables":{},"query":"query Deep {{ a }}"}}"#, "[".repeat(100_000)), None),
    ] {
        assert_eq!(operation(&body).as_deref(), name);
    }
}

#[test]
fn a_get_has_its_call_in_the_query() {
    for (query, name) in [
        ("v=2&query=query+Cart%7Bid%7D", Some("Cart")),
        ("operationName=Cart&extensions=%7B%22persistedQuery%22%3A%7B%7D%7D", Some("Cart")),
        ("documentId=sha256%3Aab", Some("{anonymous}")),
        ("documentId=12", None),
        ("query=shoes&operationName=x", None),
        ("query=%7Bapp%3D%22a%22%7D", None),
    ] {
        assert_eq!(Call::in_query(query).as_ref().map(|call| call.operation.label()), name, "{query}");
    }
}

#[test]
fn a_graphql_error_is_the_services_unless_it_shows_to_be_the_callers() {
    let coded = |code: &str| {
        format!(r#"{{"errors":[{{"path":["a"],"extensions":{{"code":"{code}"}}}}],"data":null}}"#)
    };
    for (body, expected) in [
        (OUTAGE, SERVICE),
        (
            r#"{"data":{"me":{"id":1,"photo":null}},"errors":[{"message":"x","path":["me","photo"]}]}"#,
            SERVICE,
        ),
        (r#"{"data":null,"errors":[{"message":"password authentication failed for user"}]}"#, SERVICE),
        (r#"{"errors":[{"message":"x","extensions":{"code":"INTERNAL_SERVER_ERROR"}}]}"#, SERVICE),
        (r#"[{"data":{}},{"errors":[{"message":"typo"}]},{"errors":[{"path":[]}]}]"#, SERVICE),
        (r#"{"errors":[{"extensions":{"path":"$","code":"postgres-error"},"message":"x"}]}"#, SERVICE),
        (r#"{"errors":[{"message":"Internal server error"}]}"#, SERVICE),
        (
            r#"{"errors":[{"path":[],"extensions":{"code":"FORBIDDEN","classification":"DataFetchingException"}}]}"#,
            CALLER,
        ),
        (&coded("SOMETHING_ODD"), SERVICE),
        (&coded("AUTH_SERVICE_UNAVAILABLE"), SERVICE),
        (&coded("UNAUTHENTICATED"), CALLER),
        (&coded("BAD_USER_INPUT"), CALLER),
        (&coded("PERSISTED_QUERY_NOT_FOUND"), CALLER),
        (&coded("validation-failed"), CALLER),
        (r#"{"errors":[{"message":"no such field"}]}"#, CALLER),
        (r#"{"data":null,"errors":[{"message":"Syntax Error","locations":[{"line":1}]}]}"#, CALLER),
        (r#"{"data":null,"errors":[{"message":"Not Authorised!","path":["me"]}]}"#, CALLER),
        (r#"{"errors":[{"path":["a"],"extensions":{"classification":"NOT_FOUND"}}],"data":{}}"#, CALLER),
        (r#"{"data":{"pay":{"errors":[{"path":["card"]}]}}}"#, None),
        (r#"{"data":{"a":"\"errors\":[{\"path\":[]}]"},"errors":[]}"#, None),
        (r#"{"data":null,"errors":[{"path":["a"],"message":"cut off before its co"#, None),
    ] {
        assert_eq!(fault(Dialect::GraphQl, Format::Json, body), expected, "{body}");
    }
    let late = format!(r#"{{"data":"{}","errors":[{{"path":[]}}]}}"#, "x".repeat(20_000));
    assert_eq!(fault(Dialect::GraphQl, Format::Json, &late), None);
    let deferred = "---\r\nContent-Type: application/json\r\n\r\n{\"data\":{}}\r\n---\r\n\r\n\
                    {\"incremental\":[{\"data\":null,\"errors\":[{\"path\":[\"a\"]}]}]}\r\n-----\r\n";
    assert_eq!(fault(Dialect::GraphQl, Format::Parts, deferred), SERVICE);
}

#[test]
fn a_json_rpc_error_is_judged_by_its_code() {
    let error = |code: i32| format!(r#"{{"jsonrpc":"2.0","error":{{"message":"x","code":{code}}},"id":1}}"#);
    let tool = |text: &str| {
        format!(r#"{{"result":{{"content":[{{"type":"text","text":"{text}"}}],"isError":true}}}}"#)
    };
    for (body, expected) in [
        (error(-32603), SERVICE),
        (error(-32000), SERVICE),
        (error(-32601), CALLER),
        (error(401), CALLER),
        (format!("[{},{}]", error(-32602), error(0)), SERVICE),
        (tool("the database is gone"), SERVICE),
        (tool("MCP error -32602: Tool x not found"), CALLER),
        (tool(r"Error executing tool add: 1 validation error for addArguments\na"), CALLER),
        (r#"{"result":{"error":{"code":-32603},"isError":false},"error":null}"#.to_owned(), None),
    ] {
        assert_eq!(fault(Dialect::JsonRpc, Format::Json, &body), expected, "{body}");
        let events = format!(
            ": hello\r\n\r\ndata: {{\"method\":\"progress\"}}\r\n\r\nevent: message\r\ndata: {body}\r\n\r\n"
        );
        assert_eq!(fault(Dialect::JsonRpc, Format::Events, &events), expected, "{events}");
    }
}

fn compressed(text: &[u8]) -> [(Coding, Vec<u8>); 3] {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let mut deflate = ZlibEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text).unwrap();
    deflate.write_all(text).unwrap();
    [
        (Coding::Gzip, gzip.finish().unwrap()),
        (Coding::Deflate, deflate.finish().unwrap()),
        (Coding::Zstandard, zstd::encode_all(text, 1).unwrap()),
    ]
}

#[test]
fn a_failure_is_found_in_each_coding() {
    // This is `OUTAGE` with a window of 4 MiB.
    let brotli = BASE64_STANDARD
        .decode("GzwAIIzTFfMjhHWvRbb2+rYOS1dfcMiBe9iic5oEG2PnSQRZxu1oALCPlJaMePYla36iAw==")
        .unwrap();
    for (coding, body) in compressed(OUTAGE.as_bytes()).into_iter().chain([(Coding::Brotli, brotli)]) {
        let reader = FailureReader::new(Dialect::GraphQl, Format::Json, coding);
        assert_eq!(fault_in(&body, 7, reader), SERVICE, "{coding:?}");
    }
}

#[test]
fn a_bomb_gives_no_more_than_the_bound() {
    // This is 16 MiB of brackets, with a window as large.
    let brotli = BASE64_STANDARD.decode("n////wAktuKxQHLv/wE=").unwrap();
    for (coding, bomb) in compressed(&vec![b'['; 1 << 20]).into_iter().chain([(Coding::Brotli, brotli)]) {
        assert_eq!(coding.decode(&bomb), [b'['; MAX_DECODED], "{coding:?}");
    }
}

#[test]
fn a_keep_alive_is_no_token() {
    let quiet_events = ": ping\r\n\r\nretry: 5\nid: 1\ndata: \n\nevent: ping\ndata: 12:00\n\ndata: {}\n\ndata:keep-alive\n\n";
    for (format, quiet, token) in [
        (Format::Events, quiet_events, "data: p\n\n"),
        (Format::Lines, "\n \r\n{}\n\x1e\n", "\x1e{\"a\":1}\n"),
        (Format::Parts, "\r\n---\r\nContent-Type: application/json\r\n\r\n{}\r\n---\r\n\r\n", "{\"data\":1}"),
        (Format::Events, ":\n\n", "Once"),
        (Format::Text, " \n", "a"),
    ] {
        for step in [1, 5, 1000] {
            let mut scanner = TokenScanner::new(format, Coding::Identity);
            assert!(
                quiet.as_bytes().chunks(step).all(|piece| scanner.feed(piece) == Piece::KeepAlive),
                "{quiet}"
            );
            assert_eq!(scanner.feed(token.as_bytes()), Piece::Tokens(1), "{token}");
        }
    }
    let mut scanner = TokenScanner::new(Format::Events, Coding::Gzip);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let pieces = [quiet_events, "data: a\n\n"].map(|text| {
        gzip.write_all(text.as_bytes()).and_then(|()| gzip.flush()).unwrap();
        scanner.feed(&std::mem::take(gzip.get_mut()))
    });
    assert_eq!(pieces, [Piece::KeepAlive, Piece::Tokens(1)]);
}

fn message(flags: u8, text: &str) -> Vec<u8> {
    [&[flags][..], &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

#[test]
fn messages_are_counted_and_the_last_has_the_status() {
    let internal = Some(End::Status(GrpcStatus::Internal));
    for (envelope, last, end) in [
        (Envelope::Grpc, Vec::new(), None),
        (Envelope::GrpcWeb, message(0x80, "grpc-message: x\r\nGrpc-Status: 13\r\n"), internal),
        (Envelope::GrpcWebText, message(0x80, "grpc-status:13\r\n"), internal),
        (Envelope::GrpcWeb, Vec::new(), Some(End::Missing)),
        (Envelope::Connect, message(2, r#"{"metadata":{},"error":{"code":"internal"}}"#), internal),
        (Envelope::Connect, message(2, "{}"), Some(End::Status(GrpcStatus::Ok))),
        (Envelope::Connect, message(3, "{}"), Some(End::Unreadable)),
    ] {
        let encode = |bytes| {
            if envelope == Envelope::GrpcWebText { BASE64_STANDARD.encode(bytes).into() } else { bytes }
        };
        let body = [message(0, ""), message(0, "hello"), last].map(encode).concat();
        for step in [1, 3, 1000] {
            let mut scanner = MessageScanner::new(envelope);
            let count: usize = body.chunks(step).map(|piece| scanner.feed(piece)).sum();
            assert_eq!((count, scanner.end()), (2, end), "{envelope:?}");
        }
    }
}

#[test]
fn the_clock_stops_by_the_question_and_the_content_type() {
    for (line, content_type, stop) in [
        ("POST /chat", "Text/Event-Stream; charset=utf-8", Stop::AtFirstToken),
        ("POST /chat", "application/geo+json-seq", Stop::AtFirstToken),
        ("POST /chat", "text/plain", Stop::IfTokensTrickle(3)),
        ("POST /a.B/C", "application/grpc-web+proto", Stop::AtFirstMessage),
        ("POST /a.B/C", "application/connect+json", Stop::AtFirstMessage),
        ("GET /events", "application/x-ndjson", Stop::AtHeaders),
        ("GET /camera", "multipart/x-mixed-replace; boundary=a", Stop::AtHeaders),
        ("GET /api/v1/pods?limit=5&watch=true", "application/json", Stop::AtHeaders),
        ("GET /pods", "application/vnd.kubernetes.protobuf;stream=watch", Stop::AtHeaders),
        ("GET /pods/a/log?follow=true", "text/plain", Stop::AtHeaders),
        ("POST /v3/watch", "application/json", Stop::AtHeaders),
        ("GET /watch?watch=1", "text/html", Stop::AtLastByte),
        ("GET /export", "text/plain", Stop::AtLastByte),
        ("POST /export", "text/csv", Stop::AtLastByte),
        ("POST /$batch", "multipart/mixed; boundary=a", Stop::AtLastByte),
    ] {
        let (method, target) = line.split_once(' ').unwrap();
        let question = Question {
            method: &method.parse::<Method>().unwrap(),
            uri: &target.parse().unwrap(),
            call: None,
        };
        assert_eq!(
            Stop::of(&question, Format::of(content_type.as_bytes()), Coding::Identity),
            stop,
            "{line}"
        );
    }
}

#[rustfmt::skip]
const PARTS: [&str; 30] = [
    "{", "}", "[", "]", ",", ":", "\"", "\\", "\n", "\r", " ", "null", "-32603", "\"errors\":", "\"error\":", "\"path\":",
    "\"code\":", "\"data\":", "\"query\":", "\"query A {", "\"method\":", "\"jsonrpc\":", "\"params\":", "\"a\"", "data: ",
    "event: ping", "fragment F on U", "#", "\0\0\0\0\x01", "\x02",
];

proptest! {
    #![proptest_config(crate::testing::seeded(500))]

    #[test]
    fn what_is_found_does_not_depend_on_the_pieces(
        parts in prop::collection::vec(prop::sample::select(&PARTS[..]), 0..30),
        step in 1..20usize,
    ) {
        check_body(parts.concat().as_bytes(), step);
    }
}

#[test]
fn a_json_rpc_error_of_any_type_is_one() {
    for (error, expected) in [
        ("500", SERVICE),
        ("true", SERVICE),
        ("[\"boom\"]", SERVICE),
        ("null", None),
        ("false", None),
        ("0", None),
    ] {
        let body = format!(r#"{{"id":1,"result":null,"error":{error}}}"#);
        assert_eq!(fault(Dialect::JsonRpc, Format::Json, &body), expected, "{body}");
    }
}
