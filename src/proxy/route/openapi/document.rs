//! The few parts of an OpenAPI document that say where its operations are. Its schemas are never kept.

use std::fmt;

use anyhow::{Result, anyhow};
use http::Method;
use indexmap::IndexMap;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    pub openapi: Option<Value>,
    pub swagger: Option<Value>,
    pub base_path: Option<String>,
    pub servers: Option<Vec<Server>>,
    #[serde(default)]
    pub paths: Map<PathItems>,
    #[serde(default)]
    pub components: Map<Components>,
}

#[derive(Default)]
pub struct Components {
    pub path_items: PathItems,
}

#[derive(Deserialize)]
pub struct Server {
    pub url: Option<String>,
    #[serde(default)]
    pub variables: Map<Variables>,
}

/// Its values should be strings, and are often numbers.
#[derive(Deserialize)]
pub struct Variable {
    pub default: Option<Value>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
}

#[derive(Default)]
pub struct OperationObject {
    pub servers: Option<Vec<Server>>,
}

#[derive(Default)]
pub struct PathItem {
    pub reference: Option<String>,
    pub servers: Option<Vec<Server>>,
    pub operations: Vec<(Method, OperationObject)>,
}

/// They are in the document's order, without its extensions.
#[derive(Default)]
pub struct PathItems(pub IndexMap<String, PathItem>);

#[derive(Default)]
pub struct Variables(pub IndexMap<String, Variable>);

/// A part of the document that takes what it needs from a map, key by key.
trait Fields: Default {
    /// Gives false if it has not read the key's value.
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error>;
}

impl Fields for PathItems {
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error> {
        if key.starts_with("x-") {
            return Ok(false);
        }
        if key == "$ref" {
            return Err(de::Error::custom("its paths are in another file; bundle the document first"));
        }
        // Some generators write a path once for each of its methods.
        let item = map.next_value::<Map<PathItem>>()?.0;
        match self.0.get_mut(&key) {
            Some(earlier) => earlier.operations.extend(item.operations),
            None => drop(self.0.insert(key, item)),
        }
        Ok(true)
    }
}

impl Fields for PathItem {
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error> {
        const METHODS: [&str; 9] =
            ["GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE", "QUERY"];
        match key.to_ascii_uppercase().parse::<Method>() {
            Ok(method) if METHODS.contains(&method.as_str()) => {
                self.operations.push((method, map.next_value::<Map<OperationObject>>()?.0));
            }
            _ if key == "additionalOperations" => {
                self.operations.extend(map.next_value::<Map<AdditionalOperations>>()?.0.0);
            }
            _ if key == "$ref" => self.reference = map.next_value()?,
            _ if key == "servers" => self.servers = map.next_value()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// OpenAPI 3.2 names any other method here, exactly as it is sent.
#[derive(Default)]
struct AdditionalOperations(Vec<(Method, OperationObject)>);

impl Fields for AdditionalOperations {
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error> {
        let method = key.parse().map_err(|_| de::Error::custom(format!("{key:?} is no HTTP method")))?;
        self.0.push((method, map.next_value::<Map<OperationObject>>()?.0));
        Ok(true)
    }
}

impl Fields for OperationObject {
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error> {
        if key == "servers" {
            self.servers = map.next_value()?;
        }
        Ok(key == "servers")
    }
}

impl Fields for Components {
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error> {
        if key == "pathItems" {
            self.path_items = map.next_value::<Map<PathItems>>()?.0;
        }
        Ok(key == "pathItems")
    }
}

impl Fields for Variables {
    fn take<'de, A: MapAccess<'de>>(&mut self, key: String, map: &mut A) -> Result<bool, A::Error> {
        self.0.insert(key, map.next_value()?);
        Ok(true)
    }
}

/// A map, or an empty one as PHP writes it, `[]`, or as YAML may, with nothing at all.
#[derive(Default)]
pub struct Map<T>(pub T);

impl<'de, T: Fields> Deserialize<'de> for Map<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Map::default())
    }
}

impl<'de, T: Fields> Visitor<'de> for Map<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key()? {
            if !self.0.take(key, &mut map)? {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        match list.next_element::<IgnoredAny>()? {
            Some(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
            None => Ok(self),
        }
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim_start().starts_with('{') {
            return Ok(serde_json::from_str(text)?);
        }
        let options = serde_saphyr::options! {
            // The defaults suit a settings file. These still stop aliases that multiply without end.
            budget: serde_saphyr::budget! {
                max_events: 20_000_000,
                max_nodes: 10_000_000,
                max_depth: 200,
                enforce_alias_anchor_ratio: false,
            },
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
            with_snippet: false,
        };
        serde_saphyr::from_str_with_options(text, options).map_err(|error| anyhow!("{error}"))
    }
}
