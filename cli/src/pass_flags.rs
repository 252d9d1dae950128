//! The pass's options as command-line flags: `name=value` is spelled `--name value`.
//! A switch with no value is on.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use nestfuse_mlir::{OPTIONS, OptionError, Options};

#[derive(Clone, Debug, Default)]
pub struct PassFlags(Vec<(&'static str, String)>);

impl PassFlags {
    pub fn is_given(&self, option: &str) -> bool {
        self.0.iter().any(|(name, _)| *name == option)
    }

    pub fn options(&self) -> Result<Options, OptionError> {
        Options::parse(self.0.iter().map(|(name, value)| (*name, value.as_str())))
    }
}

impl FromArgMatches for PassFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = OPTIONS
            .iter()
            .filter_map(|it| Some((it.name, matches.get_one::<String>(it.name)?.clone())));
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for PassFlags {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.iter().map(|option| {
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
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
