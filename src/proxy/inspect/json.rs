//! Walks JSON that may end anywhere.
//!
//! serde_json does not serve here: it gives nothing of a string that is cut off, as a long GraphQL document is, and
//! checks all that it skips. This takes time in proportion to the bytes, whatever their nesting, and allocates nothing.

use memchr::memchr;

/// After a key or `has_element`, the caller must read or skip one value. Once the text has run out or has proved not
/// to be JSON, nothing more is found in it.
pub struct Json<'a> {
    rest: &'a [u8],
    is_cut: bool,
}

impl<'a> Json<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Json { rest: text, is_cut: false }
    }

    /// Whether the text ran out before what was asked of it.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// The first byte of what comes next.
    pub fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.is_cut |= self.rest.is_empty();
        self.rest.first().copied()
    }

    /// Steps over this byte, if it comes next.
    pub fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    /// Steps into an object. Any other value is skipped.
    pub fn enter_object(&mut self) -> bool {
        self.enter(b'{')
    }

    /// Steps into an array. Any other value is skipped.
    pub fn enter_array(&mut self) -> bool {
        self.enter(b'[')
    }

    fn enter(&mut self, bracket: u8) -> bool {
        let has_entered = self.take(bracket);
        if !has_entered {
            self.skip();
        }
        has_entered
    }

    /// The next key of the object that has been entered. Without one, the object has been left.
    pub fn key(&mut self) -> Option<&'a [u8]> {
        self.take(b',');
        if self.take(b'}') {
            return None;
        }
        let key = self.take(b'"').then(|| self.rest_of_string()).filter(|_| self.take(b':'));
        if key.is_none() {
            self.rest = &[];
        }
        key
    }

    /// Whether the array that has been entered has another element. Without one, the array has been left.
    pub fn has_element(&mut self) -> bool {
        self.take(b',');
        !self.take(b']') && self.peek().is_some()
    }

    /// A string with its escapes as they are, or as much of it as there is. Any other value is skipped.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        self.enter(b'"').then(|| self.rest_of_string())
    }

    /// A string that is not cut off. Any other value is skipped.
    pub fn whole_string(&mut self) -> Option<&'a [u8]> {
        self.string().filter(|_| !self.is_cut)
    }

    /// A whole number. Any other value is skipped.
    pub fn integer(&mut self) -> Option<i64> {
        self.peek();
        let before = self.rest;
        self.skip();
        let text = before.get(..before.len() - self.rest.len()).filter(|_| !self.is_cut)?;
        str::from_utf8(text).ok()?.parse().ok()
    }

    /// Skips a value, and gives its first byte. That tells `null`, `true` and `false` apart.
    pub fn skip(&mut self) -> Option<u8> {
        let first = self.peek()?;
        self.rest = &self.rest[1..];
        match first {
            b'"' => _ = self.rest_of_string(),
            b'{' | b'[' => self.leave_brackets(),
            _ => {
                let end = self.rest.iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' '));
                self.advance_to(end);
            }
        }
        Some(first)
    }

    fn leave_brackets(&mut self) {
        let mut depth: usize = 1;
        while depth > 0 {
            let Some((byte, rest)) = self.rest.split_first() else { return self.advance_to(None) };
            self.rest = rest;
            match byte {
                b'"' => _ = self.rest_of_string(),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }

    fn rest_of_string(&mut self) -> &'a [u8] {
        let text = self.rest;
        let mut from = 0;
        while let Some(quote) = memchr(b'"', &text[from..]).map(|offset| from + offset) {
            let backslashes = text[from..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
            from = quote + 1;
            if backslashes % 2 == 0 {
                self.advance_to(Some(from));
                return &text[..quote];
            }
        }
        self.advance_to(None);
        text
    }

    fn advance_to(&mut self, end: Option<usize>) {
        self.is_cut |= end.is_none();
        self.rest = end.map_or(&[], |end| &self.rest[end..]);
    }
}
