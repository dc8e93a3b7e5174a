//! `--dlfilter`: a shared object, named by the user, that chooses samples.
#![expect(unsafe_code, reason = "a filter is C code, and is trusted to keep to its interface")]

mod abi;
mod services;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;
use perfo_stacks::{Choice, Instructions, Part, Pipeline, Sink, Step};
use perfo_timeline::{SampleView, Session};
use services::{Call, Loans, SERVICES};

/// Why a filter cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    /// The dynamic linker refused it.
    #[error("cannot load the filter")]
    Load(#[from] libloading::Error),
    /// One of its functions returned an error.
    #[error("the filter's {0} failed with {1}")]
    Failed(&'static str, c_int),
}

/// A loaded filter.
pub struct Filter {
    /// `filter_event_early`, which sees the samples that other options leave out too, and `filter_event`.
    judges: [Option<abi::Judge>; 2],
    /// The filter's own state.
    data: *mut c_void,
    arguments: Vec<*const c_char>,
    code: Instructions,
    _argument_texts: Loans,
    library: Library,
}

// SAFETY: the pointers are to data that it owns, and the filter is called by one thread at a time.
unsafe impl Send for Filter {}

impl Filter {
    /// Loads the filter at `path`, which runs its constructors.
    pub fn load(path: &Path, arguments: &[String]) -> Result<Self, FilterError> {
        let mut texts = Loans::default();
        let arguments = arguments.iter().map(|text| texts.bytes(text)).collect();
        // SAFETY: the user asked for this code to run, and the interface fixes the types of these names.
        let (judges, library) = unsafe {
            let library = Library::new(path)?;
            if let Ok(table) = library.get::<*mut abi::Services>(b"perf_dlfilter_fns") {
                table.write(SERVICES);
            }
            let judge = |name: &[u8]| library.get::<abi::Judge>(name).ok().map(|found| *found);
            ([judge(b"filter_event_early"), judge(b"filter_event")], library)
        };
        Ok(Self { judges, data: null_mut(), arguments, code: Instructions::default(), _argument_texts: texts, library })
    }

    /// What it says of itself: in a line, and at length.
    pub fn description(&self) -> [String; 2] {
        let mut long = null();
        // SAFETY: the interface fixes the function's type, and its results are null or C strings.
        unsafe {
            let short = self.library.get::<abi::Describe>(b"filter_description").map_or(null(), |it| it(&raw mut long));
            [short, long].map(|text| if text.is_null() { c"" } else { CStr::from_ptr(text) }.to_string_lossy().into())
        }
    }

    /// As [`Pipeline::stream`], for the samples that it keeps. It sees them in order, and may print between them.
    pub fn stream<S: Sink, E>(&mut self, pipeline: &Pipeline, session: &mut Session, sink: &mut S) -> Result<(), E>
    where
        E: From<S::Error> + From<FilterError> + From<perfo_timeline::Error> + Send,
    {
        let events = session.header().events.clone();
        let mut part = sink.part();
        self.start()?;
        pipeline.for_each(session, |mut step| {
            if let Step::Sample(view, choice, _) = &mut step
                && !self.admits(view, &events[view.event].name, *choice == Choice::Kept)?
            {
                *choice = Choice::Dropped;
            }
            part.step(step);
            Ok::<_, E>(sink.commit(&mut part)?)
        })?;
        Ok(self.stop()?)
    }

    fn start(&mut self) -> Result<(), FilterError> {
        // SAFETY: the interface fixes the function's type.
        let Ok(start) = unsafe { self.library.get::<abi::Start>(b"start") }.map(|it| *it) else { return Ok(()) };
        let mut data = null_mut();
        // SAFETY: both pointers outlive the call.
        self.call("start", None, false, |call| unsafe { start(&raw mut data, call) })?;
        self.data = data;
        Ok(())
    }

    fn stop(&mut self) -> Result<(), FilterError> {
        // SAFETY: the interface fixes the function's type.
        let Ok(stop) = unsafe { self.library.get::<abi::Stop>(b"stop") }.map(|it| *it) else { return Ok(()) };
        let data = self.data;
        // SAFETY: the context outlives the call.
        self.call("stop", None, false, |call| unsafe { stop(data, call) }).map(drop)
    }

    /// Whether a sample of `event` is shown, given whether the other options admit it.
    fn admits(&mut self, view: &SampleView<'_>, event: &str, admitted: bool) -> Result<bool, FilterError> {
        let (mut loans, data) = (Loans::default(), self.data);
        let sample = describe(view, event, &mut loans);
        let names = ["filter_event_early", "filter_event"];
        for (name, judge) in names.into_iter().zip(self.judges).take(1 + usize::from(admitted)) {
            let Some(judge) = judge else { continue };
            // SAFETY: the sample, what it points to and the context outlive the call.
            if self.call(name, Some(view), !admitted, |call| unsafe { judge(data, &raw const sample, call) })? != 0 {
                return Ok(false);
            }
        }
        Ok(admitted)
    }

    fn call(
        &mut self,
        name: &'static str,
        view: Option<&SampleView<'_>>,
        is_filtered: bool,
        function: impl FnOnce(*mut c_void) -> c_int,
    ) -> Result<c_int, FilterError> {
        let (arguments, code) = (&self.arguments[..], &mut self.code);
        let mut call = Call { view, is_filtered, arguments, code, loans: Loans::default(), located: [None, None] };
        let status = function((&raw mut call).cast());
        // SAFETY: null means every stream. What the filter printed belongs before the sample's line.
        unsafe { libc::fflush(null_mut()) };
        if status < 0 { Err(FilterError::Failed(name, status)) } else { Ok(status) }
    }
}

fn describe(view: &SampleView<'_>, event: &str, loans: &mut Loans) -> abi::Sample {
    let sample = view.sample;
    abi::Sample {
        size: size_of::<abi::Sample>() as u32,
        further_weights: [sample.weight2, sample.weight3],
        ip: sample.ip,
        pid: sample.id.pid,
        tid: sample.id.tid,
        time: sample.id.time,
        addr: sample.addr,
        id: sample.id.id,
        stream_id: sample.id.stream_id,
        period: sample.period,
        weight: sample.weight,
        transaction: sample.transaction,
        traced_instructions_and_cycles: [0; 2],
        cpu: sample.id.cpu,
        traced_flags: 0,
        data_src: sample.data_src,
        phys_addr: sample.phys_addr,
        data_page_size: sample.data_page_size,
        code_page_size: sample.code_page_size,
        cgroup: sample.cgroup,
        cpu_mode: sample.cpu_mode() as u8,
        addr_has_symbol: view.attr.addr_has_symbol(),
        misc: sample.misc,
        raw_size: sample.raw.len() as u32,
        raw: if sample.raw.is_empty() { null() } else { sample.raw.as_ptr() },
        branch_count: sample.branches.len() as u64,
        branches: if sample.branches.is_empty() { null() } else { loans.words(sample.branches.words().iter()) },
        callchain_length: sample.callchain.len() as u64,
        callchain: if sample.callchain.is_empty() { null() } else { loans.words(sample.callchain.iter()) },
        event: loans.bytes(event),
        traced_machine_and_vcpu: [0; 2],
    }
}
