//! Option definitions as users should see them: in help, manual pages and completions.

use clap::{Arg, ArgAction, Command};

use super::is_tristate;

/// `definition` with each `Option<bool>` shown as the flag that it is.
pub(crate) fn presentable(mut definition: Command) -> Command {
    let example = definition.get_arguments().find_map(opposite);
    if let Some(example) = example.filter(|_| definition.get_after_help().is_none()) {
        definition = definition.after_help(format!("An option that is on is turned off with `no-`: --{example}."));
    }
    let as_flag = |arg: Arg| if is_tristate(&arg) { arg.action(ArgAction::SetTrue).value_name(None) } else { arg };
    definition.disable_help_flag(true).disable_help_subcommand(true).mut_args(as_flag).mut_subcommands(presentable)
}

/// `definition` with the `--no-` form of each flag that may be on by default, since that is what users type.
pub(crate) fn with_opposites(definition: Command) -> Command {
    let flags = definition.get_arguments().filter_map(|arg| {
        // clap takes only static names, and the process ends once it has printed them.
        let name: &str = opposite(arg)?.leak();
        Some(Arg::new(name).long(name).action(ArgAction::SetTrue).help("The opposite of the option without `no-`"))
    });
    let flags: Vec<_> = flags.collect();
    definition.args(flags).mut_subcommands(with_opposites)
}

fn opposite(arg: &Arg) -> Option<String> {
    let long = arg.get_long().filter(|long| is_tristate(arg) && !arg.is_hide_set() && !long.starts_with("no-"))?;
    Some(format!("no-{long}"))
}

/// `subcommand` with those options of the commands above it that apply to it too.
pub(crate) fn inheriting<'a>(subcommand: &Command, above: impl Iterator<Item = &'a Arg>) -> Command {
    let is_own = |arg: &Arg| subcommand.get_arguments().any(|own| own.get_id() == arg.get_id());
    subcommand.clone().args(above.filter(|arg| arg.is_global_set() && !is_own(arg)).cloned())
}

/// The help text of the command that users call as `invocation`.
pub(crate) fn help(definition: Command, invocation: &str, in_full: bool) -> String {
    let mut definition = presentable(definition).bin_name(invocation).max_term_width(120);
    let text = if in_full { definition.render_long_help() } else { definition.render_help() };
    text.to_string().trim_end().to_owned()
}
