//! Cuts a path into pieces, and tells a parameter by its look. All instances of a fleet agree on this much.

use super::randomness::{SHORTEST_JUDGED, Spelling};
use super::vocabulary;

/// Most parameters share one name, so that an id which happens to be all digits does not make a second template.
pub const ID: &str = "/{id}";
/// This stands for a segment that has been seen too seldom to be shown.
pub const RARE: &str = "/{rare}";
pub const LOCALE: &str = "/{locale}";
const DATE: &str = "/{date}";
const FILE: &str = "/{file}";
const REST: &str = "/{*rest}";

const MAX_DEPTH: usize = 12;
const MAX_WORD_LENGTH: usize = 64;
const MAX_GRPC_NAME_LENGTH: usize = 160;
const ASSET_EXTENSIONS: [&str; 16] = [
    "avif", "css", "gif", "ico", "jpeg", "jpg", "js", "map", "mjs", "mp4", "png", "svg", "ttf", "webp",
    "woff", "woff2",
];

pub fn is_parameter(piece: &str) -> bool {
    piece.starts_with("/{")
}

/// Whether this word stands beside ids in many APIs, and so is never taken for one.
pub fn is_keyword(word: &str) -> bool {
    matches!(
        word,
        "" | "all"
            | "batch"
            | "bulk"
            | "count"
            | "create"
            | "current"
            | "export"
            | "import"
            | "list"
            | "login"
            | "logout"
            | "me"
            | "@me"
            | "new"
            | "register"
            | "search"
            | "self"
    )
}

/// A suffix follows a parameter within its segment, as `.json` and `:cancel` do.
pub fn is_suffix(piece: &str) -> bool {
    !piece.starts_with('/')
}

/// Each piece is a parameter's name, a suffix, or a segment with its slash. Joined, they are the template.
pub struct Pieces<'a> {
    rest: &'a str,
    suffix: Option<&'a str>,
    depth: usize,
    is_grpc: bool,
}

impl<'a> Pieces<'a> {
    pub fn of(path: &'a str, is_grpc: bool) -> Self {
        Pieces { rest: if path.starts_with('/') { path } else { "" }, suffix: None, depth: 0, is_grpc }
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        if self.suffix.is_some() || self.rest.is_empty() {
            return self.suffix.take();
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            self.rest = "";
            return Some(REST);
        }
        let end =
            self.rest.bytes().skip(1).position(|byte| byte == b'/').map_or(self.rest.len(), |at| at + 1);
        let (segment, rest) = self.rest.split_at(end);
        self.rest = rest;
        // Nearly all segments are a plain word, a version, a number or a UUID.
        let text = &segment.as_bytes()[1..];
        let is_short_word = text.len() < SHORTEST_JUDGED && text.iter().all(u8::is_ascii_lowercase);
        if is_short_word || matches!(text, [b'v', b'0'..=b'9']) {
            return Some(segment);
        }
        if text.iter().all(u8::is_ascii_digit) || is_uuid(text) {
            return Some(ID);
        }
        if self.is_grpc && text.len() <= MAX_GRPC_NAME_LENGTH && text.iter().all(is_in_grpc_name) {
            return Some(segment);
        }
        let (piece, suffix) = classify(segment, self.depth);
        self.suffix = suffix;
        Some(piece)
    }
}

fn is_uuid(text: &[u8]) -> bool {
    text.len() == 36 && [8, 13, 18, 23].iter().all(|at| text[*at] == b'-')
}

fn is_in_grpc_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_')
}

fn classify(segment: &str, depth: usize) -> (&str, Option<&str>) {
    // Java's servers put the session's id behind a semicolon.
    let segment = &segment[..segment.bytes().position(|byte| byte == b';').unwrap_or(segment.len())];
    let text = &segment[1..];
    let stem_length = text.bytes().rposition(|byte| !byte.is_ascii_alphanumeric()).filter(|at| {
        let suffix = &text.as_bytes()[*at..];
        matches!(suffix, [b'.' | b':', b'a'..=b'z', ..]) && suffix.len() <= 24
    });
    let (stem, suffix) = text.split_at(stem_length.unwrap_or(text.len()));
    if depth > 1 && suffix.strip_prefix('.').is_some_and(|extension| ASSET_EXTENSIONS.contains(&extension)) {
        return (FILE, None);
    }
    let look = Look::of(stem);
    if look.is_personal || is_handle(text) {
        return (ID, None);
    }
    let name = if is_date(stem) {
        DATE
    } else if look.is_value(stem.len()) || is_random(stem) {
        ID
    } else {
        return (segment, None);
    };
    let is_word = |suffix: &&str| !Look::of(suffix).is_value(suffix.len()) && !is_random(suffix);
    (name, Some(suffix).filter(|suffix| suffix.len() > 1).filter(is_word))
}

/// Such as `@ann` or `~ann`.
fn is_handle(text: &str) -> bool {
    text.len() > 1 && text.starts_with(['@', '~']) && !is_keyword(text)
}

fn is_random(text: &str) -> bool {
    Spelling::of(text) == Spelling::Random && !vocabulary::has_only_known_words(text)
}

fn is_date(text: &str) -> bool {
    let starts_so = matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-', b'0' | b'1', b'0'..=b'9', ..]);
    starts_so && text.bytes().all(|byte| byte.is_ascii_digit() || b"-:.+TZ%AB".contains(&byte))
}

/// What kinds of bytes a segment has.
#[derive(Default)]
struct Look {
    digits: usize,
    digit_runs: usize,
    /// The runs of digits that a letter follows.
    inner_digit_runs: usize,
    letters: usize,
    capitals: usize,
    hex_letters: usize,
    hyphens: usize,
    colons: usize,
    escapes: usize,
    /// It is an address, or free text.
    is_personal: bool,
}

impl Look {
    fn of(text: &str) -> Self {
        let mut look = Look::default();
        // An `@` at the start makes a handle, such as `@me`, and no address.
        let mut bytes = text.strip_prefix('@').unwrap_or(text).as_bytes();
        let mut follows_digit = false;
        while let [byte, rest @ ..] = bytes {
            bytes = rest;
            match byte {
                b'0'..=b'9' => {
                    look.digits += 1;
                    look.digit_runs += usize::from(!follows_digit);
                }
                b'a'..=b'z' | b'A'..=b'Z' => look.letters += 1,
                b'-' => look.hyphens += 1,
                b':' => look.colons += 1,
                // Escapes beyond ASCII are a word in another script.
                b'%' if matches!(rest, [b'8'..=b'9' | b'A'..=b'F' | b'a'..=b'f', _, ..]) => {
                    look.escapes += 1;
                    bytes = &rest[2..];
                }
                b'.' | b'_' | b'~' | b'$' | 0x80.. => {}
                _ => look.is_personal = true,
            }
            look.hex_letters += usize::from(matches!(byte, b'a'..=b'f' | b'A'..=b'F'));
            look.capitals += usize::from(byte.is_ascii_uppercase());
            look.inner_digit_runs += usize::from(follows_digit && byte.is_ascii_alphabetic());
            follows_digit = byte.is_ascii_digit();
        }
        look
    }

    /// Names have a few digits at most, as `oauth2`, `sha256` and `v1beta1` do.
    fn is_value(&self, length: usize) -> bool {
        let is_number = self.digits > 0 && self.letters + self.escapes == 0;
        let is_long_hex = self.digits >= 2 && length >= 6 || length >= 12;
        let is_hex = self.letters == self.hex_letters && self.escapes == 0 && is_long_hex;
        // A name in camel case may have as many capitals as a token, or a digit inside, but not both.
        let has_many_capitals = self.capitals < self.letters && 4 * self.capitals >= length;
        let is_long_mixture = length >= 16 && self.inner_digit_runs > 0 && has_many_capitals;
        let is_mixture = is_long_mixture || (self.inner_digit_runs >= 2 && length >= 7);
        let is_title = self.hyphens >= 5;
        is_number
            || is_hex
            || is_mixture
            || is_title
            || self.digits >= 4
            || self.digit_runs >= 3
            || self.colons >= 2
            || length > MAX_WORD_LENGTH
    }
}
