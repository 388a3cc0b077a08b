//! Checks a row of JSON without building it.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::input::error::Problem;
use crate::input::limits::{COLUMNS_MAX, ROW_BYTES_MAX, ROW_DEPTH_MAX};

/// Accepts an object or a string that is within the limits.
pub fn check_row(json: &str) -> Result<(), Problem> {
    if json.len() > ROW_BYTES_MAX {
        return Err(Problem::RowTooLarge);
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    let checked = Check { depth: 0 }.deserialize(&mut parser).and_then(|()| parser.end());
    // The parser sees one row alone, so its own line number would mislead.
    checked
        .map_err(|error| Problem::Json(error.to_string().replace(" line 1 column", " column")))?;
    if !json.starts_with(['{', '"']) {
        return Err(Problem::Json(r#"expected an object, like {"text": "…"}, or a string"#.into()));
    }
    Ok(())
}

/// Unlike `IgnoredAny`, this counts depth and decodes escapes, as later readers of the row will.
#[derive(Clone, Copy)]
struct Check {
    depth: usize,
}

impl Check {
    fn inner<E: Error>(self) -> Result<Self, E> {
        if self.depth == ROW_DEPTH_MAX {
            return Err(E::custom(format!("nested more than {ROW_DEPTH_MAX} levels deep")));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Check {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Check {
    type Value = ();

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        let mut columns = 0;
        while entries.next_entry_seed(inner, inner)?.is_some() {
            columns += 1;
            if self.depth == 0 && columns > COLUMNS_MAX {
                return Err(A::Error::custom(format!("more than {COLUMNS_MAX} columns")));
            }
        }
        Ok(())
    }
}
