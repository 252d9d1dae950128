//! The pass's options as command-line flags: `name=value` is spelled `--name value`.
//! A switch with no value is on.

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use nestfuse_driver::{OPTIONS, OptionError, Options, Pass};
use nestfuse_program::Record;

#[derive(Clone, Debug, Default)]
pub struct PassFlags(Vec<(&'static str, String)>);

/// Gives each switch its value, so that in `--verify FILE` the file is not taken for one.
pub fn with_switches_spelled(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<OsString> = words.collect();
    let flags = words.iter().position(|word| word == "--").unwrap_or(words.len());
    for at in 0..flags {
        let name = words[at].to_str().and_then(|word| word.strip_prefix("--"));
        let is_switch =
            OPTIONS.iter().any(|option| option.value == "BOOL" && Some(option.name) == name);
        if is_switch && words.get(at + 1).is_none_or(|next| next != "true" && next != "false") {
            words[at].push("=true");
        }
    }
    words
}

/// `pass`, for input that was optimised under `record`. That input has no design to save.
pub fn following(pass: &Pass, record: &Record) -> Result<Pass> {
    let options = pass
        .options
        .following(record)
        .context("cannot follow the options that the input records")?;
    let mut following = Pass::new(options)?;
    following.options.save_schedule = None;
    Ok(following)
}

impl PassFlags {
    /// A flag for each option.
    pub fn all() -> impl Iterator<Item = Arg> {
        OPTIONS.iter().map(|option| {
            let flag = Arg::new(option.name)
                .long(option.name)
                .value_name(option.value)
                .help(option.help)
                .help_heading("Pass options");
            if option.value == "BOOL" {
                flag.num_args(0..=1).default_missing_value("true")
            } else {
                flag
            }
        })
    }

    /// Of a command that has only the flags for which `is_flag` holds.
    pub fn among(matches: &ArgMatches, is_flag: impl Fn(&str) -> bool) -> Self {
        let names = OPTIONS.iter().map(|option| option.name).filter(|name| is_flag(name));
        let given = names.filter_map(|name| Some((name, matches.get_one::<String>(name)?.clone())));
        Self(given.collect())
    }

    pub fn options(&self) -> Result<Options, OptionError> {
        Options::parse(self.0.iter().map(|(name, value)| (*name, value.as_str())))
    }
}

impl FromArgMatches for PassFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self::among(matches, |_| true))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for PassFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Self::all())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
