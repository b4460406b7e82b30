//! The replies in what an HTTP/1 client has received.

use std::fmt;

use httparse::Status::Complete;

use super::super::pieces::shown;
use super::super::witness::Seen;

pub struct Reply {
    pub status: u16,
    /// The request that the service has answered. The proxy's own replies have none.
    pub line: Option<String>,
    /// After a 101, this is all that followed.
    pub body: Vec<u8>,
    pub is_last: bool,
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.is_last { ", the last" } else { "" };
        write!(f, "{} for {:?}: {}{end}", self.status, self.line, shown(&self.body))
    }
}

/// Gives the whole replies to these requests, and the bytes behind them.
pub fn parse<'a>(mut bytes: &'a [u8], requests: &[Seen]) -> (Vec<Reply>, &'a [u8]) {
    let mut replies = Vec::new();
    loop {
        let is_head = requests.get(replies.len()).is_some_and(|request| request.line.starts_with("HEAD "));
        let Some((reply, rest)) = parse_one(bytes, is_head) else { return (replies, bytes) };
        bytes = rest;
        if reply.status != 100 {
            replies.push(reply);
        }
    }
}

fn parse_one(bytes: &[u8], is_head: bool) -> Option<(Reply, &[u8])> {
    let mut fields = [httparse::EMPTY_HEADER; 16];
    let mut head = httparse::Response::new(&mut fields);
    let Ok(Complete(size)) = head.parse(bytes) else { return None };
    let field = |name| {
        let field = head.headers.iter().find(|field| field.name == name)?;
        Some(String::from_utf8_lossy(field.value).into_owned())
    };
    let status = head.code?;
    let mut rest = &bytes[size..];
    let mut is_last = match field("connection") {
        Some(option) => option.contains("close"),
        None => head.version == Some(0),
    };
    let body = match field("content-length") {
        _ if status == 100 || is_head && status != 101 => Vec::new(),
        Some(length) => rest.split_off(..length.parse().ok()?)?.to_vec(),
        None if field("transfer-encoding").is_some() => take_chunks(&mut rest)?,
        None => {
            is_last = true;
            std::mem::take(&mut rest).to_vec()
        }
    };
    Some((Reply { status, line: field("x-for"), body, is_last }, rest))
}

fn take_chunks(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let Ok(Complete((start, size))) = httparse::parse_chunk_size(bytes) else { return None };
        body.extend_from_slice(bytes.split_off(..start + size as usize + 2)?[start..].strip_suffix(b"\r\n")?);
        if size == 0 {
            return Some(body);
        }
    }
}
