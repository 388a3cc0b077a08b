//! Providers, called through their public interface.

mod errors;
mod mock;
mod openai;
mod setup;
