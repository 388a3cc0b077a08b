//! Reading inputs and rendering prompts, through the public API.

mod files;
mod support;
mod templates;
