//! Reading inputs and rendering prompts, through the public API.

mod files;
mod splitting;
mod support;
mod templates;
