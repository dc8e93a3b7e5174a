//! Gives any clap definition perf's habits.
//!
//! The words are first rewritten into a form that clap cannot misread (see `rewrite`). Long options and
//! subcommands match by unique prefix, the last occurrence wins, a required value may start with a dash, and
//! every option has a `--no-` form (`--X` for one named `no-X`). Declare each kind like this:
//!
//! | Wanted | Declaration |
//! |---|---|
//! | A flag | `bool` |
//! | A flag whose default is on, or comes from the config | `Option<bool>` |
//! | An optional value that must be attached: `-z`, `-z3`, `-z=3` | `num_args = 0..=1, require_equals = true` |
//! | An optional value that may be the next word: `-g graph`, `-g --stdio` | `num_args = 0..=1` |
//! | A workload: options end at its first word | a `Vec<OsString>` with `trailing_var_arg = true` |
//! | Words for another command, unknown options too | the same, with `allow_hyphen_values = true` |
//! | An option allowed before and after a nested subcommand | `global = true` |
//! | Options whose order matters | [`parse_in_order`] |
//! | A perf option that we refuse | `#[command(arg(options::left_out("name", "why")))]` |
//! | A perf option that has nothing to do here | `#[command(arg(options::no_effect("name")))]` |

mod help;
mod rewrite;
mod suggest;
#[cfg(test)]
mod tests;

use std::any::TypeId;
use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command, Parser};
pub(crate) use help::{help, inheriting, presentable, with_opposites};
pub(crate) use rewrite::Given;
pub(crate) use suggest::{Unknown, unknown};

use crate::Context;

/// Marks the options that [`left_out`] makes.
const LEFT_OUT: &str = "Left out";

/// Why a command line did not lead to any work.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    /// It is wrong.
    #[error("{0}")]
    Usage(String),
    /// It asked a question, such as `--help`.
    #[error("{text}")]
    Answer { text: String, status: u8 },
}

/// An error in the command line, which ends perfo with perf's status for that.
pub(crate) fn usage(message: impl ToString) -> anyhow::Error {
    Stop::Usage(message.to_string()).into()
}

/// Parses the words after a subcommand's name.
pub(crate) fn parse<T: Parser>(context: &Context, words: &[OsString]) -> anyhow::Result<T> {
    Ok(parse_in_order(context, words)?.0)
}

/// Like [`parse`], and also lists the options as they were given, for `-e X --filter Y -G Z`.
pub(crate) fn parse_in_order<T: Parser>(context: &Context, words: &[OsString]) -> anyhow::Result<(T, Vec<Given>)> {
    let (mut matches, given) = matches(context, T::command(), words)?;
    Ok((T::from_arg_matches_mut(&mut matches).map_err(one_line)?, given))
}

pub(crate) fn matches(
    context: &Context,
    definition: Command,
    words: &[OsString],
) -> Result<(ArgMatches, Vec<Given>), Stop> {
    let definition = definition.no_binary_name(true).disable_help_flag(true).disable_help_subcommand(true);
    let (words, given) = rewrite::rewrite(&definition, &context.invocation(), words)?;
    Ok((definition.args_override_self(true).try_get_matches_from(words).map_err(one_line)?, given))
}

fn one_line(error: clap::Error) -> Stop {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    Stop::Usage(cause.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}

/// An option of perf that perfo refuses, saying `why`. Add `.short('x')` if it has a letter.
pub(crate) fn left_out(long: &'static str, why: &'static str) -> Arg {
    no_effect(long).help_heading(LEFT_OUT).help(why)
}

/// A flag of perf that has nothing left to do in perfo. Add `.action(ArgAction::Set)` if it takes a value.
pub(crate) fn no_effect(long: &'static str) -> Arg {
    Arg::new(long).long(long).action(ArgAction::SetTrue).hide(true)
}

/// Whether `arg` is an `Option<bool>`: a flag that is on, off or not given.
fn is_tristate(arg: &Arg) -> bool {
    arg.get_action().takes_values() && arg.get_value_parser().type_id() == TypeId::of::<bool>()
}

/// The nested subcommand that `name` is the name, or a unique prefix, of.
pub(crate) fn subcommand<'a>(parent: &'a Command, name: &str) -> Result<&'a Command, Unknown> {
    // As in perf, `rec` means `record`, but one or two letters mean nothing.
    let mut prefixed = parent.get_subcommands().filter(|sub| name.len() > 2 && sub.get_name().starts_with(name));
    let unique = prefixed.next().filter(|_| prefixed.next().is_none());
    let names = parent.get_subcommands().map(Command::get_name);
    parent.find_subcommand(name).or(unique).ok_or_else(|| unknown("subcommand", name, names))
}
