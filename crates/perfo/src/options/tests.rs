use clap::Subcommand;

use super::*;
use crate::terminal::Notes;

#[derive(Parser, Debug)]
#[command(arg(left_out("itrace", "hardware traces are not decoded")))]
struct Flat {
    #[arg(short, long)]
    all: bool,
    #[arg(long)]
    children: Option<bool>,
    #[arg(long)]
    no_inherit: bool,
    #[arg(long)]
    stdio: bool,
    #[arg(long)]
    stdio2: bool,
    #[arg(short = 'F', long)]
    fields: Option<String>,
    #[arg(short, long)]
    event: Vec<String>,
    #[arg(long)]
    filter: Vec<String>,
    #[arg(short, num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    z: Option<u8>,
    #[arg(short, long, num_args = 0..=1)]
    graph: Option<Option<String>>,
    #[arg(trailing_var_arg = true)]
    workload: Vec<String>,
}

#[derive(Parser)]
struct Nested {
    #[arg(short, long, global = true)]
    input: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand, Debug, PartialEq)]
enum Action {
    Latency,
    Record {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

fn parsed<T: Parser>(line: &str) -> anyhow::Result<(T, Vec<Given>)> {
    let words: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
    parse_in_order(&Context::new(Notes::new("perfo")), &words)
}

fn flat(line: &str) -> Flat {
    parsed(line).unwrap().0
}

fn error(line: &str) -> String {
    parsed::<Flat>(line).unwrap_err().to_string()
}

#[test]
fn a_unique_prefix_selects_an_option() {
    assert_eq!(flat("--chi").children, Some(true));
    assert_eq!(flat("--no-chi").children, Some(false));
    assert!(flat("--stdio").stdio);
    assert_eq!(error("--std"), "option '--std' is ambiguous: --stdio, --stdio2");
}

#[test]
fn the_last_of_an_option_and_its_opposite_wins() {
    assert_eq!(flat("").children, None);
    assert_eq!(flat("--children --no-children --children").children, Some(true));
    assert!(!flat("-a --no-all").all);
    assert!(!flat("--no-inherit --inherit").no_inherit);
    assert_eq!(flat("-F a -Fb").fields.unwrap(), "b");
    assert_eq!(flat("-F a --no-fields").fields, None);
}

#[test]
fn optional_values_follow_perf() {
    assert_eq!([flat("-z").z, flat("-az3").z, flat("-z=3").z], [Some(1), Some(3), Some(3)]);
    assert_eq!(flat("-z 3").workload, ["3"]);
    assert_eq!(flat("-g graph,0.5").graph, Some(Some("graph,0.5".into())));
    assert_eq!(flat("-g --stdio").graph, Some(None));
    assert_eq!(flat("-g -- ls").workload, ["ls"]);
}

#[test]
fn a_required_value_is_taken_as_it_is() {
    for (line, value) in [("-F -period", "-period"), ("-F=", "="), ("--fields=", ""), ("-F --", "--")] {
        assert_eq!(flat(line).fields.unwrap(), value);
    }
}

#[test]
fn options_end_at_the_workload() {
    assert_eq!(flat("-a ls -a -- x").workload, ["ls", "-a", "--", "x"]);
}

#[test]
fn options_are_listed_in_order() {
    let given = parsed::<Flat>("-e a --filter x -e b").unwrap().1;
    assert_eq!(given.iter().map(|given| given.id.as_str()).collect::<Vec<_>>(), ["event", "filter", "event"]);
}

#[test]
fn mistakes_name_their_cause() {
    assert_eq!(error("--chidlren"), "unknown option '--chidlren'; did you mean '--children'?");
    assert_eq!(error("-stdio"), "unknown option '-stdio'; did you mean '--stdio'?");
    assert_eq!(error("-F"), "option '--fields' needs a value");
    assert_eq!(error("--itrace=i"), "option '--itrace' is not supported: hardware traces are not decoded");
    assert!(error("-zx").starts_with("invalid value 'x' for '-z"));
}

#[test]
fn help_shows_a_tristate_as_a_flag() {
    assert!(error("-h").lines().any(|line| line.trim() == "--children"));
}

#[test]
fn nested_subcommands_have_the_same_habits() {
    for line in ["-i F latency", "lat --inp F"] {
        let args = parsed::<Nested>(line).unwrap().0;
        assert_eq!((args.input.as_deref(), args.action), (Some("F"), Action::Latency));
    }
    let words = ["-a", "--freq=9", "--", "ls", "-i"].map(String::from).to_vec();
    assert_eq!(parsed::<Nested>("record -a --freq=9 -- ls -i").unwrap().0.action, Action::Record { words });
    let words = ["--", "ls"].map(String::from).to_vec();
    assert_eq!(parsed::<Nested>("record -- ls").unwrap().0.action, Action::Record { words });
}

#[test]
fn every_option_and_subcommand_that_is_shown_is_explained() {
    fn unexplained(command: &Command) -> Vec<String> {
        let options = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_help().is_none());
        let own = command.get_about().is_none().then(|| "itself".to_owned());
        let nested = command.get_subcommands().filter(|nested| !nested.is_hide_set()).flat_map(unexplained);
        let all = options.map(|arg| arg.get_id().to_string()).chain(own).chain(nested);
        all.map(|what| format!("{} {what}", command.get_name())).collect()
    }
    let commands = crate::commands::COMMANDS.iter().map(|command| (command.definition)().name(command.name));
    assert_eq!(commands.flat_map(|command| unexplained(&command)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_definition_is_consistent() {
    for command in crate::commands::COMMANDS {
        (command.definition)().disable_help_flag(true).debug_assert();
        assert!(help((command.definition)(), command.name, true).contains("Usage:"));
    }
}
