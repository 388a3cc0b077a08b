//! The Jinja environment, and the meters that bound a template's time and memory.
//!
//! MiniJinja's fuel pays for instructions, output and new strings, but not for what a value
//! refers to: after `{% set a = [a, a] %}` sixty times, printing or comparing `a` never ends.
//! So `analysis` passes every value that could be large through a meter, which charges its whole
//! size before any operator or filter gets to walk it.

use std::io;
use std::sync::OnceLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::limits::PROMPT_BYTES_MAX;
use crate::input::ROW_DEPTH_MAX;

/// MiniJinja charges one unit of fuel for this many bytes of output.
const BYTES_PER_FUEL: usize = 64;
/// Lets the largest prompt pass through a filter or two.
const FUEL: usize = 6 * PROMPT_BYTES_MAX / BYTES_PER_FUEL;
const DEPTH_MAX: usize = ROW_DEPTH_MAX + 8;
const ARGUMENT_FUEL_MAX: u64 = 32;
const ARGUMENT_BYTES_MAX: usize = 64;
const INDENT_MAX: usize = 16;

/// Filters whose work can far exceed the sizes of their inputs, and that no prompt needs.
const REMOVED_FILTERS: [&str; 3] = ["pprint", "slice", "sum"];

#[derive(Clone, Copy, PartialEq)]
pub enum Meter {
    /// Charges for a value.
    Value,
    /// Also makes it the text that printing it would give.
    Text,
    /// Also charges as if each byte of that text became a list's item, before `split` builds it.
    Pieces,
    /// Also refuses a large one: filters such as `select` use an argument once for each item.
    Argument,
}

impl Meter {
    pub fn filter(self) -> &'static str {
        match self {
            Self::Value => "_value",
            Self::Text => "_text",
            Self::Pieces => "_pieces",
            Self::Argument => "_argument",
        }
    }

    fn apply(self, state: &State, value: Value) -> Result<Value, Error> {
        let fuel = charge(state, &value, 0)?;
        let is_large = fuel > ARGUMENT_FUEL_MAX || text_bytes(&value) > ARGUMENT_BYTES_MAX;
        match self {
            Self::Text => as_text(value),
            Self::Pieces => {
                state.consume_fuel(fuel * size_of::<Value>() as u64).and(as_text(value))
            }
            Self::Argument if is_large => Err(ErrorKind::OutOfFuel.into()),
            // Lazy sequences wrap one another, to a depth that `charge` cannot see.
            _ if value.kind() == ValueKind::Iterable => Ok(value.try_iter()?.collect()),
            _ => Ok(value),
        }
    }
}

/// Clones a shared environment, which is much faster than building one.
pub fn environment() -> Result<Environment<'static>, Error> {
    static BUILT: OnceLock<Environment<'static>> = OnceLock::new();
    let built = match BUILT.get() {
        Some(built) => built,
        None => build_environment().map(|built| BUILT.get_or_init(|| built))?,
    };
    Ok(built.clone())
}

fn build_environment() -> Result<Environment<'static>, Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build()?);
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    // Debug mode would copy the row's values into errors.
    jinja.set_debug(false);
    jinja.set_fuel(Some(FUEL as u64));
    jinja.set_formatter(|out, _, value| Ok(write!(out, "{}", as_text(value.clone())?)?));
    jinja.add_filter("tojson", tojson);
    REMOVED_FILTERS.into_iter().for_each(|name| jinja.remove_filter(name));
    for meter in [Meter::Value, Meter::Text, Meter::Pieces, Meter::Argument] {
        jinja.add_filter(meter.filter(), move |state: &State, value| meter.apply(state, value));
    }
    Ok(jinja)
}

/// Null is empty, and whatever else JSON spells differently from Jinja is JSON.
pub fn as_text(value: Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::None => Ok(Value::from("")),
        ValueKind::Bool | ValueKind::Seq | ValueKind::Map | ValueKind::Iterable => {
            to_json(&value, None)
        }
        _ => Ok(value),
    }
}

fn charge(state: &State, value: &Value, depth: usize) -> Result<u64, Error> {
    if depth > DEPTH_MAX {
        return Err(ErrorKind::OutOfFuel.into());
    }
    let mut fuel = 1 + (text_bytes(value) / BYTES_PER_FUEL) as u64;
    state.consume_fuel(fuel)?;
    if let Some(object) = value.as_object() {
        for item in object.try_iter().into_iter().flatten() {
            fuel += charge(state, &item, depth + 1)?;
            if value.kind() == ValueKind::Map {
                fuel += charge(state, &value.get_item(&item)?, depth + 1)?;
            }
        }
    }
    Ok(fuel)
}

fn text_bytes(value: &Value) -> usize {
    value.as_str().map_or(0, str::len)
}

/// Replaces the built-in filter, which escapes for HTML and indents without bound.
fn tojson(value: Value, indent: Option<usize>, options: Kwargs) -> Result<Value, Error> {
    let indent = indent.or(options.get("indent")?);
    options.assert_all_used()?;
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    to_json(&value, indent.map(|width| width.min(INDENT_MAX)))
}

fn to_json(value: &Value, indent: Option<usize>) -> Result<Value, Error> {
    let mut json = Capped(Vec::new());
    let written = match indent {
        None => serde_json::to_writer(&mut json, value),
        Some(width) => {
            let formatter = PrettyFormatter::with_indent(&[b' '; INDENT_MAX][..width]);
            value.serialize(&mut Serializer::with_formatter(&mut json, formatter))
        }
    };
    match written {
        Ok(()) => Ok(Value::from(String::from_utf8_lossy(&json.0))),
        Err(error) if error.is_io() => Err(ErrorKind::OutOfFuel.into()),
        Err(error) => Err(Error::new(ErrorKind::BadSerialization, error.to_string())),
    }
}

/// A buffer that refuses to outgrow a prompt.
struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > PROMPT_BYTES_MAX {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
