//! Reads the TOML file into tables.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{self, DEPENDENCY_KEYS, POOL_KEYS, ROUTE_KEYS};
use super::table::{Origin, Result, Setting, SettingsError, Table, excerpt};
use crate::base::{files, text};
use crate::measure::MAX_ROUTES;
use crate::measure::dependencies::MAX_NAMES;

const VERSION: &str = "1";
const MAX_FILE_SIZE: u64 = 4 << 20;

const MAX_POOLS: usize = 1000;

#[derive(Default)]
pub struct File {
    pub top: Table,
    pub pools: Vec<Table>,
    pub routes: Vec<Table>,
    pub dependencies: Vec<Table>,
}

pub fn read(path: &Path) -> Result<File> {
    let text = files::read_file(path, MAX_FILE_SIZE).map_err(|error| SettingsError(format!("{error:#}")))?;
    parse(path, &text)
}

pub fn parse(path: &Path, text: &str) -> Result<File> {
    let reader = Reader {
        path: Arc::new(path.to_owned()),
        line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
    };
    let document = DeTable::parse(text).map_err(|error| reader.syntax_error(text, &error))?;
    let top_keys: Vec<&'static str> =
        keys::all().map(|key| key.name).chain(["version", "route", "pool", "dependency"]).collect();
    let mut file = File::default();
    for (key, value) in document.get_ref() {
        match reader.known(key, &top_keys, "")? {
            "route" => file.routes = reader.sections("route", value, &ROUTE_KEYS, MAX_ROUTES)?,
            "pool" => file.pools = reader.sections("pool", value, &POOL_KEYS, MAX_POOLS)?,
            "dependency" => {
                file.dependencies = reader.sections("dependency", value, &DEPENDENCY_KEYS, MAX_NAMES)?
            }
            "dependencies" if value.get_ref().is_array() => {
                return Err(
                    reader.error(&key.span(), "begin each dependency with a line [[dependency]]".to_owned())
                );
            }
            name => file.top.insert(reader.entry(name, key.span(), value)?),
        }
    }
    match file.top.get("version") {
        Some(version) if version.values != [VERSION] => {
            Err(version.error(format!("this truetail reads settings of version {VERSION}; upgrade it")))
        }
        _ => Ok(file),
    }
}

struct Reader {
    path: Arc<PathBuf>,
    line_ends: Vec<usize>,
}

impl Reader {
    fn line(&self, span: &Range<usize>) -> usize {
        self.line_ends.partition_point(|end| *end < span.start) + 1
    }

    fn error(&self, span: &Range<usize>, problem: String) -> SettingsError {
        SettingsError(format!("{}:{}: {problem}", self.path.display(), self.line(span)))
    }

    fn syntax_error(&self, text: &str, error: &toml::de::Error) -> SettingsError {
        let span = error.span().unwrap_or_default();
        let line = text.lines().nth(self.line(&span) - 1).unwrap_or_default().trim();
        let hint = match line.split_once('=') {
            _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
            _ if error.message().contains("duplicate") => "; remove one of the two",
            Some((_, value)) if value.contains('\\') => "; put a path with backslashes in 'single quotes'",
            Some((_, value)) if !value.contains(['"', '\'']) => {
                "; text and times need quotes, as in timeout = \"60s\""
            }
            None if !line.starts_with('[') => "; the file is TOML, with lines such as timeout = \"60s\"",
            _ => "",
        };
        // The key of a secret may be misspelt too.
        let key = line.split(['=', ':', ' ']).next().unwrap_or_default();
        let secret =
            text::nearest(key, keys::SECRETS).or(keys::SECRETS.into_iter().find(|each| line.contains(each)));
        let shown = secret.map_or_else(|| excerpt(line), |key| format!("the line of `{key}`"));
        self.error(&span, format!("{shown}: {}{hint}", error.message()))
    }

    fn known(
        &self,
        key: &Spanned<impl AsRef<str>>,
        known: &[&'static str],
        section: &str,
    ) -> Result<&'static str> {
        let name: &str = key.get_ref().as_ref();
        known.iter().copied().find(|each| *each == name).ok_or_else(|| {
            let fix = match text::nearest(name, known.iter().copied()) {
                _ if known.contains(&"pool") && !section.is_empty() && POOL_KEYS.contains(&name) => {
                    "put it into a [[pool]], and name that in the route's `pool`".to_owned()
                }
                _ if keys::all().any(|key| key.name == name) => {
                    "move it above the first [[pool]], [[route]] or [[dependency]]".to_owned()
                }
                Some(near) => format!("did you mean `{near}`?"),
                None if section.is_empty() => "remove it; `truetail --help` lists the keys".to_owned(),
                None => format!("the keys here are {}", known.join(", ")),
            };
            self.error(&key.span(), format!("unknown key {}{section}; {fix}", excerpt(name)))
        })
    }

    fn sections(
        &self,
        name: &str,
        value: &Spanned<DeValue<'_>>,
        known: &[&'static str],
        limit: usize,
    ) -> Result<Vec<Table>> {
        let wrong_shape = || {
            self.error(&value.span(), format!("begin each {name} with a line [[{name}]], in double brackets"))
        };
        let sections = value.get_ref().as_array().ok_or_else(wrong_shape)?;
        if let Some(extra) = sections.get(limit) {
            return Err(self.error(
                &extra.span(),
                format!("there are {} [[{name}]] tables, and the limit is {limit}", sections.len()),
            ));
        }
        let read = |section: &Spanned<DeValue<'_>>| {
            let place = self.error(&section.span(), format!("this [[{name}]]")).0;
            let mut table = Table { place, ..Table::default() };
            for (key, value) in section.get_ref().as_table().ok_or_else(wrong_shape)? {
                let known_key = self.known(key, known, &format!(" in a [[{name}]]"))?;
                table.insert(self.entry(known_key, key.span(), value)?);
            }
            Ok(table)
        };
        sections.iter().map(read).collect()
    }

    fn entry(&self, key: &'static str, span: Range<usize>, value: &Spanned<DeValue<'_>>) -> Result<Setting> {
        let as_text = |value: &Spanned<DeValue<'_>>| match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            other => Err(self.error(
                &span,
                format!("`{key}` cannot be a TOML {}; write {key} = \"...\"", other.type_str()),
            )),
        };
        let list = value.get_ref().as_array();
        let values = list.map_or_else(
            || as_text(value).map(|text| vec![text]),
            |items| items.iter().map(as_text).collect(),
        )?;
        let origin = Origin::File { path: self.path.clone(), line: self.line(&span) };
        Ok(Setting { key, values, is_list: list.is_some(), origin })
    }
}
