//! Replaces the values of `:path` and `:authority` in HTTP/2's compressed headers (RFC 7541).
//!
//! h2 takes and sends only those values that `http`'s types can hold. So others pass it as stand-ins, which are put
//! in or taken out here. Nothing else in a header block is decoded, and a block that is not understood is left
//! for h2, or for the service, to refuse.

use std::borrow::Cow;
use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes};

/// The size of the dynamic table, unless a peer announces another. Each entry takes 32 bytes and its text.
const TABLE_SIZE: usize = 4096;
const MOST_ENTRIES: usize = TABLE_SIZE / 32;
const FIRST_DYNAMIC_INDEX: usize = 62;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pseudo {
    Path,
    Authority,
}

/// An entry of the dynamic table whose name is one of the two.
struct TableEntry {
    /// How many entries were added before it.
    number: u64,
    name: Pseudo,
    /// The value that the sender knows, where the receiver was given another.
    replaced: Option<Bytes>,
}

/// Follows all header blocks in one direction of a connection.
#[derive(Default)]
pub struct Rewriter {
    entries: VecDeque<TableEntry>,
    added: u64,
    has_replaced: bool,
    is_lost: bool,
}

#[derive(Default)]
pub struct Rewritten {
    /// The new block, unless it is the same as the old.
    pub block: Option<Vec<u8>>,
    /// What the sender meant by each value that the receiver will read otherwise.
    pub path: Option<Bytes>,
    pub authority: Option<Bytes>,
}

impl Rewritten {
    fn note(&mut self, name: Pseudo, value: Bytes) {
        match name {
            Pseudo::Path => self.path = Some(value),
            Pseudo::Authority => self.authority = Some(value),
        }
    }
}

impl Rewriter {
    /// `replace` may give another value. That must be no longer, so that the receiver's table keeps every entry
    /// that the sender's does.
    pub fn rewrite(&mut self, block: &[u8], replace: impl Fn(Pseudo, &[u8]) -> Option<Vec<u8>>) -> Rewritten {
        let mut result = Rewritten::default();
        let mut rest = block;
        let mut copied = 0;
        while !rest.is_empty() && !self.is_lost {
            let field = self.next_field(&mut rest, &mut result);
            self.is_lost = field.is_none();
            let Some(Literal { name, value, encoded_size, is_added }) = field.flatten() else { continue };
            let replacement = replace(name, &value);
            let replaced = replacement.is_some().then(|| Bytes::copy_from_slice(&value));
            if let Some((replacement, replaced)) = replacement.zip(replaced.clone()) {
                let end = block.len() - rest.len();
                let output = result.block.get_or_insert_default();
                output.extend_from_slice(&block[copied..end - encoded_size]);
                put_string(output, &replacement);
                copied = end;
                self.has_replaced = true;
                result.note(name, replaced);
            }
            if is_added {
                self.remember(name, replaced);
            }
        }
        if let Some(output) = &mut result.block {
            output.extend_from_slice(&block[copied..]);
        }
        result
    }

    /// A block has passed unread, so the table is no longer known. Nothing more is replaced.
    pub fn lose_track(&mut self) {
        self.is_lost = true;
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Whether the receiver could now take a replacement for the real value. The connection must then end.
    pub fn is_misleading(&self) -> bool {
        self.is_lost && self.has_replaced
    }

    /// Takes one representation (RFC 7541, 6), and gives it if it spells out the value of one of the two names.
    fn next_field<'a>(&mut self, rest: &mut &'a [u8], result: &mut Rewritten) -> Option<Option<Literal<'a>>> {
        let (prefix_bits, is_added) = match *rest.first()? {
            0x80.. => {
                if let Some(TableEntry { name, replaced: Some(value), .. }) =
                    self.entry(take_integer(rest, 7)?)
                {
                    result.note(*name, value.clone());
                }
                return Some(None);
            }
            0x40.. => (6, true),
            0x20.. => return take_integer(rest, 5).map(|_table_size| None),
            _ => (4, false),
        };
        let name = match take_integer(rest, prefix_bits)? {
            0 => take_string(rest)?.pseudo_name(),
            1 => Some(Pseudo::Authority),
            4 | 5 => Some(Pseudo::Path),
            index => self.entry(index).map(|entry| entry.name),
        };
        let before = rest.len();
        let value = take_string(rest)?;
        self.added += u64::from(is_added);
        let Some(name) = name else { return Some(None) };
        Some(Some(Literal { name, value: value.decode()?, encoded_size: before - rest.len(), is_added }))
    }

    fn entry(&self, index: usize) -> Option<&TableEntry> {
        let number = self.added.checked_sub(index.checked_sub(FIRST_DYNAMIC_INDEX)? as u64 + 1)?;
        let position = self.entries.binary_search_by_key(&number, |entry| entry.number).ok()?;
        self.entries.get(position)
    }

    /// The oldest entries are forgotten once the sender's table cannot have room for them any more.
    fn remember(&mut self, name: Pseudo, replaced: Option<Bytes>) {
        let is_replaced = replaced.is_some();
        self.entries.push_back(TableEntry { number: self.added - 1, name, replaced });
        let size = |entry: &TableEntry| entry.replaced.as_ref().map_or(0, Bytes::len);
        while self.entries.len() > MOST_ENTRIES
            || (is_replaced && self.entries.iter().map(size).sum::<usize>() > TABLE_SIZE)
        {
            self.entries.pop_front();
        }
    }
}

struct Literal<'a> {
    name: Pseudo,
    value: Cow<'a, [u8]>,
    encoded_size: usize,
    /// Whether it becomes an entry of the dynamic table.
    is_added: bool,
}

struct EncodedString<'a> {
    bytes: &'a [u8],
    is_huffman: bool,
}

impl<'a> EncodedString<'a> {
    fn decode(&self) -> Option<Cow<'a, [u8]>> {
        if !self.is_huffman {
            return Some(self.bytes.into());
        }
        let mut text = Vec::with_capacity(2 * self.bytes.len());
        httlib_huffman::decode(self.bytes, &mut text, httlib_huffman::DecoderSpeed::FourBits).ok()?;
        Some(text.into())
    }

    fn pseudo_name(&self) -> Option<Pseudo> {
        // Huffman's code for a colon is 1011100, so other names need no decoding.
        if self.is_huffman && self.bytes.first()? >> 1 != 0b101_1100 {
            return None;
        }
        match &*self.decode()? {
            b":path" => Some(Pseudo::Path),
            b":authority" => Some(Pseudo::Authority),
            _ => None,
        }
    }
}

/// RFC 7541, 5.1. What does not fit the prefix follows as a varint, like a length in protobuf.
fn take_integer(rest: &mut &[u8], prefix_bits: u32) -> Option<usize> {
    let full = (1 << prefix_bits) - 1;
    let first = usize::from(rest.try_get_u8().ok()?) & full;
    if first < full {
        return Some(first);
    }
    full.checked_add(prost::decode_length_delimiter(rest).ok()?)
}

fn take_string<'a>(rest: &mut &'a [u8]) -> Option<EncodedString<'a>> {
    let is_huffman = *rest.first()? >= 0x80;
    let length = take_integer(rest, 7)?;
    Some(EncodedString { bytes: rest.split_off(..length)?, is_huffman })
}

fn put_string(output: &mut Vec<u8>, text: &[u8]) {
    const FULL: usize = 0x7f;
    output.put_u8(text.len().min(FULL) as u8);
    if let Some(more) = text.len().checked_sub(FULL) {
        prost::encode_length_delimiter(more, output).expect("a vector grows as needed");
    }
    output.put_slice(text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn literal(first: &[u8], value: &[u8]) -> Vec<u8> {
        let mut field = first.to_vec();
        put_string(&mut field, value);
        field
    }

    fn rewrite(rewriter: &mut Rewriter, block: &[u8]) -> Rewritten {
        rewriter.rewrite(block, |_, value| value.contains(&b'<').then(|| b"/".to_vec()))
    }

    #[test]
    fn a_replaced_value_is_known_again_by_its_index_as_the_table_moves_on() {
        let mut rewriter = Rewriter::default();
        let other = literal(b"\x40\x01x", b"<");
        let first = rewrite(&mut rewriter, &[literal(b"\x44", &[b'<'; 200]), other.clone()].concat());
        assert_eq!(first.block.unwrap(), [literal(b"\x44", b"/"), other].concat());
        let again = rewrite(&mut rewriter, b"\xbf");
        assert_eq!((again.block, again.path), (None, first.path));
        assert_eq!(rewrite(&mut rewriter, b"\xbe").path, None);
        // This one takes only its name from the table.
        assert_eq!(rewrite(&mut rewriter, &literal(b"\x0f\x30", b"/b<")).path.unwrap(), "/b<");
    }

    #[test]
    fn names_and_values_in_huffmans_code_are_found() {
        let mut block = vec![0];
        for text in [":authority", "a<"] {
            let mut code = Vec::new();
            httlib_huffman::encode(text.as_bytes(), &mut code).unwrap();
            block.push(0x80 | code.len() as u8);
            block.extend(code);
        }
        assert_eq!(rewrite(&mut Rewriter::default(), &block).authority.unwrap(), "a<");
    }
}
