//! The flags and variables of the settings, made from their table.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, value_parser};

use crate::base::text;
use crate::config::keys::{self, Key, Shape};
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
            // Templates leave unset variables empty.
            if let Some(value) = std::env::var_os(key.variable()).filter(|value| !value.is_empty()) {
                let value = value
                    .into_string()
                    .map_err(|_| SettingsError(format!("{} is not UTF-8", key.variable())))?;
                variables.push((key.name, value));
            }
        }
        let from_variable =
            || std::env::var_os(CONFIG_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let file = self.file.clone().or_else(from_variable);
        Ok(Sources { file, flags: self.flags.clone(), variables, defaults: Vec::new() })
    }
}

/// Only near misses are named, because Kubernetes sets variables such as TRUETAIL_PORT for a Service of that name.
pub fn misspelt_variables() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, _)| {
        let name = name.into_string().ok().filter(|name| !name.starts_with("TRUETAIL_SERVICE_PORT"))?;
        let near = text::nearest(name.strip_prefix("TRUETAIL_")?, keys::all().map(|key| key.name))?;
        let meant = format!("TRUETAIL_{}", near.to_uppercase());
        (meant != name && name != "TRUETAIL_SERVICE_HOST")
            .then(|| format!("{name} is ignored; did you mean {meant}?"))
    })
}

fn flag(key: &Key, heading: &'static str) -> Arg {
    let help = key
        .default
        .map_or_else(|| key.help.to_owned(), |default| format!("{} [default: {default}]", key.help));
    let arg =
        Arg::new(key.name).long(key.flag()).help(help).help_heading(heading).allow_negative_numbers(true);
    match key.shape {
        Shape::One(placeholder) => arg.value_name(placeholder).overrides_with(key.name),
        Shape::List(placeholder) => arg.value_name(placeholder).action(ArgAction::Append),
        Shape::Switch(placeholder) => {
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
            Some((
                key.name,
                matches.get_many::<String>(key.name)?.cloned().collect::<Vec<String>>().join(","),
            ))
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
