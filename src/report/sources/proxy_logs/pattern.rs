//! Splits a line of text into fields, by what stands between them.

use super::line::{Entry, Field};
use super::moments::Moments;

#[derive(Clone, Debug, Default)]
pub struct Pattern {
    pub first: String,
    /// Each field with the text that follows it. Only the last may have none.
    pub fields: Vec<(Field, String)>,
}

impl Pattern {
    pub fn has(&self, is_meant: impl Fn(Field) -> bool) -> bool {
        self.fields.iter().any(|(field, _)| is_meant(*field))
    }

    /// Whatever follows the pattern is passed over, since formats grow at their end.
    pub fn read<'a>(&self, line: &'a str, moments: &mut Moments) -> Option<Entry<'a>> {
        let mut entry = Entry::default();
        let mut rest = line.strip_prefix(&self.first)?;
        for (index, (field, after)) in self.fields.iter().enumerate() {
            let end = match after.as_bytes() {
                [] | [b' ', ..] => end_before_space(*field, rest, after),
                _ => find(rest, after),
            };
            // syslog cuts long lines, and HAProxy's end with the request.
            let is_cut = end.is_none() && *field == Field::Request && index + 1 == self.fields.len();
            let (text, later) = rest.split_at(if is_cut { rest.len() } else { end? });
            entry.set(*field, text, moments)?;
            rest = if is_cut { later } else { later.strip_prefix(after.as_str())? };
        }
        Some(entry)
    }
}

/// Apache and JSON put a backslash before a quote that is part of a field.
fn find(text: &str, after: &str) -> Option<usize> {
    let (text, after) = (text.as_bytes(), after.as_bytes());
    let is_escaped = |at: usize| {
        after[0] == b'"' && text[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
    };
    memchr::memchr_iter(after[0], text).find(|at| text[*at..].starts_with(after) && !is_escaped(*at))
}

/// Some fields have spaces of their own, and no quotes around them.
fn end_before_space(field: Field, text: &str, after: &str) -> Option<usize> {
    let first_space = || text.find(' ').unwrap_or(text.len());
    let own = match field {
        Field::UpstreamTimes | Field::UpstreamList | Field::ForwardedFor => end_of_list(text),
        Field::Request => text.find(" HTTP/").map_or(0, |at| at + 1),
        Field::Start | Field::End => {
            let has_zone =
                matches!(text.as_bytes()[first_space()..], [b' ', b'+' | b'-', b'0'..=b'9', _, _, _, ..]);
            if has_zone && text.as_bytes().get(2) == Some(&b'/') { first_space() + 1 } else { 0 }
        }
        _ => 0,
    };
    let rest = &text[own..];
    // Without a clear mark behind it, a field would swallow the prefix of a line.
    let has_mark = after.contains(|each: char| each.is_alphanumeric() || each == '|');
    Some(own + if has_mark { find(rest, after)? } else { rest.find(' ').unwrap_or(rest.len()) })
}

/// nginx parts the attempts by `, `, and the services of an internal redirect by ` : `.
fn end_of_list(text: &str) -> usize {
    let goes_on = |at: usize| text[..at].ends_with([',', ':']) || text[at..].starts_with(" : ");
    text.match_indices(' ').map(|(at, _)| at).find(|at| !goes_on(*at)).unwrap_or(text.len())
}
