//! The few parts of an OpenAPI document that say where its operations are. Its schemas are never kept.

use std::fmt;

use anyhow::{Result, anyhow};
use http::Method;
use indexmap::IndexMap;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    pub openapi: Option<Value>,
    pub swagger: Option<Value>,
    pub base_path: Option<String>,
    pub servers: Option<Vec<Server>>,
    pub paths: Option<PathItems>,
    pub components: Option<Components>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Components {
    pub path_items: Option<PathItems>,
}

#[derive(Deserialize)]
pub struct Server {
    pub url: Option<String>,
    pub variables: Option<IndexMap<String, Variable>>,
}

/// Its values should be strings, and are often numbers.
#[derive(Deserialize)]
pub struct Variable {
    pub default: Option<Value>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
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

impl<'de> Deserialize<'de> for PathItems {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PathItems::default())
    }
}

impl<'de> Visitor<'de> for PathItems {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of paths")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key.starts_with("x-") {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            // Some generators write a path once for each of its methods.
            let item = map.next_value::<Option<PathItem>>()?.unwrap_or_default();
            match self.0.get_mut(&key) {
                Some(earlier) => earlier.operations.extend(item.operations),
                None => drop(self.0.insert(key, item)),
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for PathItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PathItem::default())
    }
}

impl<'de> Visitor<'de> for PathItem {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of methods")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        const METHODS: [&str; 9] =
            ["GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE", "QUERY"];
        while let Some(key) = map.next_key::<String>()? {
            let name = key.to_ascii_uppercase();
            match name.parse::<Method>() {
                Ok(method) if METHODS.contains(&name.as_str()) => {
                    self.operations
                        .push((method, map.next_value::<Option<OperationObject>>()?.unwrap_or_default()));
                }
                _ if key == "$ref" => self.reference = map.next_value()?,
                _ if key == "servers" => self.servers = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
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
            with_snippet: false,
        };
        serde_saphyr::from_str_with_options(text, options).map_err(|error| anyhow!("{error}"))
    }
}
