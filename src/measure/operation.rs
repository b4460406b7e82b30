//! The name of one of the operations behind a path: GraphQL's operation name, or JSON-RPC's method.

use std::sync::Arc;

const MAX_LENGTH: usize = 128;
const RARE: &str = "{rare}";
const ANONYMOUS: &str = "{anonymous}";
const BATCH: &str = "{batch}";

/// A client has written it, but it holds only letters, digits and a few signs. Ours are in braces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation(Arc<str>);

impl Operation {
    /// Text that is no plain name is not kept.
    pub fn named(name: &[u8]) -> Self {
        let is_plain = |byte: &u8| {
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'/' | b':' | b'-' | b'$')
        };
        let plain =
            Some(name).filter(|name| (1..=MAX_LENGTH).contains(&name.len()) && name.iter().all(is_plain));
        Operation(plain.and_then(|name| str::from_utf8(name).ok()).unwrap_or(RARE).into())
    }

    /// Reads what `label` gives.
    pub fn from_label(label: &str) -> Self {
        if matches!(label, ANONYMOUS | BATCH) {
            Operation(label.into())
        } else {
            Operation::named(label.as_bytes())
        }
    }

    /// This stands for a name that must not be shown.
    pub fn rare() -> Self {
        Operation(RARE.into())
    }

    pub fn anonymous() -> Self {
        Operation(ANONYMOUS.into())
    }

    /// This stands for different operations in one request.
    pub fn batch() -> Self {
        Operation(BATCH.into())
    }

    pub fn is_ours(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn label(&self) -> &str {
        &self.0
    }
}
