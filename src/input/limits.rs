//! The limits that `docs/inputs.md` states.

pub const MB: usize = 1024 * 1024;

pub const ROW_BYTES_MAX: usize = 8 * MB;
pub const ROW_DEPTH_MAX: usize = 64;
/// As many as a spreadsheet can have.
pub const COLUMNS_MAX: usize = 16_384;
/// Keeps a chunk within `ROW_BYTES_MAX`, whatever its characters are.
pub const CHUNK_CHARS_MAX: usize = 1_000_000;

pub const TEMPLATE_BYTES_MAX: usize = MB;
pub const PROMPT_BYTES_MAX: usize = 8 * MB;
