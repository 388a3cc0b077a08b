//! The ports' two implementations.

pub mod embedded;
