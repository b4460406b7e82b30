//! Tells a GraphQL or JSON-RPC request from any other by what it holds, and names its operation.

use std::borrow::Cow;
use std::task::Poll;

use super::document::{Definition, first_operation};
use super::json::Json;
use crate::measure::Operation;

/// No more of a request is looked at.
const MAX_PREFIX: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    GraphQl,
    JsonRpc,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub dialect: Dialect,
    pub operation: Operation,
    pub is_subscription: bool,
}

impl Call {
    /// The call in a GET's query, as GraphQL over HTTP puts it there.
    pub fn in_query(query: &str) -> Option<Self> {
        let query = query.as_bytes();
        let may_tell = |end: usize| {
            [&b"query"[..], b"extensions", b"documentId"].iter().any(|key| query[..end].ends_with(key))
        };
        if !memchr::memchr_iter(b'=', query).any(may_tell) {
            return None;
        }
        let value = |key: &[u8]| -> Option<Cow<'_, str>> {
            let pair = query.split(|byte| *byte == b'&').find(|pair| pair.starts_with(key))?;
            form_urlencoded::parse(&pair[..pair.len().min(MAX_PREFIX)]).next().map(|(_, value)| value)
        };
        let document = value(b"query=");
        let name = value(b"operationName=");
        let has_hash = value(b"extensions=").is_some_and(|text| text.contains("\"persistedQuery\""));
        // Many an API has a `documentId`. GraphQL's is a hash, or comes with a name.
        let has_id = value(b"documentId=").is_some_and(|id| id.starts_with("sha256:") || name.is_some());
        let fields = Fields {
            name: name.as_deref().map(str::as_bytes),
            definition: document.as_deref().and_then(|text| first_operation(text.as_bytes())),
            is_persisted: has_hash || has_id,
            ..Fields::default()
        };
        fields.call(false)
    }
}

/// Looks at the beginning of a request's body.
pub struct CallReader {
    /// The body is a bare GraphQL document, and not JSON.
    is_document: bool,
    gathered: Vec<u8>,
}

impl CallReader {
    pub fn new(is_document: bool) -> Self {
        CallReader { is_document, gathered: Vec::new() }
    }

    /// Gives the call, or that there is none, as soon as that is clear. The reader must then be given no more.
    pub fn feed(&mut self, piece: &[u8], is_last: bool) -> Poll<Option<Call>> {
        let piece = &piece[..piece.len().min(MAX_PREFIX - self.gathered.len())];
        let is_all = is_last || self.gathered.len() + piece.len() == MAX_PREFIX;
        // The first piece nearly always tells. The others are read only together, so that many small ones cost no more.
        if self.gathered.is_empty() {
            let (call, is_cut) = self.read(piece);
            if is_all || !is_cut {
                return call.into();
            }
        }
        self.gathered.extend_from_slice(piece);
        if is_all { self.read(&self.gathered).0.into() } else { Poll::Pending }
    }

    /// Also gives whether more of the body could change the result.
    fn read(&self, text: &[u8]) -> (Option<Call>, bool) {
        if self.is_document {
            return (Fields { definition: first_operation(text), ..Fields::default() }.call(false), true);
        }
        let mut json = Json::new(text);
        let call = if json.take(b'[') { read_batch(&mut json) } else { read_one(&mut json, false) };
        (call, json.is_cut())
    }
}

fn read_batch(json: &mut Json<'_>) -> Option<Call> {
    let first = read_one(json, true)?;
    while json.has_element() {
        match read_one(json, true) {
            Some(next) if next.operation == first.operation => {}
            _ if json.is_cut() => break,
            _ => return Some(Call { operation: Operation::batch(), ..first }),
        }
    }
    Some(first)
}

/// Outside a batch nothing follows the object, so it is read only until the result is clear.
fn read_one(json: &mut Json<'_>, is_in_batch: bool) -> Option<Call> {
    if !json.take(b'{') {
        return None;
    }
    let mut fields = Fields::default();
    while let Some(key) = json.key() {
        match key {
            b"query" if json.peek() == Some(b'"') => {
                fields.definition = json.string().and_then(first_operation);
                fields.has_other_query = fields.definition.is_none() && !json.is_cut();
            }
            b"query" if json.peek() != Some(b'n') => return None,
            b"operationName" => fields.name = json.whole_string(),
            b"method" => fields.method = json.whole_string(),
            b"extensions" => fields.is_persisted |= has_hash(json),
            _ => {
                if !fields.note_key(key) && !fields.is_certain() {
                    return None;
                }
                json.skip();
            }
        }
        if !is_in_batch && fields.is_complete() {
            break;
        }
    }
    fields.call(json.is_cut())
}

fn has_hash(json: &mut Json<'_>) -> bool {
    let mut has_hash = false;
    if json.enter_object() {
        while let Some(key) = json.key() {
            has_hash |= key == b"persistedQuery";
            json.skip();
        }
    }
    has_hash
}

/// What a request has of either dialect's members.
#[derive(Default)]
struct Fields<'a> {
    name: Option<&'a [u8]>,
    definition: Option<Definition<'a>>,
    has_other_query: bool,
    is_persisted: bool,
    has_variables: bool,
    has_document_id: bool,
    method: Option<&'a [u8]>,
    has_version: bool,
    has_params: bool,
    has_id: bool,
}

impl Fields<'_> {
    /// Gives whether either dialect has this key. Most other JSON is given up at its first.
    fn note_key(&mut self, key: &[u8]) -> bool {
        match key {
            b"variables" => self.has_variables = true,
            b"documentId" | b"doc_id" => self.has_document_id = true,
            b"jsonrpc" => self.has_version = true,
            b"params" => self.has_params = true,
            b"id" => self.has_id = true,
            b"query" => {}
            _ => return false,
        }
        true
    }

    fn is_certain(&self) -> bool {
        self.has_version || self.is_graphql()
    }

    fn is_complete(&self) -> bool {
        (self.has_version && self.method.is_some()) || (self.name.is_some() && self.definition.is_some())
    }

    /// A persisted query has an id in place of its document, and large variables may hide the document from us.
    fn is_graphql(&self) -> bool {
        let signs = [self.name.is_some(), self.has_variables, self.has_document_id || self.has_id];
        let has_two_signs = signs.into_iter().filter(|sign| *sign).count() >= 2;
        self.definition.is_some() || self.is_persisted || (has_two_signs && !self.has_other_query)
    }

    fn call(&self, is_cut: bool) -> Option<Call> {
        // JSON-RPC 1.0 states no version, and large parameters may hide that of 2.0.
        let is_json_rpc = self.has_version || (self.has_params && (self.has_id || is_cut));
        if let Some(method) = self.method.filter(|_| is_json_rpc) {
            let operation = Operation::named(&unescape_slashes(method));
            return Some(Call { dialect: Dialect::JsonRpc, operation, is_subscription: false });
        }
        let name = self.name.filter(|name| !name.is_empty()).or(self.definition.and_then(|first| first.name));
        self.is_graphql().then(|| Call {
            dialect: Dialect::GraphQl,
            operation: name.map_or_else(Operation::anonymous, Operation::named),
            is_subscription: self.definition.is_some_and(|first| first.is_subscription && first.name == name),
        })
    }
}

/// PHP writes `tools/call` as `tools\/call`.
fn unescape_slashes(method: &[u8]) -> Cow<'_, [u8]> {
    if !method.contains(&b'\\') {
        return method.into();
    }
    String::from_utf8_lossy(method).replace("\\/", "/").into_bytes().into()
}
