//! What must hold for any body. The property tests and a fuzz target share this.

use std::task::Poll;

use super::call::{Call, CallReader, Dialect};
use super::coding::{Coding, MAX_DECODED};
use super::failures::FailureReader;
use super::fault::Fault;
use super::format::{Envelope, Format};
use super::tokens::{Piece, TokenScanner};

const FORMATS: [Format; 9] = [
    Format::Json,
    Format::Events,
    Format::Lines,
    Format::Parts,
    Format::Text,
    Format::Messages(Envelope::Grpc),
    Format::Messages(Envelope::GrpcWeb),
    Format::Messages(Envelope::GrpcWebText),
    Format::Messages(Envelope::Connect),
];

pub fn call_in(body: &[u8], step: usize, is_document: bool) -> Option<Call> {
    let mut reader = CallReader::new(is_document);
    let pieces = body.chunks(step).map(|piece| (piece, false)).chain([(&[][..], true)]);
    pieces.map(|(piece, is_last)| reader.feed(piece, is_last)).find_map(|read| match read {
        Poll::Ready(call) => Some(call),
        Poll::Pending => None,
    })?
}

pub fn fault_in(body: &[u8], step: usize, mut reader: FailureReader) -> Option<Fault> {
    let fault = body.chunks(step).filter_map(|piece| reader.feed(piece, false)).max();
    fault.max(reader.feed(&[], true))
}

/// Nothing panics, and what is found does not depend on the pieces in which the body came.
pub fn check_body(body: &[u8], step: usize) {
    let whole = body.len().max(1);
    for is_document in [false, true] {
        assert_eq!(call_in(body, step, is_document), call_in(body, whole, is_document));
    }
    Call::in_query(&String::from_utf8_lossy(body));
    Format::of(body);
    for coding in [Coding::Gzip, Coding::Deflate, Coding::Brotli, Coding::Zstandard] {
        assert!(coding.decode(body).len() <= MAX_DECODED);
    }
    for format in FORMATS {
        for dialect in [Dialect::GraphQl, Dialect::JsonRpc] {
            let reader = || FailureReader::new(dialect, format, Coding::Identity);
            assert_eq!(fault_in(body, step, reader()), fault_in(body, whole, reader()));
        }
        let scan = |step: usize| {
            let mut scanner = TokenScanner::new(format, Coding::Identity);
            let tokens = |piece: Piece| if let Piece::Tokens(count) = piece { count } else { 0 };
            let count: usize = body.chunks(step).map(|piece| tokens(scanner.feed(piece))).sum();
            (count, scanner.end())
        };
        let (in_pieces, at_once) = (scan(step), scan(whole));
        match format {
            // Text that is not base64 is noticed sooner in one piece.
            Format::Messages(Envelope::GrpcWebText) | Format::Json => {}
            Format::Messages(_) => assert_eq!(in_pieces, at_once),
            _ => assert_eq!(in_pieces.0 > 0, at_once.0 > 0),
        }
    }
}
