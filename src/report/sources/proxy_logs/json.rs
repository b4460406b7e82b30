//! Splits a line of JSON into fields, by their keys.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::line::{Entry, Field};
use super::moments::Moments;

/// What a key holds.
#[derive(Clone, Copy)]
pub enum Content {
    Field(Field),
    /// An object with these keys.
    Nested(Keys),
    /// The line is a request's only if this begins so.
    Sign(&'static str),
}

pub type Keys = fn(&str) -> Content;

/// Gives `None` for a line that is no such object.
pub fn read<'a>(line: &'a str, keys: Keys, moments: &mut Moments) -> Option<Entry<'a>> {
    let mut entry = Entry::default();
    Object { keys, entry: &mut entry, moments }
        .deserialize(&mut serde_json::Deserializer::from_str(line))
        .ok()?;
    Some(entry)
}

struct Object<'a, 'b> {
    keys: Keys,
    entry: &'b mut Entry<'a>,
    moments: &'b mut Moments,
}

impl<'a> DeserializeSeed<'a> for Object<'a, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Object<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let Object { keys, entry, moments } = self;
        // Escapes are left as they are, so that nothing is copied. Only a target is likely to have any.
        let text = |value: &'a RawValue| value.get().trim_matches('"');
        while let Some(key) = map.next_key::<&str>()? {
            let fits = match keys(key) {
                Content::Field(Field::Ignored | Field::UpstreamList) => {
                    map.next_value().map(|IgnoredAny| true)?
                }
                Content::Field(field) => entry.set(field, text(map.next_value()?), moments).is_some(),
                Content::Nested(keys) => {
                    map.next_value_seed(Object { keys, entry, moments }).map(|()| true)?
                }
                Content::Sign(sign) => text(map.next_value()?).starts_with(sign),
            };
            if !fits {
                return Err(M::Error::custom("another format"));
            }
        }
        Ok(())
    }
}
