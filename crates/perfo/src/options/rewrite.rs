//! Reads a command line by perf's rules, and writes it out as `--name=value... subcommand ... -- operands`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::{Arg, ArgAction, Command};
use perfo_data::Reader;

use super::{LEFT_OUT, Stop, help, inheriting, is_tristate, subcommand, unknown};

/// perf's exit statuses after `-h` and after `--list-opts` or `--list-cmds`.
const SHORT_HELP: u8 = 129;
const LISTED: u8 = 130;

/// One option as it stood on the command line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Given {
    /// The name of its field in the `Args` struct.
    pub(crate) id: String,
    /// Its value, if it had one; `true` or `false` for an `Option<bool>`.
    pub(crate) value: Option<OsString>,
}

enum Word<'a> {
    Option(&'a Arg, Option<&'a OsStr>),
    Subcommand(&'a str),
}

struct Rewriter<'a> {
    command: &'a Command,
    invocation: String,
    /// The options that apply now: the current command's, then its ancestors' global ones.
    options: Vec<&'a Arg>,
    unread: &'a [OsString],
    words: Vec<Word<'a>>,
    operands: Vec<&'a OsString>,
}

pub(super) fn rewrite(
    command: &Command,
    invocation: &str,
    unread: &[OsString],
) -> Result<(Vec<OsString>, Vec<Given>), Stop> {
    let options = command.get_arguments().filter(|arg| !arg.is_positional()).collect();
    let invocation = invocation.to_owned();
    let mut rewriter = Rewriter { command, invocation, options, unread, words: Vec::new(), operands: Vec::new() };
    rewriter.read()?;
    Ok(rewriter.write())
}

impl<'a> Rewriter<'a> {
    fn read(&mut self) -> Result<(), Stop> {
        while let Some(word) = self.unread.split_off_first() {
            let known = match word.as_bytes() {
                b"--" => {
                    // The command that gets these words needs the mark as well.
                    self.operands.extend(self.passes_options_on().then_some(word));
                    break;
                }
                [b'-', b'-', long @ ..] => self.long(long)?,
                [b'-', letters @ ..] if !letters.is_empty() => self.letters(letters)?,
                _ if self.add_recording(word) => true,
                _ if self.enter_subcommand(word)? => true,
                _ if self.command.get_positionals().any(Arg::is_trailing_var_arg_set) => {
                    self.operands.push(word);
                    break;
                }
                _ => false,
            };
            self.operands.extend((!known).then_some(word));
        }
        self.operands.extend(self.unread);
        Ok(())
    }

    fn write(&self) -> (Vec<OsString>, Vec<Given>) {
        let (mut words, mut given) = (Vec::new(), Vec::new());
        for word in &self.words {
            match *word {
                Word::Subcommand(name) => words.push(name.into()),
                Word::Option(arg, value) => {
                    let mut word = OsString::from(spelling(arg));
                    word.extend(value.into_iter().flat_map(|value| [OsStr::new("="), value]));
                    words.push(word);
                    given.push(Given { id: arg.get_id().to_string(), value: value.map(OsStr::to_owned) });
                }
            }
        }
        if !self.operands.is_empty() {
            words.push("--".into());
            words.extend(self.operands.iter().copied().cloned());
        }
        (words, given)
    }

    fn passes_options_on(&self) -> bool {
        self.command.get_positionals().any(Arg::is_allow_hyphen_values_set)
    }

    /// The shell makes several words of `-i perf.data.*`.
    fn add_recording(&mut self, word: &'a OsStr) -> bool {
        let Some(&Word::Option(arg, _)) = self.words.last() else { return false };
        let takes_several = arg.get_id() == "input" && matches!(arg.get_action(), ArgAction::Append);
        let is_another = takes_several && self.operands.is_empty() && Reader::is_recording(word.as_ref());
        self.words.extend(is_another.then_some(Word::Option(arg, Some(word))));
        is_another
    }

    fn enter_subcommand(&mut self, word: &OsStr) -> Result<bool, Stop> {
        if !self.command.has_subcommands() || !self.operands.is_empty() {
            return Ok(false);
        }
        self.command = match subcommand(self.command, &word.to_string_lossy()) {
            Ok(nested) => nested,
            Err(_) if self.command.get_positionals().next().is_some() => return Ok(false),
            Err(unknown) => return Err(Stop::Usage(unknown.to_string())),
        };
        self.invocation = format!("{} {}", self.invocation, self.command.get_name());
        self.options.retain(|arg| arg.is_global_set());
        self.options.splice(..0, self.command.get_arguments().filter(|arg| !arg.is_positional()));
        self.words.push(Word::Subcommand(self.command.get_name()));
        Ok(true)
    }

    fn long_names(&self) -> impl Iterator<Item = (&'a str, &'a Arg)> {
        self.options.iter().flat_map(|&arg| {
            arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default()).map(move |name| (name, arg))
        })
    }

    /// Reads `--text`. Returns false if it is an option for another command.
    fn long(&mut self, text: &'a [u8]) -> Result<bool, Stop> {
        let mut parts = text.splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let attached = parts.next();
        let exact = self.long_names().find(|(long, _)| *long == name);
        if let Some((_, arg)) = exact {
            return self.set(arg, attached).map(|()| true);
        }
        self.answer_question(&name)?;

        let opposite = |long: &str| long.strip_prefix("no-").map_or_else(|| format!("no-{long}"), str::to_owned);
        let mut matches: Vec<(String, &Arg, bool)> = self
            .long_names()
            .flat_map(|(long, arg)| [(long.to_owned(), arg, true), (opposite(long), arg, false)])
            .filter(|(long, ..)| long.starts_with(&*name))
            .collect();
        if self.passes_options_on() || matches.iter().any(|(long, ..)| *long == name) {
            matches.retain(|(long, ..)| *long == name);
            matches.truncate(1);
        } else if matches.iter().any(|&(.., on)| on) {
            matches.retain(|&(.., on)| on);
        }
        matches.dedup_by_key(|(_, arg, _)| arg.get_id());
        match (&matches[..], attached) {
            ([], _) if self.passes_options_on() => return Ok(false),
            ([], _) => {
                let known =
                    self.long_names().flat_map(|(long, _)| [format!("--{long}"), format!("--{}", opposite(long))]);
                return Err(Stop::Usage(unknown("option", &format!("--{name}"), known).to_string()));
            }
            ([(_, arg, true)], _) => self.set(arg, attached)?,
            ([(_, arg, false)], None) => self.unset(arg),
            ([(long, ..)], Some(_)) => return Err(Stop::Usage(format!("option '--{long}' takes no value"))),
            (several, _) => {
                let names: Vec<_> = several.iter().map(|(long, ..)| format!("--{long}")).collect();
                return Err(Stop::Usage(format!("option '--{name}' is ambiguous: {}", names.join(", "))));
            }
        }
        Ok(true)
    }

    /// Stops with the answer if `--name` asks about the command itself.
    fn answer_question(&self, name: &str) -> Result<(), Stop> {
        let (text, status) = match name {
            "help" => (self.help(true), 0),
            "list-opts" => (self.long_names().map(|(long, _)| format!("--{long} ")).collect(), LISTED),
            "list-cmds" => (self.command.get_subcommands().map(|sub| format!("{} ", sub.get_name())).collect(), LISTED),
            _ => return Ok(()),
        };
        Err(Stop::Answer { text, status })
    }

    fn help(&self, in_full: bool) -> String {
        help(inheriting(self.command, self.options.iter().copied()), &self.invocation, in_full)
    }

    /// Reads `-letters`. Returns false if it is an option for another command.
    fn letters(&mut self, letters: &'a [u8]) -> Result<bool, Stop> {
        let mut rest = letters;
        while let Some(&letter) = rest.split_off_first() {
            let letter = char::from(letter);
            let has_letter = |arg: &&Arg| {
                arg.get_short() == Some(letter) || arg.get_all_short_aliases().is_some_and(|all| all.contains(&letter))
            };
            let Some(arg) = self.options.iter().copied().find(has_letter) else {
                return match letter {
                    'h' if rest.is_empty() => Err(Stop::Answer { text: self.help(false), status: SHORT_HELP }),
                    _ if self.passes_options_on() && rest.len() + 1 == letters.len() => Ok(false),
                    _ => Err(self.unknown_letter(letter, letters)),
                };
            };
            if takes_value(arg) && !rest.is_empty() {
                let value = if value_is_optional(arg) { rest.strip_prefix(b"=").unwrap_or(rest) } else { rest };
                return self.set(arg, Some(value)).map(|()| true);
            }
            self.set(arg, None)?;
        }
        Ok(true)
    }

    fn unknown_letter(&self, letter: char, letters: &[u8]) -> Stop {
        Stop::Usage(match self.long_names().find(|(long, _)| long.as_bytes() == letters) {
            Some((long, _)) => format!("unknown option '-{long}'; did you mean '--{long}'?"),
            None => format!("unknown option '-{letter}'; see '{} --help'", self.invocation),
        })
    }

    fn set(&mut self, arg: &'a Arg, attached: Option<&'a [u8]>) -> Result<(), Stop> {
        let refuse = |why: &str| Err(Stop::Usage(format!("option '{}' {why}", spelling(arg))));
        if arg.get_help_heading() == Some(LEFT_OUT) {
            return refuse(&format!("is not supported: {}", arg.get_help().cloned().unwrap_or_default()));
        }
        let next_is_value = self.unread.first().is_some_and(|next| !next.as_bytes().starts_with(b"-"));
        let value = match attached {
            Some(_) if !takes_value(arg) => return refuse("takes no value"),
            Some(value) => Some(OsStr::from_bytes(value)),
            None if is_tristate(arg) => Some(OsStr::new("true")),
            None if !takes_value(arg) => None,
            None if value_is_optional(arg) && (arg.is_require_equals_set() || !next_is_value) => None,
            None => match self.unread.split_off_first() {
                Some(next) => Some(next.as_os_str()),
                None => return refuse("needs a value"),
            },
        };
        self.words.push(Word::Option(arg, value));
        Ok(())
    }

    fn unset(&mut self, arg: &'a Arg) {
        self.words.retain(|word| !matches!(word, Word::Option(earlier, _) if earlier.get_id() == arg.get_id()));
        if is_tristate(arg) {
            self.words.push(Word::Option(arg, Some(OsStr::new("false"))));
        }
    }
}

fn takes_value(arg: &Arg) -> bool {
    arg.get_action().takes_values() && !is_tristate(arg) && arg.get_num_args().is_none_or(|range| range.takes_values())
}

fn value_is_optional(arg: &Arg) -> bool {
    arg.get_num_args().is_some_and(|range| range.min_values() == 0)
}

fn spelling(arg: &Arg) -> String {
    arg.get_long().map_or_else(|| format!("-{}", arg.get_short().unwrap_or_default()), |long| format!("--{long}"))
}
