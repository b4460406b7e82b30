//! Finds the first operation of a GraphQL document (GraphQL, October 2021, 2.2 and 2.3).

use memchr::{memchr2, memchr2_iter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Definition<'a> {
    /// An anonymous operation has none.
    pub name: Option<&'a [u8]>,
    pub is_subscription: bool,
}

/// Gives nothing for text that is not GraphQL, such as what a search box sends as its `query`. The text may be cut off,
/// and may still have JSON's escapes.
pub fn first_operation(text: &[u8]) -> Option<Definition<'_>> {
    let mut document = Document { rest: text };
    let mut has_fragments = false;
    loop {
        match document.name() {
            b"fragment" if !document.name().is_empty() && document.name() == b"on" => {
                has_fragments = true;
                document.skip_selections();
            }
            keyword @ (b"query" | b"mutation" | b"subscription") => {
                let name = Some(document.name()).filter(|name| !name.is_empty());
                let definition = Definition { name, is_subscription: keyword == b"subscription" };
                return matches!(document.peek(), Some(b'{' | b'(' | b'@')).then_some(definition);
            }
            b"" if has_fragments || document.begins_selections() => {
                return Some(Definition { name: None, is_subscription: false });
            }
            _ => return None,
        }
    }
}

struct Document<'a> {
    rest: &'a [u8],
}

impl<'a> Document<'a> {
    /// The next byte that is neither white space nor a comment.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = match self.rest {
                [b' ' | b'\t' | b'\r' | b'\n' | b',', rest @ ..] | [b'\\', b'n' | b'r' | b't', rest @ ..] => {
                    rest
                }
                [b'#', comment @ ..] => after_line(comment),
                rest => return rest.first().copied(),
            };
        }
    }

    /// This is empty where something else comes next.
    fn name(&mut self) -> &'a [u8] {
        self.peek();
        let length =
            self.rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        let (name, rest) = self.rest.split_at(length);
        self.rest = rest;
        name
    }

    /// PromQL, LogQL and JSON may begin with a brace too, but not with a field behind it.
    fn begins_selections(&mut self) -> bool {
        let Some(rest) = self.rest.strip_prefix(b"{") else { return false };
        self.rest = rest;
        let has_field = !self.name().is_empty();
        match self.peek() {
            Some(b'.') => self.rest.starts_with(b"..."),
            Some(next) => has_field && (b"{}(:@_".contains(&next) || next.is_ascii_alphabetic()),
            None => false,
        }
    }

    fn skip_selections(&mut self) {
        let mut depth: isize = 0;
        let end = memchr2_iter(b'{', b'}', self.rest).find(|at| {
            depth += if self.rest[*at] == b'{' { 1 } else { -1 };
            depth <= 0
        });
        self.rest = end.map_or(&[], |end| &self.rest[end + 1..]);
    }
}

fn after_line(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr2(b'\n', b'\\', text) {
        match &text[at..] {
            [b'\n', rest @ ..] | [b'\\', b'n', rest @ ..] => return rest,
            rest => text = rest.get(2..).unwrap_or_default(),
        }
    }
    &[]
}
