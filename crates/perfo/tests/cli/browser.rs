//! The browsers of `report` and `annotate`, driven through a terminal.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use perfo_data::SampleType;
use perfo_data::write::Builder;
use rustix::process::Signal;

use crate::listings::Program;
use crate::terminal::{DOWN, Terminal};

/// Of 100 samples, `count` has 60 below `main` and 20 below `descend`, which has 15 of its own. The last 5 are in
/// `計算`, in another thread.
fn sampled() -> Program {
    let program = Program::loops();
    let (hot, jump) = (program.at("count", "imul"), program.at("count", "jne"));
    let (main, descend) = (program.at("main", "jmp"), program.at("descend", "call") + 5);
    let mut recording = program.recording(SampleType::CALLCHAIN);
    recording.fork(7, 8).comm("helper");
    (0..5).for_each(|_| _ = recording.sample(&[program.at("計算", "ret"), main]));
    recording.task(7, 7);
    program.save("perf.data", recording, &[(60, &[hot, main]), (20, &[jump, descend, main]), (15, &[descend, main])]);
    program
}

fn start(program: &Program, line: &str) -> Terminal {
    let mut terminal = Terminal::start(&program.sandbox, line, &[]);
    terminal.shows("h: help");
    terminal
}

#[test]
fn call_trees_fold_flip_and_are_saved() {
    let program = sampled();
    let mut terminal = start(&program, "report --no-inline");
    terminal.shows("Samples: 100 of event 'cpu-clock'").selects("+ 95.00% 0.00% app loops [.] main");
    terminal.press("+").shows("- 95.00% main").shows("60.00% count").shows("+ 35.00% descend");
    terminal.press(&DOWN.repeat(3)).press("+").selects("- 35.00% descend").shows("20.00% count");
    terminal.press("P").shows("Wrote perf.hist.0").press("P").shows("Wrote perf.hist.1");
    let saved = fs::read_to_string(program.sandbox.path("perf.hist.0")).unwrap();
    assert!(saved.contains("20.00% count") && saved.contains("計算"), "{saved}");
    terminal.press("C").hides("60.00% count").press(DOWN).press("Re").shows("- 80.00% count").shows("60.00% main");
    terminal.press("L50\r").hides("descend").shows("≥ 50%").press("Lx\r").shows("'x' is not a number");
    assert!(terminal.press("q").ends().success());
}

#[test]
fn a_single_sample_is_shown_among_its_neighbours() {
    let program = sampled();
    let mut terminal = start(&program, "report --no-children --no-inline --samples 2");
    terminal.press("\x1b[F").selects("5.00% helper loops [.] 計算").press("x").shows("thread 8").hides("thread 7");
    terminal.press("\r").shows("helper 8 0.0000").shows("計算+0x").shows("count+0x");
    assert!(program.sandbox.fails("report --stdio --samples 2").contains("only in the browser"));
}

#[test]
fn zooms_and_searches_choose_rows() {
    let program = sampled();
    let mut terminal = start(&program, "report --no-children");
    terminal.press("\x1b[F").selects("5.00% helper loops [.] 計算").press("t").hides("] count").shows("[comm: helper]");
    terminal.press("F").shows("100.00% loops [.] 計算").press("F\x1b[D").shows("80.00% app");
    terminal.press("/desc\r").hides("] count").shows("15.00%").press("/\r").shows("] count");
    terminal
        .press("k")
        .hides("loops")
        .press("\ra")
        .shows("Actions")
        .press("q")
        .hides("Actions")
        .press("k")
        .shows("] count");
    terminal.press("\x1b[H\r").shows("Annotate count").shows("Zoom into binary loops").press("\r").selects("imul");
    terminal.press("q").shows("Overhead").press("i").shows("arch : ").press("q").hides("arch : ");
    terminal.press("h").shows("Zoom into this thread");
    assert!(!terminal.screen().contents().contains("Freeze"));
    assert!(terminal.press("\x03").ends().success());
}

#[test]
fn the_flame_graph_of_nothing_is_empty() {
    let program = sampled();
    let mut terminal = start(&program, "report");
    terminal.press("/absent\rg").shows("No frame is wide enough").press(DOWN).press("\x1b[C\rRa").shows("[/absent]");
    assert!(terminal.press("q").ends().success());
}

#[test]
fn the_header_has_the_date_of_the_recording() {
    let program = sampled();
    let in_june_2101 = std::time::UNIX_EPOCH + std::time::Duration::from_secs(4_148_300_000);
    fs::File::open(program.sandbox.path("perf.data")).unwrap().set_modified(in_june_2101).unwrap();
    start(&program, "report").press("i").shows(" 2101");
}

#[test]
fn a_zoomed_hierarchy_sums_what_is_left() {
    let program = sampled();
    let mut terminal = start(&program, "report --no-children -g none -H -s dso,sym");
    terminal.shows("+ 100.00% loops").press("+").shows("80.00% [.] count");
    terminal.press("/desc\r").shows("- 15.00% loops").hides("] count");
}

#[test]
fn the_mouse_and_the_flame_graph_follow_the_size_of_the_terminal() {
    let program = sampled();
    let mut terminal = start(&program, "report --no-inline");
    let click = "\x1b[<0;9;4M";
    terminal.press(click).selects("80.00% 80.00%").press(click).selects("- 80.00%");
    terminal.press("g").shows("100.00% main").press(DOWN).shows("60.00% count");
    let starts_at =
        |column| move |it: &Terminal| it.screen().cell(2, column).is_some_and(|cell| cell.contents() == "d");
    terminal.until("descend after 60%", starts_at(49)).resize(120, 30).until("a wider graph", starts_at(73));
    terminal.press("\x1b[C\r").until("descend alone", starts_at(1)).press("a").shows("call descend");
    terminal.resize(7, 2).press("qqEh").resize(80, 24).shows("Keys");
    assert!(terminal.press("qq").ends().success());
}

#[test]
fn events_and_recordings_can_be_switched() {
    let program = sampled();
    let mut recording = program.begin(Builder::with_events(&["first", "second"], SampleType::empty()));
    recording.sample(&[program.at("count", "ret")]).event(1).sample(&[program.at("descend", "ret")]);
    program.save("other.data", recording, &[]);
    let mut terminal = start(&program, "report");
    terminal.press("s").shows("other.data").press("\r").shows("[1/2] Samples: 1 of event 'first'");
    terminal.press("\t").shows("100.00% app loops [.] descend");
    start(&program, "report -i other.data --group").selects("count").press("1\x1b[H").selects("descend");
}

#[test]
fn the_code_browser_follows_heat_jumps_and_calls() {
    let program = sampled();
    let mut terminal = start(&program, "annotate");
    terminal.selects("75.00 │").shows("return n * n;").shows("inlined square");
    terminal.press("\t").selects("25.00 │ └──jne").shows("├──cmp").shows("┌─→");
    terminal.press("j").hides("┌─→").press("tt").selects("20 │ ↑ jne").press("o").selects("<count+0x").press("o");
    terminal.press("\r").selects(": mov").press("\x7f").selects("jne").press("s").hides("return n * n;");
    terminal.press("f").selects(&format!("{:x}:", program.at("count", "jne") - crate::listings::BASE)).press("f");
    terminal.press(">").shows("descend /").press("/call\r").selects("call descend");
    terminal.press("\r").shows("1/").press("/ret\r").selects("ret").press("\r").selects("call descend");
    terminal.press("P").shows("Wrote descend.annotation").press("<<").shows("no more functions");
    assert!(terminal.press("q").ends().success());
}

#[test]
fn colours_follow_the_settings() {
    let program = sampled();
    program.sandbox.write(".perfconfig", "[colors]\nroot = yellow, red\n[annotate]\nhide_src_code = true\n");
    let terminal = start(&program, "annotate");
    assert_eq!(terminal.screen().cell(0, 0).unwrap().bgcolor(), vt100::Color::Idx(1));
    assert!(!terminal.screen().contents().contains("return"));

    let mut terminal = Terminal::start(&program.sandbox, "report", &[("NO_COLOR", "1")]);
    let screen = terminal.shows("h: help").screen();
    let mut cells = (0..24).flat_map(|row| (0..80).map(move |column| screen.cell(row, column).unwrap()));
    assert!(cells.all(|cell| (cell.fgcolor(), cell.bgcolor()) == Default::default()));
    assert!(screen.cell(2, 0).unwrap().inverse());
}

#[test]
fn signals_and_crashes_leave_the_terminal_usable() {
    let program = sampled();
    for signal in [Signal::TERM, Signal::HUP, Signal::ILL] {
        let mut terminal = start(&program, "report");
        assert_eq!(terminal.signal(signal).ends().signal(), Some(signal.as_raw()));
        assert_eq!(terminal.screen().contents().contains("perfo"), signal == Signal::ILL, "a crash has a backtrace");
    }
}
