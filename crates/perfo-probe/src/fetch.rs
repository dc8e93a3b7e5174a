//! Turns `item->name[2]` into the registers, offsets and loads by which the kernel fetches it.

use crate::locate::Spot;
use crate::{Argument, Error, Result, registers};
use perfo_binary::program::{Die, Location, Member, Program, Shape, Variable};
use perfo_binary::{Binary, Kind};

/// The variables at one instruction.
pub(crate) struct Scope<'p, 'a> {
    binary: &'p Binary,
    pub(crate) program: &'p Program<'a>,
    /// Of the instruction, in the ELF file.
    address: u64,
    offset: u64,
    pub(crate) variables: Vec<Variable>,
}

/// A value on the way through an expression.
enum Fetch {
    /// This fetch gives it.
    Value(String),
    /// It is in memory, at a distance from the address that this fetch gives.
    At(String, i64),
    /// It is in memory, at this ELF address.
    Global(u64),
    /// The optimizer has taken it apart.
    Pieces(Vec<(u64, Option<Location>)>),
}

type Why<T> = std::result::Result<T, String>;

const GONE: &str = "it is optimized out at this place; -V lists what can be recorded";

/// `NAME=FETCH:TYPE` for each of `written`. Those without a name are numbered from `earlier + 1`.
pub(crate) fn arguments(
    binary: &Binary,
    scope: Option<&Scope>,
    written: &[Argument],
    earlier: usize,
) -> Result<Vec<String>> {
    let mut fields: Vec<(String, String)> = Vec::new();
    for argument in written {
        let Argument { name, expression, cast, .. } = argument;
        if argument.is_raw() {
            let name = name.clone().unwrap_or_else(|| format!("arg{}", earlier + fields.len() + 1));
            fields
                .push((name, cast.as_ref().map_or_else(|| expression.clone(), |cast| format!("{expression}:{cast}"))));
            continue;
        }
        let scope =
            scope.ok_or_else(|| Error::NoDebugInfo(format!("'{expression}' in {}", binary.origin().path.display())))?;
        if expression.starts_with('$') {
            let all = scope.variables.iter().filter(|it| it.is_parameter || (expression == "$vars" && !it.is_global));
            for variable in all {
                let whole = Argument { expression: variable.name.clone(), ..argument.clone() };
                let is_new = fields.iter().all(|(name, _)| *name != variable.name);
                fields.extend(scope.fetch(&whole).ok().filter(|_| is_new).map(|fetch| (whole.expression, fetch)));
            }
        } else {
            let fetch = scope.fetch(argument).map_err(|why| Error::Argument { expression: expression.clone(), why })?;
            let last_name = expression.rsplit(['.', '>']).next().and_then(|last| last.split('[').next());
            fields.push((name.clone().unwrap_or_else(|| last_name.unwrap_or_default().to_owned()), fetch));
        }
    }
    Ok(fields.into_iter().map(|(name, fetch)| format!("{name}={fetch}")).collect())
}

impl<'p, 'a> Scope<'p, 'a> {
    pub(crate) fn at(binary: &'p Binary, program: &'p Program<'a>, spot: &Spot) -> Option<Self> {
        let address = binary.address_of(spot.offset)?;
        Some(Self {
            binary,
            program,
            address,
            offset: spot.offset,
            variables: program.variables(address, spot.function.as_ref()),
        })
    }

    /// Whether a probe here can read `variable`.
    pub(crate) fn can_read(&self, variable: &Variable) -> bool {
        self.start(variable.location.as_ref()).is_ok()
    }

    /// `FETCH:TYPE`
    fn fetch(&self, argument: &Argument) -> Why<String> {
        let program = self.program;
        let expression = argument.expression.replace("->", ".");
        let (name, mut rest) = expression.split_at(expression.find(['.', '[']).unwrap_or(expression.len()));
        let variable = self.variables.iter().find(|variable| variable.name == name);
        let variable = variable.ok_or_else(|| format!("there is no variable '{name}' at this place; -V lists them"))?;
        let mut fetch = self.start(variable.location.as_ref())?;
        let (mut type_die, mut bits) = (variable.type_die.ok_or("it has no type")?, None);
        // Only what pointers lead to can be in the program's memory: the variable itself is the kernel's.
        let mut space = "";

        while let Some((mark, after)) = rest.split_at_checked(1) {
            let step;
            (step, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            let mut shape = program.shape(type_die);
            if let Shape::Pointer(Some(target)) = shape {
                fetch = Fetch::At(self.value(fetch, space)?, 0);
                space = if argument.in_user_memory { "u" } else { "" };
                shape = if mark == "[" { Shape::Array(target) } else { program.shape(target) };
            }
            let distance;
            Member { type_die, offset: distance, bits } = match (mark, shape) {
                (".", Shape::Record(record)) => program
                    .member(record, step, self.binary.is_big_endian())
                    .ok_or_else(|| format!("{} has no member '{step}'", program.type_name(Some(record))))?,
                ("[", Shape::Array(element)) => {
                    self.element(element, step).ok_or("an index is a number in brackets")?
                }
                _ => return Err(format!("{} has no members or elements", program.type_name(Some(type_die)))),
            };
            fetch = self.advance(fetch, distance)?;
        }

        self.typed(fetch, space, Member { type_die, offset: 0, bits }, argument)
    }

    /// `FETCH:TYPE` for the `member` that `fetch` has reached in the address `space`.
    fn typed(&self, fetch: Fetch, space: &str, member: Member, argument: &Argument) -> Why<String> {
        let (program, Member { type_die, bits, .. }) = (self.program, member);
        let user = if argument.in_user_memory { "u" } else { "" };
        let cast = argument.cast.as_deref();
        if let Some(cast @ ("string" | "ustring")) = cast {
            let is_character = |die| matches!(program.shape(die), Shape::Integer { size: 1, .. });
            return match program.shape(type_die) {
                Shape::Pointer(Some(die)) if is_character(die) => {
                    Ok(format!("+{user}0({}):{cast}", self.value(fetch, space)?))
                }
                Shape::Array(die) if is_character(die) => Ok(format!("{}:{cast}", self.value(fetch, space)?)),
                _ => Err(format!("{} is not a string", program.type_name(Some(type_die)))),
            };
        }
        let (letter, size) = match program.shape(type_die) {
            Shape::Integer { size, signed } => (if signed { "s" } else { "u" }, size),
            Shape::Bits { size } => ("x", size),
            Shape::Pointer(_) => ("x", registers::pointer_size(self.binary).into()),
            _ if cast.is_some_and(|cast| cast.len() > 1) => ("x", 8),
            _ => {
                return Err(format!(
                    "{} is not one value; name a member or an element",
                    program.type_name(Some(type_die))
                ));
            }
        };
        let width = size.min(8) * 8;
        let cast = match (cast, bits) {
            (Some(letter @ ("u" | "s" | "x")), None) => format!("{letter}{width}"),
            (Some(cast), _) if cast.len() > 1 => cast.to_owned(),
            (_, Some((bits, shift))) => format!("b{bits}@{shift}/{width}"),
            (_, None) => format!("{letter}{width}"),
        };
        Ok(format!("{}:{cast}", self.value(fetch, space)?))
    }

    /// `index` still has its closing bracket.
    fn element(&self, element: Die, index: &str) -> Option<Member> {
        let index: i64 = index.strip_suffix(']')?.parse().ok()?;
        let offset = index.checked_mul(self.program.size(element)?.try_into().ok()?)?.cast_unsigned();
        Some(Member { type_die: element, offset, bits: None })
    }

    fn start(&self, location: Option<&Location>) -> Why<Fetch> {
        let register = |number| {
            let name = self.binary.architecture().and_then(|architecture| registers::by_number(architecture, number));
            name.ok_or("it is in a register that probes cannot read")
        };
        Ok(match *location.ok_or(GONE)? {
            Location::Register(number) => Fetch::Value(register(number)?),
            Location::Relative(number, distance) => Fetch::At(register(number)?, distance),
            Location::Frame(distance) => {
                let (number, frame) = registers::cfa(self.binary, self.address).ok_or("its frame cannot be found")?;
                Fetch::At(register(number)?, frame.wrapping_add(distance))
            }
            Location::Global(address) => Fetch::Global(address),
            Location::Constant(value) => Fetch::Value(format!("\\{value}")),
            Location::Pieces(ref pieces) => Fetch::Pieces(pieces.clone()),
        })
    }

    /// The part of `fetch` that begins `distance` bytes in.
    fn advance(&self, fetch: Fetch, distance: u64) -> Why<Fetch> {
        Ok(match fetch {
            fetch if distance == 0 => fetch,
            Fetch::At(base, offset) => Fetch::At(base, offset.wrapping_add_unsigned(distance)),
            Fetch::Global(address) => Fetch::Global(address.wrapping_add(distance)),
            Fetch::Value(_) => return Err("it is in the upper part of a register".into()),
            Fetch::Pieces(mut pieces) => {
                let mut left = distance;
                let passed =
                    pieces.iter().take_while(|(size, _)| left.checked_sub(*size).map(|rest| left = rest).is_some());
                pieces.drain(..passed.count());
                match pieces.first() {
                    Some((_, location)) if left > 0 => self.advance(self.start(location.as_ref())?, left)?,
                    _ => Fetch::Pieces(pieces),
                }
            }
        })
    }

    fn value(&self, fetch: Fetch, space: &str) -> Why<String> {
        match fetch {
            Fetch::Value(text) => Ok(text),
            Fetch::At(base, offset) => {
                Ok(format!("{}{space}{}({base})", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()))
            }
            Fetch::Pieces(pieces) => self.value(self.start(pieces.first().and_then(|piece| piece.1.as_ref()))?, space),
            Fetch::Global(address) if self.binary.origin().kind == Kind::File => {
                let distance = address.wrapping_sub(self.address);
                match self.binary.architecture().and_then(registers::program_counter) {
                    Some(register) => self.value(Fetch::At(register.into(), distance.cast_signed()), space),
                    // From where the probed segment would have the file's first byte. Linux 6.1 misreads this form.
                    None => Ok(format!("@+{:#x}", distance.wrapping_add(self.offset))),
                }
            }
            Fetch::Global(address) => {
                let offset = self.binary.offset_of(address).ok_or(GONE)?;
                match self.binary.origin().kind {
                    Kind::Kernel { .. } => Ok(format!("@{offset:#x}")),
                    _ => Err("the address of a module's variable is not known; write @NAME".into()),
                }
            }
        }
    }
}
