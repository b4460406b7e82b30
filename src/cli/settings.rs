//! The flags and variables of the settings, made from their table.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, value_parser};

use crate::base::text;
use crate::config::keys::{self, Arity, Key};
use crate::config::{SettingsError, Sources};

const CONFIG_VARIABLE: &str = "TRUETAIL_CONFIG";

pub struct SettingsArgs {
    pub file: Option<PathBuf>,
    flags: Vec<(&'static str, String)>,
}

impl SettingsArgs {
    pub fn sources(&self) -> Result<Sources, SettingsError> {
        let mut variables = Vec::new();
        for key in keys::all() {
            let name = keys::variable(key.name);
            if let Some(value) = read_variable(&name) {
                let value = value.into_string().map_err(|_| SettingsError(format!("{name} is not UTF-8")))?;
                variables.push((key.name, value));
            }
        }
        let file = self.file.clone().or_else(|| read_variable(CONFIG_VARIABLE).map(PathBuf::from));
        Ok(Sources { file, flags: self.flags.clone(), variables, ..Sources::default() })
    }
}

/// An empty variable counts as unset, because templates leave unset variables empty.
pub fn read_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Only near misses are named, because Kubernetes sets variables such as TRUETAIL_PORT for a Service of that name.
pub fn misspelt_variables() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, _)| {
        let name = name.into_string().ok().filter(|name| !name.starts_with("TRUETAIL_SERVICE_PORT"))?;
        let near = text::nearest(name.strip_prefix("TRUETAIL_")?, keys::all().map(|key| key.name))?;
        let meant = keys::variable(near);
        (meant != name && name != "TRUETAIL_SERVICE_HOST")
            .then(|| format!("{name} is ignored; did you mean {meant}?"))
    })
}

fn flag(key: &Key, heading: &'static str) -> Arg {
    let help = key
        .default
        .map_or_else(|| key.help.to_owned(), |default| format!("{} [default: {default}]", key.help));
    let arg = Arg::new(key.name)
        .long(keys::flag(key.name))
        .help(help)
        .help_heading(heading)
        .allow_negative_numbers(true)
        .allow_hyphen_values(keys::SECRETS.contains(&key.name));
    match key.arity {
        Arity::One(placeholder) => arg.value_name(placeholder).overrides_with(key.name),
        Arity::List(placeholder) => arg.value_name(placeholder).action(ArgAction::Append),
        Arity::Switch(placeholder) => {
            arg.value_name(placeholder).overrides_with(key.name).num_args(0..=1).default_missing_value("true")
        }
    }
}

impl clap::Args for SettingsArgs {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config")
            .long("config")
            .short('c')
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf));
        let flags = keys::GROUPS.iter().flat_map(|(heading, keys)| keys.iter().map(|key| flag(key, heading)));
        command.arg(config.help("Settings in TOML, with routes and pools")).args(flags)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingsArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: &Key| {
            let values: Vec<String> = matches.get_many(key.name)?.cloned().collect();
            Some((key.name, values.join(",")))
        };
        Ok(SettingsArgs {
            file: matches.get_one("config").cloned(),
            flags: keys::all().filter_map(given).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
