//! Settings as text, each with where it came from, so that any complaint can point there.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::keys;

/// A setting that cannot be used. It says where, what, and how to mend it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);

pub type Result<T, E = SettingsError> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub enum Origin {
    Default,
    Flag,
    Variable,
    File { path: Arc<PathBuf>, line: usize },
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub key: &'static str,
    /// There is one value, unless a file gives a list.
    pub values: Vec<String>,
    pub is_list: bool,
    pub origin: Origin,
}

impl Setting {
    pub fn new(key: &'static str, value: String, origin: Origin) -> Self {
        Setting { key, values: vec![value], is_list: false, origin }
    }

    pub fn error(&self, problem: impl fmt::Display) -> SettingsError {
        let key = self.key;
        let value = if keys::SECRETS.contains(&key) {
            "(hidden)".to_owned()
        } else {
            excerpt(&self.values.join(","))
        };
        SettingsError(match &self.origin {
            Origin::Default => format!("{key} = {value} (the default): {problem}"),
            Origin::Flag => format!("--{} {value}: {problem}", keys::flag(key)),
            Origin::Variable => format!("{}={value}: {problem}", keys::variable(key)),
            Origin::File { path, line } => format!("{}:{line}: {key} = {value}: {problem}", path.display()),
        })
    }

    pub fn one<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<T> {
        match &self.values[..] {
            [value] if !self.is_list => parse(value.trim()).map_err(|problem| self.error(problem)),
            _ => Err(self.error("this takes one value, not a list")),
        }
    }

    pub fn list<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
        let items = self
            .values
            .iter()
            .flat_map(|value| value.split(','))
            .map(str::trim)
            .filter(|item| !item.is_empty());
        items.map(|item| parse(item).map_err(|problem| self.error(problem))).collect()
    }

    /// A relative path in a settings file is relative to that file.
    pub fn path(&self) -> Result<PathBuf> {
        let path = self.one(|text| Ok(PathBuf::from(text)))?;
        Ok(match &self.origin {
            Origin::File { path: file, .. } => file.with_file_name("").join(path),
            _ => path,
        })
    }
}

/// Users' text for a message: quoted, escaped and short.
pub fn excerpt(text: &str) -> String {
    let short = &text[..text.floor_char_boundary(120)];
    format!("{short:?}{}", if short.len() < text.len() { "..." } else { "" })
}

/// The top level, or one `[[route]]` or `[[pool]]`.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub entries: BTreeMap<&'static str, Setting>,
    /// Where the table stands, such as `truetail.toml:12: [[route]]`.
    pub place: String,
}

impl Table {
    pub fn insert(&mut self, entry: Setting) {
        self.entries.insert(entry.key, entry);
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.entries.get(key)
    }

    pub fn require(&self, key: &str) -> Result<&Setting> {
        self.get(key).ok_or_else(|| {
            SettingsError(format!("{} has no `{key}`; add a line {key} = \"...\"", self.place))
        })
    }

    pub fn one<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T> {
        self.require(key)?.one(parse)
    }

    pub fn optional<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.get(key).map(|entry| entry.one(parse)).transpose()
    }

    pub fn list<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
        self.get(key).map_or(Ok(Vec::new()), |entry| entry.list(parse))
    }

    /// Fills the gaps among `keys` from `parent`.
    pub fn inherit(&mut self, parent: &Table, keys: &[&str]) {
        for entry in keys.iter().filter_map(|key| parent.get(key)) {
            self.entries.entry(entry.key).or_insert_with(|| entry.clone());
        }
    }
}
