//! Looks for a failure in the beginning of the reply to a GraphQL or JSON-RPC call.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::memrchr;

use super::call::Dialect;
use super::coding::Coding;
use super::fault::Fault;
use super::format::Format;
use super::json::Json;
use super::{graphql, json_rpc, lines};

/// No more of one response is looked at.
const MAX_PREFIX: usize = 16 << 10;
/// In a stream, a call's result may follow many reports of its progress.
const MAX_STREAM_PREFIX: usize = 64 << 10;

/// A response without these has no failure, and nearly all responses are spared the parsing.
static GRAPHQL_SIGN: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"\"errors\""));
static JSON_RPC_SIGN: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"rror\""));

pub struct FailureReader {
    dialect: Dialect,
    format: Format,
    coding: Coding,
    /// What has come and has not been judged.
    gathered: Vec<u8>,
    /// So many more bytes are looked at.
    budget: usize,
}

impl FailureReader {
    pub fn new(dialect: Dialect, format: Format, coding: Coding) -> Self {
        let mut reader = FailureReader { dialect, format, coding, gathered: Vec::new(), budget: MAX_PREFIX };
        if reader.judges_by_line() {
            reader.budget = MAX_STREAM_PREFIX;
        }
        reader
    }

    fn has_lines(&self) -> bool {
        matches!(self.format, Format::Events | Format::Lines | Format::Parts)
    }

    fn judges_by_line(&self) -> bool {
        self.has_lines() && self.coding == Coding::Identity
    }

    /// Whether it has seen all that it will look at.
    pub fn is_done(&self) -> bool {
        self.budget == 0
    }

    /// Gives what this piece shows, together with those before it.
    pub fn feed(&mut self, piece: &[u8], is_last: bool) -> Option<Fault> {
        let piece = &piece[..piece.len().min(self.budget)];
        self.budget = if is_last { 0 } else { self.budget - piece.len() };
        let ready = match self.budget {
            0 => Some(piece.len()),
            _ if self.judges_by_line() => memrchr(b'\n', piece).map(|end| end + 1),
            _ => None,
        };
        let Some(ready) = ready else {
            self.gathered.extend_from_slice(piece);
            return None;
        };
        let (ready, rest) = piece.split_at(ready);
        let mut text = std::mem::replace(&mut self.gathered, rest.to_vec());
        if text.is_empty() {
            return self.judge(ready);
        }
        text.extend_from_slice(ready);
        self.judge(&text)
    }

    fn judge(&self, bytes: &[u8]) -> Option<Fault> {
        let decoded = (self.coding != Coding::Identity).then(|| self.coding.decode(bytes));
        let text = decoded.as_deref().unwrap_or(bytes);
        let sign = if self.dialect == Dialect::GraphQl { &GRAPHQL_SIGN } else { &JSON_RPC_SIGN };
        sign.find(text)?;
        if !self.has_lines() {
            return self.judge_responses(text);
        }
        let payloads = text.split(|byte| *byte == b'\n').filter_map(|line| lines::payload(self.format, line));
        payloads.filter_map(|payload| self.judge_responses(payload)).max()
    }

    /// A batch has failed if any of its calls has.
    fn judge_responses(&self, text: &[u8]) -> Option<Fault> {
        let read = |json: &mut Json<'_>| match self.dialect {
            Dialect::GraphQl => graphql::read_response(json, true),
            Dialect::JsonRpc => json_rpc::read_response(json),
        };
        let mut json = Json::new(text);
        if !json.take(b'[') {
            return read(&mut json);
        }
        let mut fault = None;
        while fault != Some(Fault::Service) && json.has_element() {
            fault = fault.max(read(&mut json));
        }
        fault
    }
}
