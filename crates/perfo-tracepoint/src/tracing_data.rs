//! The tracing-data section of perf.data, whose layout is that of the start of a version 6 trace.dat file.

use std::collections::HashMap;
use std::sync::Arc;

use perfo_data::{Attr, Cursor, Endian, Header, until_nul};

use crate::{Abi, Error, Format, Printer};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// The tracer's own record types have a list to themselves.
const TRACER_SYSTEM: &str = "ftrace";
const LONGEST_SYSTEM: usize = 255;

/// Constant strings of the kernel, by address. Some tracepoints record the address instead of the text.
pub(crate) type KernelStrings = HashMap<u64, Box<[u8]>>;

/// The descriptions of a recording's tracepoints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracingData {
    /// How the kernel stored numbers.
    pub abi: Abi,
    /// The kernel's page size.
    pub page_size: u32,
    /// tracefs's `events/header_page`.
    pub header_page: String,
    /// tracefs's `events/header_event`.
    pub header_event: String,
    formats: Vec<Format>,
    by_id: HashMap<u64, usize>,
    printk_formats: String,
    strings: Arc<KernelStrings>,
}

impl TracingData {
    /// Starts with no formats. `printk_formats` is tracefs's file of that name.
    pub fn new(abi: Abi, page_size: u32, printk_formats: String) -> Self {
        Self {
            abi,
            page_size,
            header_page: String::new(),
            header_event: String::new(),
            formats: Vec::new(),
            by_id: HashMap::new(),
            strings: Arc::new(printk_formats.lines().filter_map(kernel_string).collect()),
            printk_formats,
        }
    }

    /// Those of a recording, if it has any.
    pub fn of(header: &Header) -> Result<Option<Self>, Error> {
        header.features.tracing_data.as_deref().map(Self::parse).transpose()
    }

    /// Reads the section.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let mut input = Cursor::new(bytes.strip_prefix(MAGIC).ok_or(Error::DamagedSection)?, Endian::NATIVE);
        let _version = terminated(&mut input)?;
        let [big_endian, long_size] = input.array()?;
        let abi = Abi { endian: if big_endian == 0 { Endian::Little } else { Endian::Big }, long_size };
        let input = &mut Cursor::new(input.rest(), abi.endian);
        let page_size = input.u32()?;
        terminated(input)?;
        let header_page = sized(input)?;
        terminated(input)?;
        let header_event = sized(input)?;

        let mut formats = Vec::new();
        let mut read_system = |input: &mut Cursor, system: &str| {
            for _ in 0..input.u32()? {
                formats.push(Format::parse(system, &sized(input)?, abi)?);
            }
            Ok::<_, Error>(())
        };
        read_system(input, TRACER_SYSTEM)?;
        for _ in 0..input.u32()? {
            // Each format gets a copy of the name, which is that of a folder.
            let system = Some(terminated(input)?).filter(|name| name.len() <= LONGEST_SYSTEM);
            let system = system.ok_or(Error::DamagedSection)?;
            read_system(input, &system)?;
        }
        let kallsyms_size = input.u32()?;
        input.bytes(kallsyms_size.into())?;
        let printk_size = input.u32()?;
        let printk_formats = String::from_utf8_lossy(input.bytes(printk_size.into())?).into_owned();

        let mut data = Self { header_page, header_event, ..Self::new(abi, page_size, printk_formats) };
        formats.into_iter().for_each(|format| data.add(format));
        Ok(data)
    }

    /// Adds a format, unless one with its id is there.
    pub fn add(&mut self, format: Format) {
        self.by_id.entry(format.id).or_insert_with(|| {
            self.formats.push(format);
            self.formats.len() - 1
        });
    }

    /// Every format.
    pub fn formats(&self) -> &[Format] {
        &self.formats
    }

    /// The format of the tracepoint event whose `config` is `id`.
    pub fn format(&self, id: u64) -> Option<&Format> {
        self.formats.get(*self.by_id.get(&id)?)
    }

    /// The format of an event, if it is a tracepoint.
    pub fn format_of(&self, event: &Attr) -> Option<&Format> {
        self.format(event.config).filter(|_| event.kind == Attr::TRACEPOINT)
    }

    /// The format of `system:name`.
    pub fn find(&self, system: &str, name: &str) -> Option<&Format> {
        self.formats.iter().find(|format| format.system == system && format.name == name)
    }

    /// Compiles the `print fmt` of one of the formats.
    pub fn printer(&self, format: &Format) -> Printer {
        Printer::new(format, Arc::clone(&self.strings))
    }

    /// The section's bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Output { bytes: MAGIC.to_vec(), endian: self.abi.endian };
        out.terminated("0.6");
        out.bytes.extend([u8::from(self.abi.endian == Endian::Big), self.abi.long_size]);
        out.number::<4>(self.page_size as usize);
        for (name, text) in [("header_page", &self.header_page), ("header_event", &self.header_event)] {
            out.terminated(name);
            out.sized::<8>(text);
        }

        let (tracer, mut others): (Vec<_>, Vec<_>) = self.formats.iter().partition(|f| f.system == TRACER_SYSTEM);
        out.formats(&tracer);
        others.sort_by_key(|format| &format.system);
        let systems = || others.chunk_by(|a, b| a.system == b.system);
        out.number::<4>(systems().count());
        for formats in systems() {
            out.terminated(&formats[0].system);
            out.formats(formats);
        }

        // Symbols and task names, which the first and last of these could hold, reach readers by other ways.
        out.sized::<4>("");
        out.sized::<4>(&self.printk_formats);
        out.sized::<8>("");
        out.bytes
    }
}

/// Parses `0xffffffff82000000 : "text"`.
fn kernel_string(line: &str) -> Option<(u64, Box<[u8]>)> {
    let (address, text) = line.strip_prefix("0x")?.split_once(" : \"")?;
    let text = text.strip_suffix('"')?;
    let text = text.strip_suffix("\\n").unwrap_or(text);
    Some((u64::from_str_radix(address, 16).ok()?, text.as_bytes().into()))
}

fn terminated(input: &mut Cursor) -> Result<String, Error> {
    let text = until_nul(input.rest());
    input.bytes(text.len() as u64 + 1)?;
    Ok(String::from_utf8_lossy(text).into_owned())
}

fn sized(input: &mut Cursor) -> Result<String, Error> {
    let size = input.u64()?;
    Ok(String::from_utf8_lossy(input.bytes(size)?).into_owned())
}

struct Output {
    bytes: Vec<u8>,
    endian: Endian,
}

impl Output {
    fn number<const SIZE: usize>(&mut self, value: usize) {
        match self.endian {
            Endian::Little => self.bytes.extend(&(value as u64).to_le_bytes()[..SIZE]),
            Endian::Big => self.bytes.extend(&(value as u64).to_be_bytes()[8 - SIZE..]),
        }
    }

    fn terminated(&mut self, text: &str) {
        self.bytes.extend(text.bytes().chain([0]));
    }

    fn sized<const SIZE: usize>(&mut self, text: &str) {
        self.number::<SIZE>(text.len());
        self.bytes.extend(text.bytes());
    }

    fn formats(&mut self, formats: &[&Format]) {
        self.number::<4>(formats.len());
        formats.iter().for_each(|format| self.sized::<8>(format.text()));
    }
}
